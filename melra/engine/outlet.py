"""How a run's code reaches its stream, to leave it updates and lines that no call waits for."""

import threading
from collections.abc import Callable
from contextvars import ContextVar
from itertools import count

from msgspec import Struct

from melra.core.commands import Emit, Log
from melra.core.events import Emitted, Line, Logged, Speaker
from melra.core.state import State
from melra.engine.jobs import Commit, Job, Wait
from melra.engine.proposals import Proposal
from melra.engine.runtime import Runtime
from melra.errors import MelraError, UsageError
from melra.log.stream import Stream

MAX_UPDATE_BYTES, MAX_UPDATES_BYTES = 4 << 20, 1 << 30  # for each, and for all of one history
_FLUSH_SECONDS = 0.005
# Code that emits in a tight loop keeps the scheduler from the GIL, so it commits for itself.
_MOST_UNSENT = 256
# So that they are left in the order of their serials. A signal handler may log while it is held.
_ORDER = threading.RLock()
_next_serial: Callable[[], int] = count(1).__next__


class Outlet(Struct, frozen=True):
    """It outlasts an owner, as an async body that stays in memory does."""

    runtime: Runtime
    stream: Stream

    @property
    def state(self) -> State:
        """After a failed commit it has to be loaded again."""
        if not self.stream.state.sequence:
            self.runtime.journal.catch_up(self.stream)
        return self.stream.state

    def emit(
        self, topic: str, value: bytes, task_id: str | None, point: tuple[str, int] | None = None
    ) -> None:
        """It takes no lock that a commit holds, since it may be on somebody's event loop."""
        unsent = self.stream.unsent
        if (run := (state := self.state).run) is None or state.owner is None:
            return
        self._refuse_too_much(topic, len(value), run.history)
        place = call_of(state, task_id) if task_id else (None, None)
        with _ORDER:
            update = Emitted(unsent.epoch, _next_serial(), topic, value, *place, run.history)
            unsent.append(Emit(update, point))
            is_full = len(unsent) % _MOST_UNSENT == 0
        self.flush_soon(at_once=True)
        if is_full:
            self.runtime.committer.commit_together([Proposal(self.stream, (), synced=False)])

    def log(self, speaker: Speaker, line: Line) -> None:
        """It goes with the stream's next commit."""
        unsent = self.stream.unsent
        with _ORDER:
            unsent.append(Log((Logged(unsent.epoch, _next_serial(), speaker, line),)))

    def flush_soon(self, *, at_once: bool = False) -> None:
        """A moment later, most steps have ended, and their outcomes have taken all along."""
        unsent = self.stream.unsent
        with _ORDER:
            was_flushing, unsent.is_flushing = unsent.is_flushing, True
        if not was_flushing:
            self.runtime.scheduler.spawn(self._flush(at_once))

    def _refuse_too_much(self, topic: str, size_bytes: int, history: int) -> None:
        if size_bytes > MAX_UPDATE_BYTES:
            limit = f"{MAX_UPDATE_BYTES >> 20} MiB"
            message = f"an update on {topic!r} is over {limit}; emit it in parts, or emit a path"
            raise UsageError("update_too_large", message)
        last = updates.state.last_entry if (updates := self.stream.unsent.updates) else None
        if (
            type(last) is Emitted
            and last.history == history
            and last.total_bytes > MAX_UPDATES_BYTES
        ):
            message = f"run {self.stream.id} has emitted over {MAX_UPDATES_BYTES >> 30} GiB"
            raise UsageError("updates_too_many", f"{message}; emit less, or melra.continue_as_new")

    def _flush(self, at_once: bool) -> Job[None]:
        unsent = self.stream.unsent
        if not at_once:
            yield Wait(None, _FLUSH_SECONDS)
        while True:
            with _ORDER:
                if not unsent:
                    unsent.is_flushing = False
                    return
            try:
                yield Commit((Proposal(self.stream, (), synced=False),))
            except MelraError:  # They go with a later commit.
                unsent.is_flushing = False
                return
            yield Wait(None, _FLUSH_SECONDS)


OUTLET: ContextVar[Outlet | None] = ContextVar("melra outlet", default=None)


def call_of(state: State, task_id: str) -> tuple[str | None, int | None]:
    """A task's node, and the number of its attempt. Each retry of a mutation is a task."""
    if (task := state.tasks.get(task_id)) is None:
        return None, None
    if task.place is None:
        return None, task.attempts
    node = state.nodes[task.place.node]
    if not state.the_run().is_program:
        return node.id, task.attempts + node.lanes[task.place.lane].retries
    so_far = node.task_ids[: node.task_ids.index(task_id) + 1]
    return node.id, sum(state.tasks[each].attempts for each in so_far)
