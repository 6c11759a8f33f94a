import pytest

from crash_tests import campaigns
from crash_tests.adapters.home import WORKFLOWS
from crash_tests.kills.trial import run_trial
from crash_tests.kills.victim import live
from crash_tests.tally import Breach
from crash_tests.world import faults
from crash_tests.world.probes import Moment
from crash_tests.world.trials import nursery_for
from melra.testing.points import CrashPoint

PLANTED = [faults.only_sqlites_locks, faults.inherited_connections_stay_open]


def test_a_sample_of_kills_breaks_no_promise(monkeypatch):
    monkeypatch.setitem(campaigns.CAMPAIGNS, "home", campaigns.CAMPAIGNS["home"]._replace(short=6))
    tally = dict(campaigns.run(["home"], 1, long=False, jobs=1))["home"]
    assert tally.violations == []
    assert tally.crash_points >= 6


@pytest.mark.parametrize(("workflow", "fault"), list(zip(WORKFLOWS, PLANTED, strict=True)))
def test_a_log_that_is_lost_with_its_locks_is_caught(workflow, fault):
    point = CrashPoint(Moment.AFTER_LANDING, None, "email", 1)
    with nursery_for(live) as nursery:
        assert run_trial(nursery, workflow, [point]).tally.violations == []
        assert run_trial(nursery, workflow, [point], fault).tally.count(Breach.UNLOGGED_EFFECT)
