"""The agents in `workflows/agent/`. Their kills are tested by following docs/agent-loops.md."""

import sys

import pytest

from tests.support.machine import ROOT

# Each engine is new, so each replays all that went before.
REFUSING = """
import importlib, sys
import melra

sys.path.insert(0, sys.argv[1])
chat = importlib.import_module(sys.argv[2]).chat
for act in (
    lambda: engine.send("chat", "say", "Order 17 arrived broken."),
    lambda: engine.reject(run.waiting[0].task_id),
    lambda: engine.send("chat", "bye"),
    lambda: print(*(each.topic for each in engine.follow("chat") if each.topic != "token")),
):
    with melra.Engine() as engine:
        run = engine.run(chat, run_id="chat")
        act()
"""


@pytest.mark.parametrize(
    ("app", "topics", "entries"),
    [
        ("support", "tool tool answer", 6),
        pytest.param("with_pydantic_ai", "tool answer", 3, marks=pytest.mark.long),
    ],
)
def test_a_refused_refund_is_told_to_the_model_and_replays_repeat_nothing(
    machine, app, topics, entries
):
    done = machine.call("-c", REFUSING, ROOT / "workflows" / "agent", app, program=[sys.executable])
    assert done.stdout.strip() == topics, done.stderr
    ledger = (machine.work / "ledger.txt").read_text().splitlines()
    assert len(ledger) == len(set(ledger)) == entries
    assert [line for line in ledger if line.startswith("refund")] == []
