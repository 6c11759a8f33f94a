"""Faults that users of other engines have reported, where they concern steps and bodies."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import melra
from tests.pipeline.world import RUN, Declined, World
from tests.support.documents import definition, node, request
from tests.support.machine import until


def test_two_engines_that_run_one_id_make_each_change_once(world, machine):
    pay, together = world.step("pay"), threading.Barrier(2, timeout=60)
    body = melra.workflow(name="flow")(lambda: [pay(n) for n in range(10)])

    def run(_):
        with machine.open_engine(workspace=machine.work) as engine:
            together.wait()
            return World(engine).run(body).result

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run, range(2))) == [world.effects] * 2
    assert len(world.effects) == 10


def test_parallel_approvals_do_not_share_an_id(world):
    pay = world.step("pay", approval=True)
    run = world.run(body := lambda: pay.map([5, 5, 5]))
    waits = {wait.node_id: wait.task_id for wait in run.waiting}
    assert len(set(waits.values())) == 3
    world.engine.approve(waits["pay#1[1]"])
    assert {wait.node_id for wait in world.run(body).waiting} == {"pay#1[0]", "pay#1[2]"}
    assert world.effects == ["pay:5"]


def test_an_old_answer_does_not_satisfy_the_next_question(world):
    world.run(body := lambda: [melra.ask("Again?") for _ in range(2)])
    for _ in range(2):
        world.answer()
        assert [wait.node_id for wait in world.run(body).waiting] == ["ask#2"]


def test_an_answer_sent_just_before_the_wait_is_kept(world):
    notify = melra.idempotent(name="notify")(lambda: world.answer("quick"))
    assert world.run(lambda: [notify(), melra.ask("?")]).result == [None, "quick"]


def test_an_answer_sent_while_the_body_unwinds_is_not_lost(world):
    def body():
        try:
            return melra.ask("?")
        finally:
            with ThreadPoolExecutor(1) as pool:
                pool.submit(world.answer, "quick").result()

    assert world.run(body).result == "quick"


def test_a_timeout_does_not_look_like_an_empty_answer(world):
    def body():
        try:
            return melra.ask("?", timeout=0)
        except melra.TimedOut:
            return ["nobody answered", melra.ask("?", name="then")]

    until(lambda: [wait.node_id for wait in world.run(body).waiting] == ["then"])
    world.answer("", "then")
    assert world.run(body).result == ["nobody answered", ""]


def test_an_exception_that_cannot_be_rebuilt_leaves_the_run_readable(world):
    class Opaque(Exception):
        def __init__(self, response):
            self.response = response

        def __str__(self):
            return f"locked: {self.response.locked()}"

    look = world.step("look", melra.read, raises={"look": Opaque(threading.Lock())})
    for _ in range(2):
        error = world.failure(lambda: look())
        assert (isinstance(error, Opaque), error.message) == (True, "Opaque: locked: False")
    assert world.effects == ["look"]


def test_an_oversized_result_is_not_retried_for_ever(world):
    export = melra.mutation(name="export")(lambda: world.do("export") and "x" * 65 * 2**20)
    for _ in range(2):
        world.raises(melra.UsageError, lambda: export(), match="export#1 took effect")
    assert (world.now.nodes["export#1"].status, world.effects) == ("verified_complete", ["export"])


@pytest.mark.parametrize("then", ["retry", "change", "end", "definition"])
def test_nothing_follows_a_timed_out_idempotent_step_until_it_has_ended(world, caplog, then):
    @melra.idempotent(name="overdue_save", timeout=0.01, retries=1, backoff=0)
    def save():
        world.do("begin")
        until(lambda: "cannot be stopped" in caplog.text)
        world.do(f"end, while {world.now.status}")

    def body():
        with suppress(melra.TimedOut if then != "retry" else ()):
            save()
        if then == "change":
            world.step("later")()

    if then == "definition":
        operation = {"kind": "python", "action": "call", "function": "overdue_save"}
        world.engine.plan(definition(node("save", request(operation))), run_id=RUN)
        world.engine.approve(world.engine.resume(RUN).waiting[0].task_id)
        assert world.engine.resume(RUN).status == "failed"
    elif then == "retry":
        assert isinstance(world.failure(body), melra.TimedOut)
    else:
        assert world.run(body).status == "verified_complete"
    assert world.effects == ["begin", "end, while running", *["later"] * (then == "change")]


def test_no_item_starts_after_a_cancel(world):
    release = threading.Event()
    pay = melra.mutation(name="pay", undo=world.undo)(lambda n: release.wait(60) and world.do(n))
    body = melra.workflow(name="flow")(lambda: pay.map(range(9), concurrency=2))
    handle = world.engine.start(body, run_id=RUN)
    until(lambda: [node.status for node in world.now.nodes.values()].count("running") == 2)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(world.engine.cancel, RUN, compensate=True)
        until(lambda: any("cancel" in event["type"] for event in world.engine.events(RUN)))
        release.set()
    assert handle.wait().status == "cancelled"
    assert sorted(map(str, world.effects)) == ["0", "1", "undo 0", "undo 1"]


def test_a_cancel_does_not_cancel_the_undoing(world):
    release = threading.Event()
    pay = world.step("pay", undo=lambda result: [world.undo(result), release.wait(60)])
    look = world.step("look", melra.read, raises={"look": Declined()})
    world.engine.start(melra.workflow(name="flow")(lambda: [pay(1), pay(2), look()]), run_id=RUN)
    until(lambda: "undo pay:2" in world.effects)
    with ThreadPoolExecutor(1) as pool:
        cancel = pool.submit(world.engine.cancel, RUN)
        until(lambda: cancel.done() or any("cancel" in e["type"] for e in world.engine.events(RUN)))
        release.set()
    until(lambda: world.now.status in ("failed", "cancelled"))
    assert world.effects[3:] == ["undo pay:2", "undo pay:1"]


def test_undoing_does_not_miss_a_step_that_timed_out(world):
    release = threading.Event()

    @melra.mutation(timeout=0.02, undo=world.undo)
    def pay():
        release.wait(60)
        return world.do("pay")

    world.parked(lambda: pay())
    assert world.engine.cancel(RUN, compensate=True).status == "recovery_required"
    release.set()
    until(lambda: not world.now.waiting)
    assert (world.engine.resume(RUN).status, world.effects) == ("cancelled", ["pay", "undo pay"])


def calls_to_replay(world, steps):
    """Counts function calls, which unlike time are the same on every machine."""
    pay, count = world.step("pay"), 0
    body = melra.workflow(name="flow")(lambda: [*map(pay, range(steps)), melra.ask("?")])
    world.run(body, run_id=f"run-{steps}")

    def profile(frame, event, argument):
        nonlocal count
        count += 1

    sys.setprofile(profile)
    try:
        world.run(body, run_id=f"run-{steps}")
    finally:
        sys.setprofile(None)
    return count


def test_replay_is_linear_in_the_history(world):
    assert calls_to_replay(world, 300) < 11 * calls_to_replay(world, 30)
