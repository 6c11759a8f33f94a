import pytest

from crash_tests.adapters import BY_NAME
from crash_tests.kills.trial import run_trial
from crash_tests.kills.victim import live
from crash_tests.tally import Breach
from crash_tests.world import faults
from crash_tests.world.probes import Moment
from crash_tests.world.trials import nursery_for
from melra.testing.points import CrashPoint
from tests.support.browser import chromium_path


@pytest.fixture(scope="module")
def nursery():
    chromium_path()
    with nursery_for(live) as started:
        yield started


def killed(nursery, workflow, moment, effect, fault=None):
    point = CrashPoint(moment, None, effect, 1)
    tally = run_trial(nursery, BY_NAME[workflow], [point], fault).tally
    assert tally.crash_points == 1
    return tally


def test_an_interrupted_click_waits_for_a_person(nursery):
    tally = killed(nursery, "browser clicks", Moment.AFTER_LANDING, "ship")

    assert tally.violations == []
    assert list(tally.parks) == ["browser.click; landed; killed after landing"]


def test_a_form_that_was_sent_is_reconciled_and_the_run_goes_on(nursery):
    tally = killed(nursery, "browser form", Moment.AFTER_LANDING, "order")

    assert (tally.violations, tally.completed) == ([], 1)


def test_taking_an_interrupted_click_for_one_that_was_not_made_is_caught(nursery):
    fault = faults.repeat_interrupted_mutation
    tally = killed(nursery, "browser clicks", Moment.AFTER_LANDING, "pay", fault)

    assert tally.count(Breach.FALSE_FAILURE)
