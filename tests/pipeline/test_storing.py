"""Values that cannot be stored, and how the others reach the disk."""

import base64
import sys
import threading
from contextlib import suppress

import pytest

import melra
from tests.pipeline.world import RUN, Declined


def test_an_unstorable_argument_is_refused_before_dispatch(world):
    pay = world.step("pay")
    world.raises(melra.UsageError, lambda: pay(threading.Lock()), match="item of pay#1")
    assert (world.effects, world.now.status) == ([], "suspended")


def test_a_mutation_whose_result_cannot_be_stored_has_happened_and_takes_one_by_hand(world):
    pay = melra.mutation(name="pay", undo=world.undo)(lambda: world.do("pay") and object())

    def body():
        with suppress(Exception):
            return pay()

    for _ in range(2):
        world.raises(melra.UsageError, body, match="pay#1 took effect")
    assert world.now.nodes["pay#1"].status == "verified_complete"
    world.engine.resolve(world.now.nodes["pay#1"].task_ids[-1], melra.Applied("by hand"))
    assert (world.run(body).result, world.effects) == ("by hand", ["pay"])


def test_an_unstorable_value_from_a_check_still_says_that_it_happened(world):
    pay = world.step("pay", raises={"pay": OSError()}, check=lambda _: melra.Applied(object()))
    for _ in range(2):
        world.raises(melra.UsageError, lambda: pay(), match="pay#1 took effect")
    assert world.effects == ["pay"]


def test_an_undo_is_not_skipped_silently_when_the_result_was_lost(world):
    pay = melra.mutation(name="pay", undo=world.undo)(lambda: object())
    world.raises(melra.UsageError, lambda: pay())
    run = world.engine.cancel(RUN, compensate=True)
    assert "result_lost" in run.nodes["pay#1:undo"].error
    assert world.effects == []


@pytest.mark.parametrize("kind", [melra.read, melra.idempotent])
@pytest.mark.parametrize("tries", [1, 6])
def test_an_unstorable_result_of_a_repeatable_step_is_a_bug_to_mend(world, kind, tries):
    pay = world.step("pay", undo=world.undo)
    look = kind(name="look", retries=5, backoff=0)(lambda: world.do("look") and object())
    for _ in range(tries):
        world.raises(melra.UsageError, lambda: [pay(), look()], match="result of look#1")
    assert world.effects == ["pay", *["look"] * tries]
    look = world.step("look", kind)
    assert world.run(lambda: [pay(), look()]).result == ["pay", "look"]


def test_an_unstorable_result_of_the_workflow_is_a_bug_to_mend(world):
    pay = world.step("pay", undo=world.undo)
    world.raises(melra.UsageError, lambda: [pay(), object()], match="result of flow")
    assert (world.run(lambda: pay()).result, world.effects) == ("pay", ["pay"])


def test_a_step_and_the_body_each_work_on_their_own_copy(world):
    kept = ["kept"]

    @melra.read
    def look(items):
        items.append("by the step")
        return kept

    def body():
        look(mine := []).append("by the body")
        return mine

    assert (world.run(body).result, kept) == ([], ["kept"])


def test_no_argument_result_error_prompt_or_answer_reaches_the_disk_in_the_clear(world, machine):
    def canary(where):
        return f"canary-in-{where}"

    pay = melra.mutation(name="pay", undo=lambda result: None)(lambda card: canary("result"))
    look = world.step("look", melra.read, raises={"look": Declined(canary("failure"))})
    lost = world.step(
        "lost",
        raises={"lost": OSError(canary("doubt"))},
        check=lambda _: melra.Unknown(canary("finding")),
    )
    held = world.step("held", approval=True)
    ends = [melra.Fail(canary("fail")), KeyError(canary("bug"))]

    def body(secret):
        pay(canary("argument"))
        with suppress(Declined):
            look()
        melra.ask(canary("prompt"), choices=[canary("answer"), canary("choice")])
        with suppress(melra.Rejected):
            held(canary("approval"))
        lost()
        raise ends.pop()

    world.run(body, secret := canary("input"))
    world.answer(canary("answer"))
    world.engine.reject(world.run(body, secret).waiting[0].task_id, reason=canary("reason"))
    world.engine.resolve(world.parked(body, secret).task_id, melra.Applied(canary("resolution")))
    world.raises(KeyError, body, secret)
    world.failure(body, secret)
    assert world.run(lambda: canary("output"), run_id="other").result == canary("output")

    # Another process reads them, since opening the database here would drop the engine's locks.
    dump = "import sys; print(b''.join(open(p, 'rb').read() for p in sys.argv[1:]).hex())"
    files = [path for path in machine.home.rglob("*") if path.is_file()]
    stored = bytes.fromhex(machine.call(dump, *files, program=[sys.executable, "-c"]).stdout)
    assert RUN.encode() in stored
    assert b"canary" not in stored
    assert base64.b64encode(b"canary") not in stored
