"""When a change gets another task, and when a parked one is due again."""

import pytest

from melra.core import commands as cmd
from melra.core.due import Start, next_drive, recalling_host
from melra.core.machines.run import RunStatus
from melra.core.values import Fault
from tests.core.rig import READ, Rig, op

BUSY = Fault("busy", "it is busy")
UNKNOWN = cmd.Unknown("it is down")


def started():
    rig = Rig(op("a"))
    rig.start()
    return rig


def refuse(rig, *, no_effect=True):
    failure = (rig.task("a").id, BUSY, no_effect)
    rig.do(cmd.ReportFailure(*failure, is_transient=True, retry_after_ms=500))


def ask(rig, finding=UNKNOWN):
    rig.do(cmd.ReportFinding(rig.task("a").id, finding, can_ask_again=True))


def parked():
    rig = started()
    rig.fail("a", no_effect=False)
    ask(rig)
    return rig


def test_a_crash_forgets_neither_the_backoff_nor_the_retries_that_were_used():
    rig = started()
    for _ in range(rig.brief.max_retries):
        refuse(rig)
        rig.crash()
        rig.pass_time(499)
        assert not rig.due(Start)
        rig.pass_time(1)
        rig.start()
    refuse(rig)
    assert rig.status == "failed"
    assert [task.attempts for task in rig.state.tasks.values()] == [1, 1, 1]


def test_a_change_that_may_have_landed_is_not_retried_however_transient_its_error():
    refuse(rig := started(), no_effect=False)
    assert (len(rig.state.tasks), rig.task("a").doubt) == (1, BUSY)


def test_a_run_that_is_being_cancelled_plans_no_retry():
    rig = started()
    rig.do(cmd.Cancel("tester"))
    refuse(rig)
    assert (len(rig.state.tasks), rig.status) == (1, "cancelled")


@pytest.mark.parametrize("is_asked", [True, False])
def test_the_wait_doubles_to_ten_minutes_even_if_no_owner_comes_to_ask(is_asked):
    rig, waits = parked(), []
    for _ in range(13):
        waits.append((rig.state.to_ask_again[rig.task("a").id] - rig.now) // 1000)
        rig.now += waits[-1] * 1000
        rig.crash()
        if is_asked:
            ask(rig)
            assert next_drive(rig.state) > rig.now
    assert waits == [1, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 600, 600]


@pytest.mark.parametrize(
    "command", [cmd.Halt(RunStatus.PAUSED, "tester"), cmd.Abandon("tester", "enough")]
)
def test_nothing_is_asked_in_a_run_that_a_person_has_stopped(command):
    rig = parked()
    assert next_drive(rig.state) == rig.now + 1000
    rig.do(command)
    assert next_drive(rig.state) is None


def test_a_host_that_is_always_quicker_to_ask_cannot_keep_the_tasks_own_host_from_it():
    rig = parked()
    own = rig.task("a").host
    for _ in range(2):
        rig.do(cmd.Claim(host="other"))
        ask(rig, cmd.NotApplied("nothing so far"))
        assert (rig.status, recalling_host(rig.state)) == ("recovery_required", own)
        rig.do(cmd.Claim(host=own))
        ask(rig)
        assert recalling_host(rig.state) is None


def test_retiring_a_host_does_not_cover_a_later_attempt_of_the_same_task():
    rig = Rig(op("a", READ))
    rig.start()
    rig.do(cmd.RetireHost(rig.task("a").host, "someone"))
    assert rig.task("a").is_host_retired
    rig.crash()
    rig.pass_time(60_000)
    rig.start()
    assert (rig.task("a").attempts, rig.task("a").is_host_retired) == (2, False)
