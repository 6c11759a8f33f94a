"""A terminal does not show a status that would mislead."""

import pytest

import melra
from tests.cli.terminal import Terminal
from tests.pipeline.world import RUN


def page(machine, *args):
    terminal = Terminal(machine, args, 100)
    try:
        return " ".join(terminal.finish().split())
    finally:
        terminal.close()


def test_a_rejected_task_is_not_shown_as_cancelled(world, machine):
    pay = world.step("pay", approval=True)
    (wait,) = world.run(lambda: pay()).waiting
    world.engine.reject(wait.task_id, reason="too much")
    assert page(machine, "inspect", wait.task_id).startswith("pay rejected")
    assert "pay#1 call rejected" in page(machine, "workflow", "inspect", RUN)


def test_an_answer_that_did_not_fit_is_not_shown_as_complete(world, machine):
    def body():
        return melra.ask("How many?", returns=int)

    world.run(body)
    world.answer("many")
    with pytest.raises(melra.UsageError, match="answer_unusable"):
        world.run(body)
    assert "ask question answer_unfit" in page(machine, "workflow", "inspect", RUN)
