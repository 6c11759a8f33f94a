import pytest
from Xlib import X
from Xlib.ext import xtest

from crash_tests.adapters import BY_NAME
from crash_tests.adapters.computer import SCREEN, Moment
from crash_tests.kills.trial import run_trial
from crash_tests.kills.victim import live
from crash_tests.tally import Breach
from crash_tests.world import faults, probes
from crash_tests.world.site import Site
from crash_tests.world.testimony import take_testimony
from crash_tests.world.trials import nursery_for, order_for
from melra.testing.points import CrashPoint
from workflows.computer.desktop import what_is_missing


@pytest.fixture(scope="module")
def nursery():
    if missing := what_is_missing():
        pytest.skip(missing)
    with nursery_for(live) as started:
        yield started


@pytest.mark.parametrize(
    ("workflow", "moment", "time", "park"),
    [
        ("clicks", probes.Moment.BEFORE_BEGINNING, 2, None),  # its trace shows that it never began
        ("clicks", Moment.AFTER_CLICKING, 1, None),  # its reconciliation shows that it landed
        ("clicks", Moment.BEFORE_CLICKING, 2, "computer.click; not landed"),
        ("typing", Moment.AFTER_CHARACTER, 2, "computer.type; landed"),
        ("dragging", Moment.AFTER_BUTTON, 1, "computer.drag; landed"),
    ],
)
def test_a_kill_inside_an_action_breaks_no_promise(nursery, workflow, moment, time, park):
    tally = run_trial(nursery, BY_NAME[workflow], [CrashPoint(moment, None, None, time)]).tally

    assert (tally.crash_points, tally.violations) == (1, [])
    assert [reason.partition("; killed")[0] for reason in tally.parks] == [park] * bool(park)


def test_a_click_that_is_repeated_is_caught(nursery):
    point = CrashPoint(Moment.AFTER_CLICKING, None, None, 2)

    trial = run_trial(nursery, BY_NAME["clicks"], [point], faults.repeat_interrupted_mutation)

    assert trial.tally.count(Breach.DUPLICATE)


def test_a_button_that_is_left_down_is_caught(nursery):
    workflow, point = BY_NAME["clicks"], CrashPoint(Moment.BEFORE_CLICKING, None, None, 1)
    with Site.prepared(workflow) as site:
        nursery.call(order_for(site, workflow, None, fatal=point), site.output)
        xtest.fake_input(SCREEN.display, X.ButtonPress, 1)

        found = list(SCREEN.judge(site, take_testimony(site).state))

    assert found == [(Breach.BROKEN_RULE, "a button or a key was left held down")]
