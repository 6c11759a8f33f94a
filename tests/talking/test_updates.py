"""`emit`, `follow` and `current`."""

import asyncio
import threading
from dataclasses import dataclass

import pytest

import melra
from melra.core import commands as cmd
from melra.engine import outlet
from tests.pipeline.world import RUN, Declined
from tests.talking.kit import flow, prune


def values(engine, run_id=RUN):
    return [each.value for each in engine.follow(run_id)]


@pytest.mark.both_stores
def test_another_engine_sees_a_steps_updates_while_it_runs(machine, world, engine):
    seen = threading.Event()

    @melra.read
    def think() -> bool:
        melra.emit("token", "first")
        was_seen = seen.wait(30)
        for n in range(700):
            melra.emit("token", n)
        return was_seen

    handle = engine.start(melra.workflow(name="thinks")(lambda: think()), run_id=RUN)
    with machine.open_engine() as other:
        updates = other.follow(RUN)
        assert next(updates) == melra.Update(1, "token", "first", "think#1", 1)
        seen.set()
        assert [(each.offset, each.value) for each in updates] == [(n + 2, n) for n in range(700)]
        for after in (255, 256, 300, 701, 5000):
            assert [each.offset for each in other.follow(RUN, after)] == [*range(after + 1, 702)]
    assert handle.wait().result is True
    assert len(engine.events(RUN)) < 12


def test_a_body_emits_each_update_once_however_often_it_is_replayed(world, engine):
    def item(name):
        melra.emit("item", name)
        melra.ask("Go on?", name=name)

    each = melra.workflow(name="emitting_item")(item)

    def body():
        try:
            melra.emit("phase", "start")
            melra.emit("phase", "start")
            each.map(["a", "b"], concurrency=1)
        finally:
            melra.emit("phase", "end")

    for name in ("a", "b"):
        world.run(body)
        world.run(body)
        world.answer(name=name)
    world.run(body)
    assert values(engine) == ["start", "start", "a", "b", "end"]


def test_an_update_before_a_bug_is_not_repeated_by_the_mend(world, engine):
    def body(divisor):
        return lambda: melra.emit("phase", "start") and 1 // divisor

    world.raises(ZeroDivisionError, body(0))
    world.run(body(1))
    assert values(engine) == ["start"]


def test_what_a_body_emits_after_a_retried_call_is_new(world, engine):
    charge = world.step("charge", fails_on=Declined, raises={"charge": Declined()})

    def body():
        melra.emit("status", "charging")
        try:
            charge()
        except Declined:
            melra.emit("status", "declined")
            raise
        melra.emit("status", "paid")

    world.failure(body)
    engine.retry(RUN)
    assert values(engine) == ["charging", "declined", "paid"]


@pytest.mark.parametrize("kind", [melra.read, melra.mutation])
def test_each_attempt_has_its_number(world, engine, kind):
    @kind(retry_on=Declined, retries=3, backoff=0)
    async def flaky() -> None:
        await melra.emit("at", (now := melra.current()).run_id)
        await asyncio.to_thread(melra.emit, "at", now.node_id)
        if now.attempt < 3:
            raise Declined

    async def body():
        await flaky()
        return melra.current() == melra.Current(RUN)

    assert world.run(body).result is True
    seen = [(each.value, each.attempt) for each in engine.follow(RUN)]
    assert seen == [(value, attempt) for attempt in (1, 2, 3) for value in (RUN, "flaky#1")]


def test_an_object_is_followed_as_its_fields_and_is_sealed(machine, world, engine):
    @dataclass
    class Progress:
        note: str

    world.run(lambda: melra.emit("progress", Progress("nobody may read this")) and None)
    assert values(engine) == [{"note": "nobody may read this"}]
    files = (each for each in machine.home.rglob("*") if each.is_file())
    assert not any(b"nobody may" in each.read_bytes() for each in files)


@pytest.mark.both_stores
def test_updates_are_pruned_with_their_run(world, engine):
    world.run(lambda: melra.emit("phase", "only") and None)
    prune(engine)
    with engine._embedding.runtime.journal.read() as reader:
        assert [each for each in reader.all_streams() if RUN in each] == [RUN]
    with pytest.raises(melra.Conflict, match="pruned"):
        engine.follow(RUN)


@pytest.mark.parametrize(
    ("limit", "code"),
    [("MAX_UPDATE_BYTES", "update_too_large"), ("MAX_UPDATES_BYTES", "updates_too_many")],
)
def test_emitting_too_much_is_refused(world, monkeypatch, limit, code):
    monkeypatch.setattr(outlet, limit, 100)

    def body():
        for _ in range(1000):
            melra.emit("token", "x" * 200)

    world.raises(melra.UsageError, body, match=code)


def test_outside_a_run_emit_is_an_error_but_for_a_read_that_is_called_plainly(engine):
    with pytest.raises(melra.UsageError, match="outside a run"):
        melra.emit("token", "lost")
    assert melra.read(name="plainly")(lambda: melra.emit("token", "dropped") and 5)() == 5
    with pytest.raises(melra.NotFound):
        engine.follow("nobody")
    assert engine.runs() == []


def test_closing_the_engine_ends_a_follower_with_an_error(machine):
    with machine.open_engine() as engine:
        engine.run(flow(waits), run_id=RUN)
        updates = engine.follow(RUN)
        next(updates)
        threading.Timer(0.05, engine.close).start()
        with pytest.raises(melra.UsageError, match="engine_closed"):
            next(updates)


def waits():
    melra.emit("phase", "waiting")
    melra.receive("never")


def test_what_an_ousted_owner_emits_is_dropped_though_it_has_seen_the_new_claim(world, engine):
    def body():
        its = outlet.OUTLET.get()
        if (epoch := its.state.epoch) == 1:
            claim = cmd.Claim(False, its.runtime.journal.host, False, "another", epoch)
            its.runtime.committer.append(its.stream, claim)
        melra.emit("by", "the ousted" if epoch == 1 else "the next")

    world.run(body)
    assert [each.value for each in engine.follow(RUN)] == ["the next"]
