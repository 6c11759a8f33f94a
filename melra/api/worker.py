"""The worker: it finds every unattended run that is due or is next in the queue, for a supervisor.

When each run is next due is a derived column, so an idle worker asks one indexed question, however
many runs wait.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from melra import notices
from melra.api.notices.subscribers import Subscriber
from melra.api.notices.telling import Telling
from melra.api.queue import Queue
from melra.api.revival import Revival
from melra.api.schedules.firing import Firing
from melra.api.supervisor import LOOK_AGAIN_SECONDS, Slots, Supervised, Supervisor
from melra.api.troubles import cause_of
from melra.api.views.holdups import holdup_of_run
from melra.core.decide.hosts import ON_OTHER_HOST
from melra.core.machines.run import ENDED
from melra.core.values import describe_host
from melra.effects.python.functions import STEPS, WORKFLOWS
from melra.effects.python.limits import terms_of
from melra.engine.driver import BodyBug
from melra.engine.interruption import Interruption
from melra.engine.jobs import Job, Signal, Wait
from melra.engine.options import Options
from melra.engine.presence import record_worker
from melra.engine.runtime import Runtime
from melra.engine.schedules import Scheduled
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
# While it drains a queue, it lists the other runs that are due no more often than this.
_BUSY_FIND_SECONDS = 0.05

_UNTOLD = "untold"  # in place of a status, where a notice has not got through
_AWAITED = {
    "delay": "its delay",
    "code": "its code",
    "worker": "a worker",
    "limit": "the limit {limit}",
}


class Drive(NamedTuple):
    """What came of driving one run. With no `stream_id`, the trouble holds up every run."""

    stream_id: str | None
    status: str | None
    error: str | None = None


def log_drive(drive: Drive) -> None:
    """For a worker inside a program, which is told only of trouble."""
    if drive.error and drive.status == _UNTOLD:
        about = f"run {drive.stream_id}: " if drive.stream_id else ""
        notices.error(f"{about}{drive.error}", run_id=drive.stream_id)
    elif drive.error:
        what = f"run {drive.stream_id}" if drive.stream_id else "the worker"
        notices.error(
            f"{what} is {drive.status or 'held up'}: {drive.error}", run_id=drive.stream_id
        )


class Worker:
    def __init__(
        self,
        runtime: Runtime,
        runs_at_once: int,
        report: Callable[[Drive], None],
        interruption: Interruption | None = None,
        schedules: Mapping[str, Scheduled] | None = None,
        subscribers: Sequence[Subscriber] = (),
    ) -> None:
        self.interruption = interruption or Interruption()
        self.drives = 0
        self._runtime, self._journal, self._report = runtime, runtime.journal, report
        self._runs_at_once, self._signal = runs_at_once, Signal()
        self._slots = Slots(runs_at_once, self._note_room)
        self._supervisor = Supervisor(
            runtime, self.interruption, self._is_wanted, self._tell, self._slots
        )
        self._queue = Queue(runtime, self._tell_of_queued)
        self._firing = Firing(
            runtime, schedules or {}, lambda said: report(Drive(None, None, said))
        )
        self._telling = Telling(
            runtime, subscribers, lambda about, said: report(Drive(about, _UNTOLD, said))
        )
        self._revival = Revival(runtime, self.interruption)
        self._is_full = self._is_recorded = False
        self._finds_at, self._picked_at = 0.0, -math.inf
        self._told: set[str] = set()

    @property
    def subscribers(self) -> list[Subscriber]:
        return self._telling.wanted()

    def run(self) -> None:
        """Returns once it has been interrupted, and all that it was driving has been let go."""
        self._runtime.wait_for(self.work, Options(interruption=self.interruption))

    def work(self, options: Options) -> Job[None]:
        options = replace(
            options,
            longest_wait_ms=_LONGEST_WAIT_MS,
            is_in_the_way=self._has_runs_waiting,
            interruption=self.interruption,
            thread=None,
            adopt=None,
        )
        trouble, signal = None, self._signal
        self._runtime.granter.has_runs_queued = lambda: self._queue.has_more
        self._runtime.granter.start()
        self._firing.start(options)
        self._revival.start()
        with (
            self.interruption.listeners.including(signal.set),
            self._runtime.watcher.watching(None, signal.set),
            self._telling.until_interrupted(options),
        ):
            while not self.interruption.requested:
                try:
                    seconds, trouble = (yield from self._look(options)), None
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
        yield from self._firing.join()
        yield from self._revival.join()
        yield from self._telling.join()

    def _look(self, options: Options) -> Job[float | None]:
        """Gives how soon to look again, if there is no news. Runs that have begun go first."""
        if not self._finds_at:
            # A deploy that changes a limit does so for the runs that are waiting already.
            declared = (*WORKFLOWS.all(), *STEPS.all())
            yield from self._runtime.granter.declare(
                t for d in declared for t in terms_of(d.limits)
            )
        times, now = list[float | None](), self._runtime.scheduler.monotonic()
        # With runs still waiting for a slot, listing them all again would find nothing sooner.
        self._is_full = len(self._slots.queue) >= self._runs_at_once
        watched = len(self._supervisor.runs)
        if now < min(self._finds_at, self._picked_at + _BUSY_FIND_SECONDS):
            times.append(self._finds_at - now)
        elif not self._is_full:
            times.append(self._find(options))
            self._finds_at = now + _BUSY_FIND_SECONDS
        if not self._is_recorded:
            yield from record_worker(self._journal)
            self._is_recorded = True
        if len(self._supervisor.runs) > watched:
            yield Wait(None, 0)  # They take their slots.
        if not self.interruption.requested:
            yield from self._pick(options)
        times.append(self._queue.looks_again_in)
        return min((each for each in times if each is not None), default=None)

    def _pick(self, options: Options) -> Job[None]:
        unbound, picked = self._queue.pick(self._slots.free)
        # Another worker may have bound one, or a damaged run have hidden what its route is.
        unbound = [each for each in (*unbound, *picked) if each.state.the_run().is_unbound]
        for stream in picked:
            self._picked_at = self._runtime.scheduler.monotonic()
            if stream in unbound:
                continue
            if known := self._supervisor.runs.get(stream.id):
                known.is_picked = True
                known.signal.set()
            else:
                self._supervisor.watch(Supervised(stream.id, options, stream, is_picked=True))
        if unbound:
            yield from self._bind(unbound)

    def _bind(self, streams: list[Stream]) -> Job[None]:
        from melra.pipeline import programs

        yield from programs.bind(self._runtime, streams)
        for stream in streams:
            if bug := stream.state.the_run().bug:
                self._report(Drive(stream.id, "suspended", str(bug)))
        self._signal.set()

    def _has_runs_waiting(self) -> bool:
        return bool(self._slots.queue) or (self._queue.has_more and not self._slots.free)

    def _tell_of_queued(self, run_id: str, error: MelraError) -> None:
        if run_id not in self._told:
            self._told.add(run_id)
            self._report(Drive(run_id, None, str(error)))

    def _find(self, options: Options) -> float | None:
        """Gives how soon more will be due."""
        journal, now = self._journal, self._journal.now()
        with journal.read() as reader:
            journal.read_move_history(reader).refuse_unless_current(self._runtime.settings.location)
            alive = [*filter(journal.leases.is_anothers, reader.owners_of_due(now))]
            rows = reader.streams_due(now, host_label(journal.keys, journal.host), alive)
            # No event says that an owner has died.
            times = [reader.next_due(now), now + int(1000 * LOOK_AGAIN_SECONDS) if alive else None]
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
        if self._is_full or self._queue.has_more:
            self._signal.set()

    def _is_wanted(self, run: Supervised, row: StreamRow) -> bool:
        """One that is not due is found again when it is, so it is kept only for its body."""
        host = host_label(self._journal.keys, self._journal.host)
        is_due = row.due_at is not None and row.due_at <= self._journal.now()
        is_kept = run.runner.holds_a_body and row.status not in ENDED
        return is_kept or row.recalled_by == host or (is_due and row.host in (None, host))

    def _tell(self, run: Supervised, stream: Stream) -> None:
        self._telling.note_news()
        state, error = stream.state, run.error
        code = error.code if isinstance(error, MelraError) else None
        if error is None:
            status: str = state.run.status if state.run else state.task(state.id).status
            if state.run and (waits := holdup_of_run(state)):
                status = f"{status}, and waits for {_AWAITED[waits['kind']]}".format(**waits)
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
