"""Each row of the three tables is taken by the real rules, and nothing else is allowed."""

from itertools import product

import pytest

from crash_tests import simulation
from melra.core import events as ev
from melra.core.evolve import evolve
from melra.core.machines.node import NODE, NodeStatus
from melra.core.machines.run import RUN
from melra.core.machines.table import Machine
from melra.core.machines.task import TASK
from melra.core.values import Fault
from melra.errors import IllegalMove
from tests.core.rig import Rig, op

MACHINES = (TASK, NODE, RUN)
# The rarest row is taken by about one history in a thousand.
SEEDS = range(12_000)


def test_random_histories_keep_every_promise_and_take_every_row(monkeypatch):
    taken, move = set(), Machine.move

    def watched(machine, *row):
        taken.add((machine.name, *row))
        return move(machine, *row)

    monkeypatch.setattr(Machine, "move", watched)
    rows = {(machine.name, *row) for machine in MACHINES for row in machine.legal}
    for seed in SEEDS:
        for violation in simulation.campaign(1, seed).violations:
            pytest.fail(violation.detail)
        if taken == rows:
            break
    assert taken == rows


@pytest.mark.parametrize("machine", MACHINES, ids=lambda machine: machine.name)
def test_a_move_that_is_not_in_the_table_raises_and_names_the_state_and_the_event(machine):
    statuses, events = list(type(machine.first)), {move.event for move in machine.moves}
    for source, event, target in set(product(statuses, events, statuses)) - machine.legal:
        with pytest.raises(IllegalMove) as raised:
            machine.move(source, event, target)
        assert f"from {source} to" in raised.value.message
        assert event in raised.value.message


def test_at_most_once_no_event_takes_a_started_change_back_to_planned():
    rig = Rig(op("pay"))
    rig.start()
    task_id = rig.task("pay").id
    for event in (
        ev.TaskAttemptFailed(task_id, Fault("any", "")),
        ev.TaskStarted(task_id),
        ev.TaskAssessed(task_id, rig.task("pay").assessment),
        rig.log[-3].event,  # its own task.planned
    ):
        with pytest.raises(IllegalMove):
            evolve(rig.replayed(), event, rig.now)


def test_a_completed_node_never_moves_again():
    assert not [row for row in NODE.legal if row[0] is NodeStatus.VERIFIED_COMPLETE]
