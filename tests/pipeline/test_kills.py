"""Real processes, ended by SIGKILL or interrupted by Ctrl-C, and then run again."""

import random
import signal
import sys
from pathlib import Path

import pytest

import melra
from tests.pipeline.world import RUN
from tests.support.machine import long_beyond

SCRIPT = [sys.executable, str(Path(__file__).with_name("pipeline_script.py"))]
CHECKED = ["pay-0", "pay-1", "pay-2", "send-9"]
ROUGHLY_THE_LINES_IN_A_STEP = 4000


def status(machine, *args):
    return machine.call(*args, program=SCRIPT).stdout.strip()


def kill(machine, workflow, point):
    assert machine.call(workflow, point, program=SCRIPT).returncode == -signal.SIGKILL


@pytest.mark.parametrize("points", ["before:pay-1", "after:pay-1 checking:pay-1", "body"])
def test_a_killed_run_with_checks_finishes_and_repeats_nothing(machine, points):
    for point in points.split():
        kill(machine, "checked", point)
    assert (status(machine, "checked"), machine.ledger) == ("verified_complete", CHECKED)


@pytest.mark.parametrize(
    ("when", "truth"), [("before", melra.NotApplied()), ("after", melra.Applied("send-1"))]
)
def test_a_killed_mutation_with_no_check_parks_until_a_person_says(world, machine, when, truth):
    kill(machine, "unchecked", f"{when}:send-1")
    assert status(machine, "unchecked") == "recovery_required"
    assert machine.ledger == ["send-0", "send-1"][: 1 + (when == "after")]
    world.engine.resolve(world.now.waiting[0].task_id, truth)
    assert status(machine, "unchecked") == "verified_complete"
    assert machine.ledger == ["send-0", "send-1", "send-2"]


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_kill_in_the_middle_of_undoing_loses_and_repeats_no_undo(machine, when):
    kill(machine, "failing", f"{when}:undo-pay-1")
    assert status(machine, "failing") == "failed"
    assert machine.ledger[3:] == ["undo-send-2", "undo-pay-1", "undo-send-0"]


def test_a_killed_undo_with_no_check_parks_and_holds_the_earlier_ones(machine):
    kill(machine, "failing", "after:undo-send-2")
    assert (status(machine, "failing"), machine.ledger[3:]) == (
        "recovery_required",
        ["undo-send-2"],
    )


@pytest.mark.parametrize("point", ["before:pay-1", "after:pay-1", "body"])
def test_ctrl_c_leaves_the_run_resumable_and_records_nothing_from_finally(world, machine, point):
    assert status(machine, "checked", point, "SIGINT") == "interrupted"
    assert "send#1" not in world.engine.get(RUN).nodes
    assert (status(machine, "checked"), machine.ledger) == ("verified_complete", CHECKED)


@pytest.mark.parametrize(("name", "said"), [("SIGKILL", ""), ("SIGINT", "interrupted")])
def test_a_map_that_is_stopped_midway_makes_each_change_once(machine, name, said):
    assert status(machine, "mapped", "after:pay-3", name) == said
    assert status(machine, "mapped") == "verified_complete"
    assert sorted(machine.ledger) == [f"pay-{number}" for number in range(6)]


@pytest.mark.parametrize("seed", long_beyond(5, range(20)))
def test_twenty_steps_with_a_check_survive_a_kill_at_a_random_line(machine, seed):
    pick = random.Random(seed).randrange
    kill(machine, "long", f"{pick(20)}+{pick(ROUGHLY_THE_LINES_IN_A_STEP)}")
    assert status(machine, "long") == "verified_complete"
    assert machine.ledger == [f"pay-{number}" for number in range(20)]
