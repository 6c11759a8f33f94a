import pytest

from crash_tests.fleet import campaign, faults
from crash_tests.tally import Breach
from tests.support import postgres

pytestmark = pytest.mark.skipif(not postgres.programs(), reason=postgres.INSTALL)
LONG = pytest.mark.long


def test_a_fleet_breaks_no_promise():
    tally = campaign(104, seed=1)

    assert tally.violations == []
    assert tally.crash_points >= len(faults.FAULTS) - 3


@pytest.mark.parametrize(
    ("planted", "fault"),
    [
        ("lost_lock_is_death", faults.freeze_and_cut_off),
        pytest.param("commit_setting_not_pinned", faults.weaken_commits_and_crash, marks=LONG),
        pytest.param("cancelled_wait_is_success", faults.cancel_waits_and_fail_over, marks=LONG),
    ],
)
def test_a_planted_fault_is_caught(planted, fault):
    tally = campaign(32, seed=1, faults=[fault], planted=planted)

    assert tally.count(Breach.DUPLICATE)
