"""Moving the lines: granting permits to those who are next, and taking back those of the dead.

Any process may do this for any run, with no code. It only proposes: each grant is counted again in
its own commit. Every worker has a granter, and so has any process once it has met a limit.
"""

import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from melra import notices
from melra.core import commands as cmd
from melra.core.limits import LimitTerms
from melra.engine.committer import OpenReader, Proposal
from melra.engine.jobs import Commit, Job, Signal, Wait
from melra.engine.owner import traces_of
from melra.errors import LogDamaged, MelraError
from melra.log.limits import room_in, stream_of_limit, terms_in_force, turn_of
from melra.log.lines import PermitRow, TurnRow
from melra.log.projections import host_label, limit_label
from melra.log.store import Reader
from melra.log.stream import Stream

if TYPE_CHECKING:
    from melra.engine.runtime import Runtime

# From another host, a death looks just like a lost connection. A process that lives shows itself
# again within this time, unless it is still cut off.
ABSENCE_SECONDS = 15.0
_RECLAIM_SECONDS = 0.5
_MOST_AT_ONCE = 64
# A task's grant is first left to the process that asked, which has its run in memory.
_LEFT_TO_THE_ASKER_MS = 250
_AFTER_A_RACE_MS, _AFTER_DAMAGE_MS = 25, 5000


class Granter:
    def __init__(self, runtime: "Runtime") -> None:
        self.calls: dict[object, str] = {}  # this process's that may hold permits, with their tasks
        self._runtime, self._journal = runtime, runtime.journal
        self._streams: WeakValueDictionary[str, Stream] = WeakValueDictionary()
        self._declared: dict[str, LimitTerms] = {}  # the latest of each name
        self._absent_since: dict[str, float] = {}  # by process
        self._damaged: set[str] = set()
        self._signal, self._started = Signal(), threading.Lock()
        self._is_called = self._is_closed = False
        runtime.committer.on_permits = self._call

    def declare(self, limits: Iterable[LimitTerms]) -> Job[None]:
        """It must come before any ticket that names them."""
        journal = self._journal
        for terms in limits:
            known = self._declared.get(terms.name)
            if known is None or (terms != known and terms.declared_at >= known.declared_at):
                stream = journal.stream(stream_of_limit(limit_label(journal.keys, terms.name)))
                yield Commit((Proposal(stream, [cmd.DeclareLimit(terms)], synced=True),))
                self._declared[terms.name] = terms

    def start(self, stream: Stream | None = None) -> None:
        """It goes on until its runtime is closed. `stream` then need not be loaded for a grant."""
        if stream:
            self._streams[stream.id] = stream
        if self._started.acquire(blocking=False):
            self._runtime.scheduler.spawn(self._serve())

    def look_at(self, stream: Stream) -> Job[None]:
        """For one that is in line. Its turn may have come while no process was there to say so."""
        self.start(stream)
        self._call()
        yield Wait(None, 0)

    def close(self) -> None:
        self._is_closed = True
        self._signal.set()

    def _call(self) -> None:
        self._is_called = True
        self._signal.set()

    def _serve(self) -> Job[None]:
        monotonic, seen, has_told = self._runtime.scheduler.monotonic, None, False
        grants_at = reclaims_at = 0.0
        with self._runtime.watcher.watching(None, self._signal.set):
            while not self._is_closed:
                try:
                    if reclaims_at <= monotonic():
                        reclaims_at = monotonic() + _RECLAIM_SECONDS
                        self._reclaim()
                    news = self._journal.news()
                    if self._is_called or news != seen or grants_at <= monotonic():
                        self._is_called, seen = False, news
                        grants_at = monotonic() + self._grant()
                except Exception as error:
                    # Of the store's troubles, whoever drives a run is told.
                    if not (isinstance(error, MelraError) or has_told):
                        notices.error("the limits could not be looked at", exc_info=error)
                        has_told = True
                    # Others may be cut off as we are.
                    self._absent_since.clear()
                    grants_at = reclaims_at = monotonic() + _RECLAIM_SECONDS
                yield Wait(self._signal, max(0, min(grants_at, reclaims_at) - monotonic()))

    def _grant(self) -> float:
        """Gives how soon to look again, if nothing is appended meanwhile."""
        journal, now = self._journal, self._journal.now()
        chosen: list[tuple[TurnRow, PermitRow]] = []
        idle, times = [], [now + _AFTER_DAMAGE_MS]
        with journal.read() as reader:
            for turn in reader.next_turns(_MOST_AT_ONCE):
                if turn.at > now:
                    times.append(turn.at)
                    break
                if not (waiters := self._next_in_line(reader, turn, now)[0]):
                    idle.append(turn)
                for waiter in waiters:
                    is_left = now - turn.at < _LEFT_TO_THE_ASKER_MS and self._is_anothers(waiter)
                    times.append(turn.at + _LEFT_TO_THE_ASKER_MS if is_left else now)
                    chosen += [] if is_left else [(turn, waiter)]
                if len(chosen) >= _MOST_AT_ONCE:
                    break
        if stuck := self._move_up(chosen):
            idle += stuck
        if idle:
            self._put_off(idle, stuck)
        return 0 if idle else (min(times) - now) / 1000

    def _next_in_line(
        self, reader: Reader, turn: TurnRow, now: int
    ) -> tuple[list[PermitRow], int | None]:
        """Those that there is room for. If there are none, when there may be."""
        try:
            terms = terms_in_force(self._journal.keys, reader, turn.limit_id)
        except LogDamaged:
            return [], now + _AFTER_DAMAGE_MS
        size = terms.size(is_rate=bool(turn.is_rate))
        room, first_end = room_in(reader, turn.allowance, size, now)
        if room <= 0:
            return [], first_end
        return reader.waiters(turn.allowance, min(room, _MOST_AT_ONCE)), None

    def _is_anothers(self, waiter: PermitRow) -> bool:
        leases = self._journal.leases
        return waiter.process not in (None, leases.process) and leases.is_present(
            waiter.process or ""
        )

    def _move_up(self, chosen: list[tuple[TurnRow, PermitRow]]) -> list[TurnRow]:
        """Gives the turns at which nobody could be moved."""
        streams = self._loaded({waiter.stream: None for _, waiter in chosen})
        proposals = [
            (turn, self._proposal(stream, waiter.holder))
            for turn, waiter in chosen
            if (stream := streams.get(waiter.stream))
        ]
        self._commit([proposal for _, proposal in proposals])
        moved = {turn for turn, proposal in proposals if proposal.records}
        return [*{turn: None for turn, _ in chosen if turn not in moved}]

    def _proposal(self, stream: Stream, holder: str) -> Proposal:
        journal = self._journal

        def commands(reader: OpenReader) -> list[cmd.Command]:
            if (ticket := stream.state.tickets.get(holder)) is None or ticket.is_granted:
                return []
            counted = journal.keys, reader(), stream.state, holder, ticket.demands, journal.now()
            return [cmd.LineUp(holder, turn_of(*counted))]

        # Only what is synced is news on PostgreSQL. SQLite loses a grant only with all after it.
        return Proposal(stream, commands, journal.is_shared, counts_permits=True)

    def _put_off(self, turns: list[TurnRow], stuck: list[TurnRow]) -> None:
        """They are looked at again with the limits held, so that no call for a turn is lost."""
        with self._journal.write(synced=False, alone=False) as writer:
            writer.hold_limits()
            now = self._journal.now()
            for turn in turns:
                waiters, first_end = self._next_in_line(writer, turn, now)
                if not waiters:
                    writer.put_off_turn(turn.allowance, first_end)
                elif turn in stuck:
                    is_damaged = all(waiter.stream in self._damaged for waiter in waiters)
                    wait_ms = _AFTER_DAMAGE_MS if is_damaged else _AFTER_A_RACE_MS
                    writer.put_off_turn(turn.allowance, now + wait_ms)

    def _reclaim(self) -> None:
        journal, now = self._journal, self._runtime.scheduler.monotonic()
        with journal.lock:
            own = journal.leases.process and journal.leases.show_presence()
        with journal.read() as reader:
            permits = reader.permits_in_use()
        running, here = set(self.calls.copy().values()), host_label(journal.keys, journal.host)
        absent = (
            p for p in {row.process for row in permits} if p and not journal.leases.is_present(p)
        )
        self._absent_since = {process: self._absent_since.get(process, now) for process in absent}

        def is_over(row: PermitRow) -> bool:
            if row.process == own:
                return row.holder not in running
            since = self._absent_since.get(row.process or "")
            return since is not None and (row.host == here or now - since >= ABSENCE_SECONDS)

        if over := {
            (row.stream, row.holder, row.sequence): None for row in permits if is_over(row)
        }:
            streams = self._loaded({stream_id: None for stream_id, _, _ in over})
            self._commit(
                [
                    Proposal(stream, [cmd.ReturnPermits(task_id, taken_at)], journal.is_shared)
                    for stream_id, task_id, taken_at in over
                    if (stream := streams.get(stream_id)) and not self._runs_on(stream, task_id)
                ]
            )

    def _runs_on(self, stream: Stream, task_id: str) -> bool:
        """A command can outlive its engine."""
        if (task := stream.state.tasks.get(task_id)) is None or task.is_step:
            return False
        attempt = traces_of(self._runtime, stream).reopen(task_id, wait_seconds=0)
        if attempt:
            attempt.close()
        return attempt is None

    def _loaded(self, stream_ids: Iterable[str]) -> dict[str, Stream]:
        streams = {}
        with self._journal.read() as reader:
            for stream_id in stream_ids:
                stream = self._streams.get(stream_id) or self._journal.unloaded(stream_id)
                try:
                    stream.catch_up(reader)
                    streams[stream_id] = stream
                except LogDamaged as damage:
                    if stream_id not in self._damaged:
                        notices.warn(f"a limit is held up: {damage}", run_id=stream_id)
                    self._damaged.add(stream_id)
        return streams

    def _commit(self, proposals: list[Proposal]) -> None:
        """Apart from the owners' work, which would be loaded anew if one of these lost a race."""
        if proposals:
            self._runtime.scheduler.commit(proposals)
        for proposal in proposals:
            if proposal.records:
                self._runtime.watcher.announce(proposal.stream.id)
