"""Refusing to begin afresh what was left unfinished, since that would repeat its effects.

Work with no id of its own cannot be recognised in any other way.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from shlex import quote

from melra.core.events import RunCreated
from melra.core.machines.run import ENDED, RunStatus
from melra.core.machines.task import OPEN, TOOK_EFFECT, UNSETTLED
from melra.core.state import State
from melra.engine.runtime import Runtime
from melra.errors import Conflict, LogDamaged
from melra.log.store import EVERY_ROW, Window


class Unfinished(Conflict):
    def __init__(self, state: State) -> None:
        self.state = state
        noun, status = ("run", state.run.status) if state.run else ("task", "unsettled")
        super().__init__(
            "workflow_unfinished",
            f"the same work was begun as {noun} {quote(state.id)}, which is still {status}. To "
            "begin it again could repeat its effects",
        )


def unfinished_runs(runtime: Runtime, is_same: Callable[[RunCreated], bool]) -> Iterator[State]:
    """Those that were interrupted, or that wait after making a change."""
    journal, found = runtime.journal, []
    with journal.read() as reader:
        for status in (each for each in RunStatus if each not in (*ENDED, RunStatus.PLANNED)):
            for row in reader.runs(Window(EVERY_ROW, status)):
                with suppress(LogDamaged):
                    if is_same(journal.run_created(reader, row)[0]):
                        found.append(row.id)
    for run_id in found:
        state = journal.stream(run_id).state
        if state.run and not state.run.has_ended and _was_left(runtime, state):
            yield state


def unfinished_tasks(runtime: Runtime, digest: str) -> Iterator[State]:
    """The lone changes with that digest whose outcome nobody knows, or is about to."""
    journal = runtime.journal
    with journal.read() as reader:
        rows = [row for status in UNSETTLED for row in reader.tasks(Window(EVERY_ROW, status))]
    for row in (each for each in rows if each.id == each.stream):
        with suppress(LogDamaged):
            state = journal.stream(row.id).state
            is_same = state.origin is not None and state.origin.digest == digest
            if is_same and not state.task(row.id).is_repeatable and _was_left(runtime, state):
                yield state


def _was_left(runtime: Runtime, state: State) -> bool:
    is_owned = runtime.journal.is_owned(state.id)
    if is_owned and state.epoch == 1:
        return False  # It is in its first owner's hands, so a second one is meant.
    if not is_owned and state.run and state.run.status is RunStatus.RUNNING:
        return True  # A worker may take it up, whatever it has done so far.
    changes = (task for task in state.tasks.values() if not task.is_read)
    return any(task.status in (*OPEN, *TOOK_EFFECT) for task in changes)
