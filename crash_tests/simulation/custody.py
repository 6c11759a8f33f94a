"""What an owner owes its calls: to hold the run while they run, and to lose none to a shortage."""

from crash_tests.simulation.invariants import demand
from crash_tests.tally import Breach
from melra.core import events as ev
from melra.core.machines.task import UNSUCCESSFUL
from melra.core.values import Cause
from melra.effects.patience import TIMED_OUT

_RULE = Breach.BROKEN_RULE
_SIGNS_OF_SHORTAGE = ("Too many open files", "can't start new thread")


def check_event(event, author, attempts, lock):
    """`lock` is that of the run's owner before the event, if it had one."""
    match event:
        case ev.OwnerReleased():
            _check_letting_go(author, attempts)
        case ev.OwnerChanged() if lock and not (lock.process.is_dead or lock.is_lost):
            _demand_none_running(lock.process, attempts, f"{author.name} took the run over")
        case ev.TaskDoubted() | ev.TaskAttemptFailed():
            _check_ending(event, author, attempts)
        case ev.TaskSettled() if event.status in UNSUCCESSFUL and event.resolved_by is None:
            _check_ending(event, author, attempts)
    if author.has_run_short:
        blames = any(map(repr(event).__contains__, _SIGNS_OF_SHORTAGE))
        demand(not blames, _RULE, f"a shortage came to {event.type}")


def check_leases(attempts):
    """A process that gives its lease back has let go, even if it could not log that."""
    for each in attempts:
        if each.is_running and not (each.process.is_dead or each.may_be_left):
            is_held = each.process.runtime.journal.leases.has(each.run_id)
            demand(is_held, _RULE, f"the lease was given back while {each.task_id} was running")


def _check_letting_go(process, attempts):
    _demand_none_running(process, attempts, f"{process.name} let the run go")
    for attempt in attempts:
        attempt.over |= attempt.process is process and not (attempt.sent or attempt.may_be_left)


def _demand_none_running(process, attempts, what):
    """A plain step that has run past its timeout is the one exception: it cannot be stopped."""
    for each in attempts:
        if each.process is process and each.is_running and not each.may_be_left:
            demand(False, _RULE, f"{what} while the call of {each.task_id} was running")


def _check_ending(event, author, attempts):
    attempt = next((each for each in reversed(attempts) if each.task_id == event.task_id), None)
    if attempt is None or attempt.process is None or attempt.sent or event.error is None:
        return
    is_stopped = (
        event.error.cause in (Cause.CANCELLED, Cause.BUDGET) or event.error.code == TIMED_OUT
    )
    is_excused = is_stopped or attempt.process.has_suffered
    demand(
        is_excused, _RULE, f"{event.task_id} never began, and for no reason came to {event.type}"
    )
    attempt.over |= attempt.process is author and not attempt.may_be_left
