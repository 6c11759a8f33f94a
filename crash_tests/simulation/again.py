"""When a change is tried again, and when a parked one is to be settled with nobody's help."""

from crash_tests.simulation.invariants import demand
from crash_tests.simulation.requests import RETRIES
from crash_tests.tally import Breach
from melra.core import events as ev
from melra.core.machines.task import TaskStatus
from melra.core.values import derive_id

_RULE = Breach.BROKEN_RULE
_DISTRUST = "may still be running on"


def check_event(record, state, world):
    """The state is still that before the event."""
    match event := record.event:
        case ev.TaskSuperseded(is_retry=True):
            last = world.attempts_of(event.task_id)[-1]
            same_call = {each.task_id for each in world.attempts if each.key == last.key}
            retries = 1 + sum(_successor(each) in state.tasks for each in same_call)
            allowed = RETRIES if last.request.is_retried else 0
            demand(retries <= allowed, _RULE, f"{last.identity} is retried too often")
            last.retried_at = record.at
        case ev.TaskStarted():
            _check_start(world, world.attempts_of(event.task_id)[-1], record.at)
        case ev.TaskSettled(status=TaskStatus.RECOVERY_REQUIRED) | ev.TaskStillInDoubt():
            if _DISTRUST in event.error.message:
                last = world.attempts_of(event.task_id)[-1]
                demand(not last.is_fenced, _RULE, f"{event.task_id} is parked, though fenced")
                is_retired = last.process.site in world.retired_sites
                demand(not is_retired, _RULE, f"{event.task_id} waits for a retired host")


def check_state(state, world):
    """`invariants` sees to it that a worker comes when the time for asking does."""
    for task in () if state.run.abandoned else state.tasks.values():
        if task.status is TaskStatus.RECOVERY_REQUIRED and task.doubt:
            has_check = any(each.request.has_check for each in world.attempts_of(task.id))
            is_asked = task.id in state.to_ask_again or not has_check
            demand(is_asked, Breach.NO_EXIT, f"the check of {task.id} is not asked again")


def _check_start(world, attempt, now):
    for last in world.attempts:
        if last.retried_at and _successor(last.task_id) == attempt.task_id:
            demand(last.key == attempt.key, _RULE, f"{last.identity} is retried with another key")
            # Once the clock has stepped back, it is meant to go early.
            is_early = 0 <= now - last.retried_at < last.asked_to_wait_ms
            demand(not is_early, _RULE, f"{last.identity} is retried sooner than it asked")


def _successor(task_id):
    return derive_id(task_id, "retry")
