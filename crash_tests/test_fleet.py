import pytest

from crash_tests.fleet import campaign, faults
from crash_tests.tally import Breach
from tests.support import postgres

pytestmark = pytest.mark.skipif(not postgres.programs(), reason=postgres.INSTALL)


def test_a_fleet_breaks_no_promise():
    tally = campaign(72, seed=1)

    assert tally.violations == []
    assert tally.crash_points >= len(faults.FAULTS) - 3


def test_taking_a_lost_lock_for_a_death_is_caught():
    tally = campaign(32, seed=1, faults=[faults.freeze_and_cut_off], planted="lost_lock_is_death")

    assert tally.count(Breach.DUPLICATE)
