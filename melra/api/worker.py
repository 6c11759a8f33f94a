"""The worker: it drives every unattended run that is due, whoever began it.

When each run is next due is a derived column, so an idle worker asks one indexed question, however
many runs wait. Workers need no agreement between them, since a run has one owner.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from melra.api import runs
from melra.core.due import next_drive, next_wake
from melra.engine import clock, driving
from melra.engine.options import Interruption, Options
from melra.engine.runtime import Runtime
from melra.errors import MelraError, OwnedElsewhere, StoreError
from melra.log.store import StreamRow
from melra.loops import in_thread

_POLL_SECONDS = 0.1
# A longer timer gives its slot back.
_LONGEST_NAP_MS = 200
# An owner's death appends nothing, so a run that has an owner is asked after again.
_OWNED_RETRY_MS = 500
_FIRST_RETRY_MS, _LONGEST_RETRY_MS = 1_000, 300_000


class Visit(NamedTuple):
    """What came of driving one run. With no `stream_id`, the store itself was the trouble."""

    stream_id: str | None
    status: str | None
    error: str | None = None


@dataclass
class _Rest:
    until: int
    ms: int
    sequence: int | None = None  # if set, any further event ends the rest
    error: str | None = None


class Worker:
    def __init__(
        self, runtime: Runtime, runs_at_once: int, report: Callable[[Visit], None]
    ) -> None:
        self.interruption = Interruption()
        self.visits = 0
        self._runtime = runtime
        self._runs_at_once = runs_at_once
        self._report = report
        self._driving: dict[str, Future[tuple[Visit | None, _Rest | None]]] = {}
        self._resting: dict[str, _Rest] = {}
        self._slot_freed = threading.Event()
        self._due: list[StreamRow] = []  # the longest due last
        self._seen = (-1, 0, 0)  # the log's position, and the times between which `_due` holds
        self._store_error: str | None = None

    def run(self) -> None:
        """Returns once it has been interrupted, and all that it was driving has been let go."""
        while self._driving or not self.interruption.requested:
            self._slot_freed.clear()
            self._collect()
            try:
                if not self.interruption.requested:
                    self._fill_slots()
                self._store_error = None
            except StoreError as error:
                if self._store_error != str(error):
                    self._report(Visit(None, None, str(error)))
                self._store_error = str(error)
            self._slot_freed.wait(_POLL_SECONDS)

    def _fill_slots(self) -> None:
        now = clock.now()
        if not self._due and len(self._driving) < self._runs_at_once:
            self._look(now)
        while self._due and len(self._driving) < self._runs_at_once:
            row = self._due.pop()
            visit = self._driving[row.id] = in_thread(partial(self._visit, row.id))
            visit.add_done_callback(lambda _: self._slot_freed.set())

    def _look(self, now: int) -> None:
        with self._runtime.journal.read() as reader:
            position, (seen, since, until) = reader.position(), self._seen
            if position == seen and since <= now < until:
                return
            rows, next_due = reader.streams_due(now), reader.next_due(now)
        rests = ((row, self._resting.get(row.id)) for row in rows)
        self._resting = {row.id: rest for row, rest in rests if rest}
        idle = [row for row in reversed(rows) if row.id not in self._driving]
        self._due = [row for row in idle if not self._is_resting(row, now)]
        ends = (rest.until for rest in self._resting.values() if rest.until > now)
        self._seen = (position, now, min([next_due or now + _LONGEST_RETRY_MS, *ends]))

    def _is_resting(self, row: StreamRow, now: int) -> bool:
        rest = self._resting.get(row.id)
        if rest is None or rest.sequence not in (None, row.sequence):
            return False
        return rest.until - rest.ms <= now < rest.until

    def _collect(self) -> None:
        for stream_id in [name for name, visit in self._driving.items() if visit.done()]:
            visit, rest = self._driving.pop(stream_id).result()
            before = self._resting.pop(stream_id, None)
            if rest:
                self._resting[stream_id] = rest
            if visit and not (visit.error and before and before.error == visit.error):
                self.visits += 1
                self._report(visit)
            self._seen = (-1, 0, 0)

    def _visit(self, stream_id: str) -> tuple[Visit | None, _Rest | None]:
        """One run's trouble, of whatever kind, never reaches the others."""
        try:
            return self._drive(stream_id)
        except OwnedElsewhere:
            return None, _rest(_OWNED_RETRY_MS)
        except driving.BodyBug as bug:
            return Visit(stream_id, "suspended", str(bug.fault)), None
        except BaseException as error:
            # Our own claim is an event too, so a further event must not end this rest.
            said = str(error) if isinstance(error, MelraError) else repr(error)
            before = self._resting.get(stream_id)
            ms = (
                min(2 * before.ms, _LONGEST_RETRY_MS)
                if before and before.error
                else _FIRST_RETRY_MS
            )
            return Visit(stream_id, None, said), _rest(ms, error=said)

    def _drive(self, stream_id: str) -> tuple[Visit | None, _Rest | None]:
        runtime, journal = self._runtime, self._runtime.journal
        # Asked before loading, which for a long run is the costly part.
        if (lock := journal.own(stream_id, patiently=False)) is None:
            return None, _rest(_OWNED_RETRY_MS)
        lock.remove()
        stream = journal.stream(stream_id)
        if (due_at := next_drive(stream.state)) is None or due_at > clock.now():
            return None, _rest(_OWNED_RETRY_MS, stream.state.sequence)
        options = Options(longest_wait_ms=_LONGEST_NAP_MS, interruption=self.interruption)
        if stream.state.run is None:
            driving.drive(runtime, stream, options)
            return Visit(stream_id, stream.state.task(stream_id).status), None
        runs.drive(runtime, stream, options)
        state, run = stream.state, stream.state.the_run()
        visit = Visit(stream_id, run.status, str(run.error) if run.error else None)
        if next_drive(state) != 0:
            return visit, None
        # It counts as due while a read backs off, and driving it meanwhile would only add claims.
        wait_ms = (next_wake(state) or clock.now() + _FIRST_RETRY_MS) - clock.now()
        return visit, _rest(wait_ms, state.sequence)


def _rest(ms: int, sequence: int | None = None, error: str | None = None) -> _Rest:
    return _Rest(clock.now() + ms, ms, sequence, error)
