from crash_tests.races import campaign
from crash_tests.tally import Breach
from crash_tests.world import faults
from crash_tests.world.workflows import BY_NAME


def test_races_break_no_promise():
    tally = campaign(14, seed=1)

    assert tally.violations == []
    assert tally.crash_points == tally.trials == 14


def test_a_missing_ownership_check_is_caught():
    # A rival finds the frozen owner's step not applied, and runs it. Then the owner thaws.
    workflows = [BY_NAME["python undo"]]

    tally = campaign(1, seed=1, workflows=workflows, fault=faults.no_ownership_check)

    assert tally.count(Breach.DUPLICATE)
