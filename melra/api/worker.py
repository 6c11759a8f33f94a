"""The worker: it finds every unattended run that is due, whoever began it, for a supervisor.

When each run is next due is a derived column, so an idle worker asks one indexed question, however
many runs wait.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from melra.api.supervisor import LOOK_AGAIN_SECONDS, Slots, Supervised, Supervisor
from melra.api.troubles import cause_of
from melra.core.decide.hosts import ON_OTHER_HOST
from melra.core.machines.run import ENDED
from melra.core.values import describe_host
from melra.engine.driver import BodyBug
from melra.engine.interruption import Interruption
from melra.engine.jobs import Job, Signal, Wait
from melra.engine.options import Options
from melra.engine.runtime import Runtime
from melra.engine.secrets import Secrets
from melra.errors import MelraError
from melra.evidence.redaction import scrub
from melra.log.projections import host_label
from melra.log.store import UNREACHABLE, StreamRow
from melra.log.stream import Stream

# A program that has just answered a run may be about to resume it.
_COURTESY_MS = 15
# A longer timer gives its slot back, and so does any while other runs wait for one.
_LONGEST_WAIT_MS = 200


class Drive(NamedTuple):
    """What came of driving one run. With no `stream_id`, the trouble holds up every run."""

    stream_id: str | None
    status: str | None
    error: str | None = None


class Worker:
    def __init__(
        self, runtime: Runtime, runs_at_once: int, report: Callable[[Drive], None]
    ) -> None:
        self.interruption = Interruption()
        self.drives = 0
        self._runtime, self._journal, self._report = runtime, runtime.journal, report
        self._runs_at_once, self._signal = runs_at_once, Signal()
        self._slots = Slots(runs_at_once, self._note_room)
        self._supervisor = Supervisor(
            runtime, self.interruption, self._is_wanted, self._tell, self._slots
        )
        self._is_full = False

    def run(self) -> None:
        """Returns once it has been interrupted, and all that it was driving has been let go."""
        options = Options(
            longest_wait_ms=_LONGEST_WAIT_MS,
            is_in_the_way=partial(bool, self._slots.queue),
            interruption=self.interruption,
        )
        self._runtime.wait_for(lambda its: self._work(replace(its, thread=None)), options)

    def _work(self, options: Options) -> Job[None]:
        trouble, signal = None, self._signal
        with (
            self.interruption.listeners.including(signal.set),
            self._runtime.watcher.watching(None, signal.set),
        ):
            while not self.interruption.requested:
                try:
                    # With runs still queued, listing them all again would find nothing sooner.
                    self._is_full = len(self._slots.queue) >= self._runs_at_once
                    seconds, trouble = None if self._is_full else self._find(options), None
                except MelraError as error:
                    # One outage has many wordings: cut off, refused, starting up.
                    told, trouble = (
                        trouble,
                        UNREACHABLE if error.code == UNREACHABLE else str(error),
                    )
                    if trouble != told:
                        self._report(Drive(None, None, str(error)))
                    seconds = LOOK_AGAIN_SECONDS
                yield Wait(signal, seconds)
        yield from self._supervisor.join()

    def _find(self, options: Options) -> float | None:
        """Gives how soon more will be due."""
        journal, now = self._journal, self._journal.now()
        with journal.read() as reader:
            journal.read_move_history(reader).refuse_unless_current(self._runtime.settings.location)
            rows = reader.streams_due(now, host_label(journal.keys, journal.host))
            times = [reader.next_due(now)]
        if rows := [row for row in rows if row.id not in self._supervisor.runs]:
            # Without a policy, each run would be claimed only to be let go.
            self._runtime.policies.current()
        for row in rows:
            if 0 <= now - row.updated_at < _COURTESY_MS:
                times.append(row.updated_at + _COURTESY_MS)
            else:
                self._supervisor.watch(Supervised(row.id, options))
        return min(((at - now) / 1000 for at in times if at), default=None)

    def _note_room(self) -> None:
        if self._is_full:
            self._signal.set()

    def _is_wanted(self, run: Supervised, row: StreamRow) -> bool:
        """One that is not due is found again when it is, so it is kept only for its body."""
        host = host_label(self._journal.keys, self._journal.host)
        is_due = row.due_at is not None and row.due_at <= self._journal.now()
        is_kept = run.runner.holds_a_body and row.status not in ENDED
        return is_kept or row.recalled_by == host or (is_due and row.host in (None, host))

    def _tell(self, run: Supervised, stream: Stream) -> None:
        state, error = stream.state, run.error
        code = error.code if isinstance(error, MelraError) else None
        if error is None:
            status = state.run.status if state.run else state.task(state.id).status
            drive = Drive(run.id, status, cause_of(state) if state.run else None)
        elif isinstance(error, BodyBug):
            drive = Drive(run.id, "suspended", Secrets(state).for_run()(str(error.fault)))
        elif code == ON_OTHER_HOST:
            drive = Drive(run.id, f"left to {describe_host(state.host)}")
        else:
            said = Secrets(state).for_run()(str(error) if code else scrub(repr(error)))
            # An outage is no fault of this run's, and the worker's own next look reports it.
            if code == UNREACHABLE:
                self._signal.set()
            if code == UNREACHABLE or said == run.told:
                return
            drive = Drive(run.id, None, said)
        run.told, self.drives = drive.error, self.drives + 1
        self._report(drive)
