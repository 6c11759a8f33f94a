from functools import partial

import pytest

from crash_tests.fleet import campaign, faults, operator
from crash_tests.tally import Breach
from tests.support import postgres
from tests.support.proxy import Cut

pytestmark = pytest.mark.skipif(not postgres.programs(), reason=postgres.INSTALL)
LONG = pytest.mark.long


@pytest.mark.parametrize(
    ("chosen", "most_missed"),
    [(faults.FAULTS[1::2], 2), pytest.param(faults.FAULTS, 3, marks=LONG)],
    ids=["every other fault", "every fault"],
)
def test_a_fleet_breaks_no_promise(chosen, most_missed):
    tally = campaign(8 * len(chosen), seed=1, faults=chosen)

    assert tally.violations == []
    assert tally.crash_points >= len(chosen) - most_missed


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


@LONG
@pytest.mark.parametrize(
    ("planted", "fault", "signs"),
    [
        ("permits_are_not_counted", faults.freeze, ["in flight", "one window", "out of order"]),
        ("the_dead_keep_their_places", faults.lose_host, ["has kept a place"]),
        ("transaction_is_not_found", partial(faults.cut_commit, Cut.REPLY), ["landed on"]),
        ("occurrences_are_skipped", faults.freeze, ["never fired"]),
        ("occurrences_have_two_ids", faults.freeze, ["fired 2 times"]),
    ],
)
def test_a_fault_in_limits_transactions_or_schedules_is_caught(planted, fault, signs, monkeypatch):
    monkeypatch.setattr(operator, "_PATIENCE_SECONDS", 10)

    said = str(campaign(56, seed=1, faults=[fault], planted=planted).violations)

    assert [sign for sign in signs if sign not in said] == []


@LONG
def test_a_failover_loses_no_occurrence_that_a_worker_had_seen():
    assert campaign(64, seed=1, faults=[faults.cancel_waits_and_fail_over]).violations == []
