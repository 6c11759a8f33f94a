import threading
from contextlib import suppress

import pytest

import melra
from tests.pipeline.world import RUN
from tests.support.machine import until


@pytest.fixture(params=["question", "approval", "doubt", "pause", "cancel", "exit"])
def stop(request, world):
    """A call that unwinds the body."""
    return {
        "question": lambda: melra.ask("?"),
        "approval": world.step("stop", approval=True),
        "doubt": world.step("stop", raises={"stop": OSError()}),
        "pause": lambda: halt(world, world.engine.pause),
        "cancel": lambda: halt(world, lambda run_id: cancel_from_afar(world)),
        "exit": world.step("stop", raises={"stop": KeyboardInterrupt()}),
    }[request.param]


def cancel_from_afar(world):
    threading.Thread(target=world.engine.cancel, args=(RUN,)).start()
    until(lambda: any("cancel" in event["type"] for event in world.engine.events(RUN)))


def halt(world, command):
    melra.idempotent(name="halt")(lambda: command(RUN) and None)()
    world.step("after", melra.read)()


def drive(world, body):
    with suppress(melra.RecoveryRequired, KeyboardInterrupt):
        world.run(body)
    assert world.now.status != "verified_complete"
    assert not any("after" in name for name in [*world.effects, *world.now.nodes])


def test_except_exception_does_not_catch_it(world, stop):
    def body():
        with suppress(Exception):
            stop()
        world.do("after")

    drive(world, body)
    assert "after" not in world.effects


@pytest.mark.parametrize("depth", ["same scope", "called workflow", "map item"])
def test_nothing_is_dispatched_or_recorded_from_finally(world, stop, depth):
    inner = melra.workflow(name="inner")(lambda item=0: stop())
    call = {"same scope": stop, "called workflow": inner, "map item": lambda: inner.map([0])}[depth]

    def body():
        try:
            call()
        finally:
            world.do("unwound")
            world.step("after")()

    drive(world, body)
    assert "unwound" in world.effects


def test_a_body_that_swallows_it_can_neither_go_on_nor_complete(world, stop):
    def body():
        for call in (stop, world.step("after"), lambda: melra.ask("?", name="after")):
            with suppress(BaseException):
                call()
        return "made up"

    drive(world, body)
    assert world.now.status != "failed"


def test_a_failure_raised_while_unwinding_does_not_fail_the_run(world, stop):
    def body():
        world.step("pay", undo=world.undo)()
        try:
            stop()
        finally:
            raise melra.Fail("from finally")

    drive(world, body)
    assert "undo pay" not in world.effects


def test_a_finally_runs_its_step_once_when_the_body_really_ends(world):
    unlock = world.step("unlock")

    def body():
        try:
            return melra.ask("?")
        finally:
            unlock()

    world.run(body)
    world.answer()
    assert (world.run(body).result, world.effects) == ("yes", ["unlock"])


def test_running_a_paused_run_again_does_not_lift_the_pause(world):
    for _ in range(2):
        assert world.run(lambda: halt(world, world.engine.pause)).status == "paused"
    assert (world.engine.resume(RUN).status, world.effects) == ("verified_complete", ["after"])
