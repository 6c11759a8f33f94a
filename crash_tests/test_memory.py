from crash_tests.adapters.memory import WORKFLOWS
from crash_tests.kills import campaign
from crash_tests.kills.trial import run_trial
from crash_tests.kills.victim import live
from crash_tests.tally import Breach
from crash_tests.world import faults
from crash_tests.world.probes import Moment
from crash_tests.world.trials import nursery_for
from melra.testing.points import CrashPoint


def test_a_sample_of_kills_breaks_no_promise_and_parks_nothing():
    tally = campaign(12, seed=1, workflows=WORKFLOWS)
    assert (tally.violations, tally.completed) == ([], tally.trials)
    assert tally.crash_points >= 12


def test_a_kill_on_either_side_of_each_commit_is_settled():
    with nursery_for(live) as nursery:
        for effect in WORKFLOWS[0].landings:
            for moment in (Moment.BEFORE_LANDING, Moment.AFTER_LANDING):
                tally = run_trial(
                    nursery, WORKFLOWS[0], [CrashPoint(moment, None, effect, 1)]
                ).tally
                assert (tally.violations, tally.crash_points, tally.completed) == ([], 1, 1)


def test_a_memory_that_is_stored_again_is_caught():
    point = CrashPoint(Moment.AFTER_LANDING, None, "old", 1)
    with nursery_for(live) as nursery:
        trial = run_trial(nursery, WORKFLOWS[0], [point], faults.repeat_interrupted_mutation)
    assert trial.tally.count(Breach.DUPLICATE)
