"""The worker: it drives every unattended run that is due, whoever began it.

When each run is next due is a derived column, so an idle worker asks one indexed question, however
many runs wait. It takes a run's lock only in order to claim it, and claims it only for work.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple

from melra.api import runs
from melra.api.troubles import cause_of
from melra.core.decide.hosts import ON_OTHER_HOST
from melra.core.due import next_drive, next_wake, recalling_host
from melra.core.state import State
from melra.core.values import describe_host
from melra.engine import driving
from melra.engine.options import Interruption, Options
from melra.engine.runtime import Runtime
from melra.engine.secrets import Secrets
from melra.errors import MelraError, OwnedElsewhere
from melra.evidence.redaction import scrub
from melra.log.projections import host_label
from melra.log.store import UNREACHABLE, Ownership, StreamRow
from melra.log.stream import Stream
from melra.loops import in_thread

_POLL_SECONDS = 0.1
# Whoever has just appended to a run, as `resume --input` does, may be about to claim it.
_COURTESY_MS = 200
# A longer timer gives its slot back.
_LONGEST_NAP_MS = 200
# An owner's death appends nothing, so a run that has an owner is asked after again.
_OWNED_RETRY_MS = 500
# How many more runs than it has slots for it asks about at once, as others may have the first.
_SPARE_CANDIDATES = 32
_FIRST_RETRY_MS, _LONGEST_RETRY_MS = 1_000, 300_000
# Code and mode are fixed, so trying again cannot help until somebody else has moved the run on.
_LACKS_CODE = ("code_not_loaded", "code_ambiguous", "verifier_not_registered", "mode_too_lax")


class Drive(NamedTuple):
    """What came of driving one run. With no `stream_id`, the trouble holds up every run."""

    stream_id: str | None
    status: str | None
    error: str | None = None


class _Rest(NamedTuple):
    """How long a run that the log shows as due is left alone, and why."""

    since: int = 0
    ms: int = 0
    sequence: int | None = None  # if set, any further event ends the rest
    is_owned: bool = False
    setbacks: int = 0
    error: str | None = None
    lacked_code_at: int | None = None  # the run's `_progress` then


_AfterDrive = tuple[Drive | None, _Rest]


class Worker:
    def __init__(
        self, runtime: Runtime, runs_at_once: int, report: Callable[[Drive], None]
    ) -> None:
        self.interruption = Interruption()
        self.drives = 0
        self._runtime = runtime
        self._journal = runtime.journal
        self._location = runtime.settings.location
        self._news: int | None = None
        self._options = Options(longest_wait_ms=_LONGEST_NAP_MS, interruption=self.interruption)
        self._runs_at_once = runs_at_once
        self._report = report
        self._driving: dict[str, Future[_AfterDrive]] = {}
        self._resting: dict[str, _Rest] = {}
        self._slot_freed = threading.Event()
        self._due: list[StreamRow] = []  # the longest due last
        # At this position of the log, and between these times, nothing more is due.
        self._quiet: tuple[int, range] | None = None

    def run(self) -> None:
        """Returns once it has been interrupted, and all that it was driving has been let go."""
        trouble = None
        while self._driving or not self.interruption.requested:
            self._slot_freed.clear()
            self._collect()
            try:
                self._fill_slots()
                trouble = None
            except MelraError as error:
                # One outage has many wordings: cut off, refused, starting up.
                told, trouble = trouble, UNREACHABLE if error.code == UNREACHABLE else str(error)
                if trouble != told:
                    self._report(Drive(None, None, str(error)))
            self._slot_freed.wait(_POLL_SECONDS)

    def _fill_slots(self) -> None:
        if self.interruption.requested or len(self._driving) == self._runs_at_once:
            return
        self._due = self._due or self._look(self._journal.now())
        if self._due:
            # Without a policy, each run would be claimed only to be let go.
            self._runtime.policies.current()
        while self._due and (free := self._runs_at_once - len(self._driving)):
            candidates = self._due[: -free - _SPARE_CANDIDATES - 1 : -1]
            turns = self._journal.take_turns(candidates, free)
            for row in candidates:
                if len(self._driving) < self._runs_at_once:
                    self._begin(self._due.pop(), turns.get(row.id))

    def _begin(self, row: StreamRow, turn: Ownership | None) -> None:
        last = self._resting.get(row.id, _Rest())
        if turn is None:
            # Another worker has it, or it has moved on since it was seen.
            self._resting[row.id] = self._again(last, _OWNED_RETRY_MS)._replace(
                sequence=row.sequence
            )
            self._quiet = None
            return
        drive = self._driving[row.id] = in_thread(partial(self._take_up, row, last, turn))
        drive.add_done_callback(lambda _: self._slot_freed.set())

    def _look(self, now: int) -> list[StreamRow]:
        quiet = self._quiet if self._quiet and now in self._quiet[1] else None
        if (news := self._journal.news(None)) == self._news and quiet:
            return []
        with self._journal.read() as reader:
            position, self._news = reader.position(), news
            if quiet and position == quiet[0]:
                return []
            self._quiet = None
            self._journal.follow_travels(reader).refuse_unless_current(self._location)
            host = host_label(self._journal.keys, self._journal.host)
            rows, next_due = reader.streams_due(now, host), reader.next_due(now)
        self._resting = {row.id: self._resting[row.id] for row in rows if row.id in self._resting}
        idle = [(self._ready_at(row, now), row) for row in rows if row.id not in self._driving]
        later = [at for at, _ in idle if at > now]
        self._quiet = (position, range(now, min([next_due or now + _LONGEST_RETRY_MS, *later])))
        return [row for at, row in reversed(idle) if at <= now]

    def _ready_at(self, row: StreamRow, now: int) -> int:
        waits = [(row.updated_at, _COURTESY_MS)]
        if (rest := self._resting.get(row.id)) and rest.sequence in (None, row.sequence):
            waits.append((rest.since, rest.ms))
        # If the clock has stepped back, going early beats waiting for it to catch up.
        return max((since + ms for since, ms in waits if since - _COURTESY_MS <= now), default=now)

    def _collect(self) -> None:
        for stream_id in [name for name, drive in self._driving.items() if drive.done()]:
            drive, self._resting[stream_id] = self._driving.pop(stream_id).result()
            self._quiet = None
            if drive:
                self.drives += 1
                self._report(drive)

    def _take_up(self, row: StreamRow, last: _Rest, turn: Ownership) -> _AfterDrive:
        """One run's trouble, of whatever kind, never reaches the others, and is told once."""
        stream = Stream(self._journal.keys, row.id)
        try:
            try:
                return self._drive_if_due(stream, row, last)
            finally:
                turn.remove()
        except OwnedElsewhere:
            return None, self._again(last, _OWNED_RETRY_MS)._replace(is_owned=True)
        except driving.BodyBug as bug:
            return Drive(
                row.id, "suspended", Secrets(stream.state).for_run()(str(bug.fault))
            ), _Rest()
        except BaseException as error:
            said = str(error) if isinstance(error, MelraError) else scrub(repr(error))
            said = Secrets(stream.state).for_run()(said)
            code = error.code if isinstance(error, MelraError) else None
            if code == ON_OTHER_HOST:
                return Drive(row.id, f"left to {describe_host(stream.state.host)}"), _Rest()
            if code == UNREACHABLE:
                # It is no fault of this run's, and the worker's own next look reports it.
                return None, self._again(last, _OWNED_RETRY_MS)
            stuck_at = _progress(stream.state) if code in _LACKS_CODE else None
            rest = self._backing_off(last)._replace(error=said, lacked_code_at=stuck_at)
            if stuck_at is not None:
                # An event may be news that its code has moved. Looking at it claims nothing.
                rest = rest._replace(sequence=stream.state.sequence)
            return (None if said == last.error else Drive(row.id, None, said)), rest

    def _drive_if_due(self, stream: Stream, row: StreamRow, last: _Rest) -> _AfterDrive:
        journal = self._journal
        with journal.read() as reader:
            if reader.stream(row.id) != row:
                return None, last
        # Loading a long run is costly. If its owner has gone, the claim follows at once.
        if last.is_owned and journal.is_owned(row.id):
            return None, self._again(last, _OWNED_RETRY_MS)
        journal.catch_up(stream)
        state = stream.state
        if _progress(state) == last.lacked_code_at:
            return None, self._backing_off(last)._replace(sequence=state.sequence)
        if (wait_ms := self._time_to_work_ms(state)) > 0:
            return None, _Rest(journal.now(), wait_ms, state.sequence)
        before = _progress(state)
        drive = self._drive(stream)
        # Were it still due with nothing done, claims would fill the log.
        return drive, _Rest() if _progress(stream.state) > before else self._backing_off(last)

    def _drive(self, stream: Stream) -> Drive:
        if stream.state.run is None:
            driving.drive(self._runtime, stream, self._options)
            return Drive(stream.id, stream.state.task(stream.id).status)
        runs.drive(self._runtime, stream, self._options)
        return Drive(stream.id, stream.state.the_run().status, cause_of(stream.state))

    def _time_to_work_ms(self, state: State) -> int:
        """The log also shows a run as due while a read of its backs off."""
        now = self._journal.now()
        if recalling_host(state) == self._journal.host:
            return 0
        if next_drive(state) is None:
            return _LONGEST_RETRY_MS
        if state.running or driving.has_work(state, self._options, now):
            return 0
        return (next_wake(state) or 0) - now

    def _again(self, last: _Rest, ms: int) -> _Rest:
        return last._replace(since=self._journal.now(), ms=ms, sequence=None)

    def _backing_off(self, last: _Rest) -> _Rest:
        """No event ends this rest, or two workers that fail alike would wake each other."""
        ms = min(_FIRST_RETRY_MS << last.setbacks, _LONGEST_RETRY_MS)
        return self._again(last, ms)._replace(is_owned=False, setbacks=last.setbacks + 1)


def _progress(state: State) -> int:
    """How many of its events are not claims."""
    return state.sequence - state.epoch
