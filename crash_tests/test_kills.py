from itertools import chain, repeat
from typing import get_args

import pytest

from crash_tests.kills import campaign
from crash_tests.kills.trial import run_trial
from crash_tests.kills.victim import live
from crash_tests.tally import Breach
from crash_tests.world import command, faults
from crash_tests.world.probes import Moment
from crash_tests.world.site import Site
from crash_tests.world.testimony import take_testimony
from crash_tests.world.trials import nursery_for, order_for
from crash_tests.world.workflows import BY_NAME, WORKFLOWS
from melra.engine.boundaries import Boundary
from melra.spec.definition import Node
from melra.testing.points import CrashPoint

BEFORE_SPAWNING = CrashPoint(Moment.BEFORE_SPAWNING_WITH_SUPERVISOR, None, "send", 1)


@pytest.fixture(scope="module")
def nursery():
    with nursery_for(live) as started:
        yield started


def test_a_sample_of_kills_breaks_no_promise():
    tally = campaign(30, seed=1)

    assert tally.violations == []
    assert tally.crash_points in (30, 31)
    assert tally.trials < tally.crash_points, "some runs are killed twice"
    assert tally.completed + tally.parked == tally.trials


@pytest.mark.long
def test_a_large_campaign_kills_at_every_point_and_then_in_pairs(nursery):
    workflow = BY_NAME["reconciled command"]
    points = len(run_trial(nursery, workflow, []).passed)

    tally = campaign(points + 6, seed=1, workflows=[workflow])

    assert tally.violations == []
    assert tally.crash_points >= points + 6
    assert tally.trials >= points + 3
    assert tally.parks.keys() >= {
        f"command with reconciliation; not landed; killed {BEFORE_SPAWNING.boundary}",
        "command with reconciliation; not landed; killed with its command, before landing",
    }
    assert not any("; landed" in reason for reason in tally.parks)


def test_no_command_parks_when_only_its_engine_is_killed(nursery):
    workflow = BY_NAME["bare command"]
    together = (Moment.BEFORE_SPAWNING_WITH_SUPERVISOR, *command.WITH_ITS_SUPERVISOR)
    passed = run_trial(nursery, workflow, []).passed

    for point in (each for each in passed if each.boundary not in together):
        tally = run_trial(nursery, workflow, [point]).tally
        assert (tally.crash_points, tally.parked, tally.violations) == (1, 0, []), point


def test_a_timer_that_runs_out_during_the_judging_is_not_taken_for_drift(nursery, monkeypatch):
    workflow = BY_NAME["timers"]
    asked = CrashPoint(Boundary.AFTER_COMMIT, "workflow.node_changed", "ask", 1)
    with Site.prepared(workflow) as site:
        nursery.call(order_for(site, workflow, None, fatal=asked), site.output)
        deadline = take_testimony(site).state.nodes["ask"].wake_at
        times = chain([deadline - 1], repeat(deadline))
        monkeypatch.setattr("melra.clock.now", lambda: next(times))

        assert take_testimony(site).flaws == []


def test_the_workflows_pass_every_kind_of_crash_point(nursery):
    passed = [point for each in WORKFLOWS for point in run_trial(nursery, each, []).passed]

    assert {point.boundary for point in passed} == {*Boundary, *Moment, *command.MOMENTS}


def test_the_workflows_have_every_kind_of_node():
    definitions = [each.source for each in WORKFLOWS if isinstance(each.source, dict)]
    kinds = {node.get("type", "operation") for each in definitions for node in each["nodes"]}

    assert len(kinds) == len(get_args(get_args(Node)[0]))


def test_a_kill_during_the_operators_resolution_loses_nothing(nursery):
    resolving = CrashPoint(Boundary.AFTER_COMMIT, "task.settled", "send", 2)

    tally = run_trial(nursery, BY_NAME["bare command"], [BEFORE_SPAWNING, resolving]).tally

    assert (tally.crash_points, tally.parked, tally.violations) == (2, 1, [])


def breaches_with(fault, workflow, kills=18):
    """A workflow of one command has 18 crash points."""
    tally = campaign(kills, seed=1, workflows=[BY_NAME[workflow]], fault=fault)
    return {violation.breach for violation in tally.violations}


def test_dispatch_before_commit_is_caught():
    breaches = breaches_with(faults.dispatch_before_commit, "bare command")
    assert breaches - {Breach.DUPLICATE} == {Breach.UNLOGGED_EFFECT}


def test_a_missing_baseline_is_caught():
    assert breaches_with(faults.no_baseline, "stale evidence") == {Breach.FALSE_SUCCESS}


def test_repeating_an_interrupted_mutation_is_caught():
    breaches = breaches_with(faults.repeat_interrupted_mutation, "bare command")

    assert breaches == {Breach.DUPLICATE, Breach.FALSE_FAILURE}


def test_a_drifting_projection_is_caught():
    breaches = breaches_with(faults.drifting_projection, "bare command", kills=1)

    assert breaches == {Breach.FAILED_REBUILD}


def test_a_forgotten_answer_is_caught():
    breaches = breaches_with(faults.forgotten_answers, "people", kills=1)

    assert breaches == {Breach.LOST_ACKNOWLEDGEMENT, Breach.NO_EXIT}


@pytest.mark.parametrize("effect", ["throttled", "conflict"])
def test_a_kill_after_a_refusal_parks_nothing_and_repeats_nothing(nursery, effect):
    point = CrashPoint(Moment.AFTER_REFUSAL, None, effect, 1)

    tally = run_trial(nursery, BY_NAME["refusals"], [point]).tally

    assert (tally.violations, tally.crash_points, tally.parked) == ([], 1, 0)


def test_a_request_that_is_sent_again_is_caught(nursery):
    point = CrashPoint(Boundary.AFTER_DISPATCH, None, "bare", 1)

    trial = run_trial(nursery, BY_NAME["http"], [point], faults.repeat_interrupted_mutation)

    assert trial.tally.count(Breach.DUPLICATE)
