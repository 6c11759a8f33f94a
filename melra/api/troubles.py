"""What is wrong with a run, in words for a log."""

from itertools import islice
from traceback import format_exception

from melra import notices
from melra.core.machines.node import NodeStatus
from melra.core.machines.run import COMPLETE, WAITING, RunStatus
from melra.core.state import State
from melra.engine.secrets import Secrets
from melra.evidence.redaction import scrub

_MAX_TOPICS_SHOWN = 5


def cause_of(state: State) -> str | None:
    """Why it has failed, is parked, or was suspended by a bug."""
    run = state.the_run()
    if run.status is RunStatus.RECOVERY_REQUIRED:
        for node in state.nodes.values():
            if node.status is NodeStatus.RECOVERY_REQUIRED:
                errors = (node.error, *(task.error for task in state.current_tasks(node)))
                return f"{node.id}: {next(filter(None, errors), 'it needs a person')}"
    return str(fault) if (fault := run.error or run.bug) else None


def trouble_of(state: State) -> str | None:
    run = state.the_run()
    has_stopped = run.bug or run.status in (RunStatus.FAILED, RunStatus.RECOVERY_REQUIRED)
    return f"is {run.status}: {cause_of(state)}" if has_stopped else None


def log_trouble(state: State, trouble: str, cause: BaseException | None) -> None:
    """A handler would print the exception as it is, so one that quotes a secret goes as text."""
    mask = Secrets(state).for_run()
    trouble, trace = mask(trouble), "".join(format_exception(cause)) if cause else ""
    if (shown := scrub(mask(trace))) == trace:
        notices.error(f"run {state.id} {trouble}", run_id=state.id, exc_info=cause)
    else:
        notices.error(f"run {state.id} {trouble}\n{shown.rstrip()}", run_id=state.id)


def warn_of_unused_answers(state: State) -> None:
    """A body's questions are not known in advance, so a misspelt name cannot be refused.

    It shows once the run has ended, or waits for something else.
    """
    run = state.the_run()
    if run.status in COMPLETE and (count := len(run.inbox.letters)):
        topics = scrub(", ".join(islice(run.inbox.by_topic, _MAX_TOPICS_SHOWN)))
        message = f"{state.id} has ended with {count} of its messages not received, on: {topics}"
        notices.warn(message, run_id=state.id)
    for name in map(scrub, run.kept_answers):
        if run.has_ended:
            message = f"{state.id} ended without asking {name!r}, so that answer is unused"
            notices.warn(message, run_id=state.id)
        elif run.status in WAITING:
            at = next(node.id for node in state.nodes.values() if node.status == run.status.value)
            message = f"no question named {name!r} has been asked; the answer is kept"
            notices.warn(f"{message}. {state.id} waits at {at}", run_id=state.id)
