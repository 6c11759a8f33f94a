"""Moving the lines: granting permits to those who are next, and taking back those of the dead.

Any process may do this for any run, with no code. It only proposes: each grant is counted again in
its own commit. Every worker has a granter, and so has any process once it has met a limit.
"""

import threading
from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from melra import notices
from melra.core import commands as cmd
from melra.core.limits import LimitTerms
from melra.engine.jobs import Commit, Job, Signal, Wait
from melra.engine.owner import traces_of
from melra.engine.proposals import OpenReader, Proposal
from melra.engine.reclaiming import Reclaimer
from melra.errors import LogDamaged, MelraError
from melra.log.limits import stream_of_limit, terms_in_force, turn_of
from melra.log.lines import PermitRow, TurnRow
from melra.log.projections import limit_label
from melra.log.store import Reader
from melra.log.stream import Stream

if TYPE_CHECKING:
    from melra.engine.runtime import Runtime

# From another host, a death looks just like a lost connection. A process that lives shows itself
# again within this time, unless it is still cut off.
ABSENCE_SECONDS = 15.0
_RECLAIM_SECONDS = 0.5
_MOST_AT_ONCE = 64
_NEW_FOR_MS = 300
# Of the time, for a backlog of turns. More runs are no use to a worker that has enough.
_BACKLOGS_SHARE, _SHARE_BESIDE_A_QUEUE = 0.5, 0.05
# A task's grant is first left to the process that asked, which has its run in memory.
_LEFT_TO_THE_ASKER_MS = 250
_AFTER_A_RACE_MS, _AFTER_DAMAGE_MS = 25, 5000


class Granter:
    def __init__(self, runtime: "Runtime") -> None:
        self._runtime, self._journal = runtime, runtime.journal
        self._monotonic = runtime.scheduler.monotonic
        self.reclaimer = Reclaimer(runtime.journal, self._monotonic)
        self.has_runs_queued: Callable[[], bool] = bool  # for this process's worker
        self._streams: WeakValueDictionary[str, Stream] = WeakValueDictionary()
        self._declared: dict[str, LimitTerms] = {}  # the latest for each limit's stream
        self._declarations: dict[str, int] = {}  # how far those had come when last looked at
        self._damaged: set[str] = set()
        self._signal, self._started = Signal(), threading.Lock()
        self._is_called = self._is_closed = False
        self._backlog_began = self._backlog_took = 0.0
        runtime.committer.on_permits = self._call

    def declare(self, limits: Iterable[LimitTerms]) -> Job[None]:
        """It must come before any ticket that names them."""
        for terms in limits:
            stream_id = stream_of_limit(limit_label(self._journal.keys, terms.name))
            known = self._declared.get(stream_id)
            if (latest := known.with_also(terms) if known else terms) != known:
                yield Commit((self._declaring(stream_id, latest),))
                self._declared[stream_id] = latest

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
        self.reclaimer.close()
        self._signal.set()

    def _call(self) -> None:
        self._is_called = True
        self._signal.set()

    def _serve(self) -> Job[None]:
        monotonic, seen, has_told = self._monotonic, None, False
        grants_at = reclaims_at = 0.0
        with self._runtime.watcher.watching(None, self._signal.set):
            while not self._is_closed:
                try:
                    if reclaims_at <= monotonic():
                        reclaims_at = monotonic() + _RECLAIM_SECONDS
                        self._reclaim()
                        self._declare_again()
                    news = self._journal.news()
                    if self._is_called or news != seen or grants_at <= monotonic():
                        self._is_called, seen = False, news
                        grants_at = self._grant()
                except Exception as error:
                    # Of the store's troubles, whoever drives a run is told.
                    if not (isinstance(error, MelraError) or has_told):
                        notices.error("the limits could not be looked at", exc_info=error)
                        has_told = True
                    self.reclaimer.forget_absences()
                    grants_at = reclaims_at = monotonic() + _RECLAIM_SECONDS
                yield Wait(self._signal, max(0, min(grants_at, reclaims_at) - monotonic()))

    def _declaring(self, stream_id: str, terms: LimitTerms) -> Proposal:
        return Proposal(self._journal.stream(stream_id), [cmd.DeclareLimit(terms)], synced=True)

    def _declare_again(self) -> None:
        """One that agreed was not recorded, so an earlier process may have replaced it since."""
        if declared := self._declared.copy():
            with self._journal.read() as reader:
                found = reader.last_rows(declared)
            moved = (each for each in found if found[each] != self._declarations.get(each, 1))
            self._commit([self._declaring(each, declared[each]) for each in moved])
            self._declarations = found

    def _grant(self) -> float:
        """Gives when to look again, if nothing is appended meanwhile.

        Turns that have just come are taken at once. Older ones, as after 100,000 keys have been
        enqueued, get a share of the time, and so hold up neither those nor the runs themselves.
        """
        began, now = self._monotonic(), self._journal.now()
        is_resting = began < self._backlog_at()
        with self._journal.read() as reader:
            first = reader.next_turns(1 if is_resting else _MOST_AT_ONCE)
            turns = [turn for turn in first if turn.at <= now]
            is_backlog = len(turns) == _MOST_AT_ONCE
            if is_backlog or is_resting:
                latest = reader.latest_turns(now - _NEW_FOR_MS, now, _MOST_AT_ONCE)
                turns = [*dict.fromkeys(latest + turns if is_backlog else latest)]
            waiters, left = self._to_move_up(reader, turns, now)
        moved = self._move_up(waiters)
        if looked_at := [turn for turn in turns if turn not in left]:
            self._put_off(looked_at, moved)
        if is_backlog:
            self._backlog_began, self._backlog_took = began, self._monotonic() - began
        times = [turn.at + _LEFT_TO_THE_ASKER_MS for turn in left]
        times += (now if looked_at else turn.at for turn in first if looked_at or turn.at > now)
        at = began + (min(times, default=now + _AFTER_DAMAGE_MS) - now) / 1000
        return min(at, self._backlog_at()) if is_backlog or is_resting else at

    def _backlog_at(self) -> float:
        share = _SHARE_BESIDE_A_QUEUE if self.has_runs_queued() else _BACKLOGS_SHARE
        return self._backlog_began + self._backlog_took / share

    def _to_move_up(
        self, reader: Reader, turns: list[TurnRow], now: int
    ) -> tuple[list[PermitRow], list[TurnRow]]:
        """And the turns that are left, for now, to another process or to the next look."""
        chosen: list[PermitRow] = []
        left = []
        for turn in turns:
            waiters = self._next_in_line(reader, turn, now)[0]
            is_new = now - turn.at < _LEFT_TO_THE_ASKER_MS
            ours = [each for each in waiters if not (is_new and self._is_anothers(each))]
            # Each turn has its share, or a few with much room would make one commit very long.
            chosen += ours[: max(1, _MOST_AT_ONCE // len(turns))]
            if len(ours) < len(waiters):
                left.append(turn)
        return chosen, left

    def _next_in_line(
        self, reader: Reader, turn: TurnRow, now: int
    ) -> tuple[list[PermitRow], int | None]:
        """Those that there is room for. If there are none, when there may be."""
        if not (waiters := reader.waiters(turn.allowance, 1)):
            return [], None
        try:
            terms = terms_in_force(self._journal.keys, reader, turn.limit_id)
        except LogDamaged:
            return [], now + _AFTER_DAMAGE_MS
        taken, first_end = reader.permits_taken(turn.allowance, now)
        if (room := terms.size(is_rate=bool(turn.is_rate)) - taken) <= 1:
            return (waiters, None) if room == 1 else ([], first_end)
        return reader.waiters(turn.allowance, min(room, _MOST_AT_ONCE)), None

    def _is_anothers(self, waiter: PermitRow) -> bool:
        leases, process = self._journal.leases, waiter.process
        return process is not None and process != leases.process and leases.is_present(process)

    def _move_up(self, waiters: list[PermitRow]) -> set[int]:
        """Gives the allowances in which somebody was moved."""
        streams = self._loaded({waiter.stream: None for waiter in waiters})
        found = [waiter for waiter in waiters if waiter.stream in streams]
        proposals = [self._moving_up(streams[each.stream], each.holder) for each in found]
        self._commit(proposals)
        return {each.allowance for each, made in zip(found, proposals, strict=True) if made.records}

    def _moving_up(self, stream: Stream, holder: str) -> Proposal:
        journal = self._journal

        def commands(reader: OpenReader) -> list[cmd.Command]:
            if (ticket := stream.state.tickets.get(holder)) is None or ticket.is_granted:
                return []
            return [
                cmd.LineUp(holder, turn_of(journal, reader(), stream.state, holder, ticket.demands))
            ]

        # Only what is synced is news on PostgreSQL. SQLite loses a grant only with all after it.
        return Proposal(stream, commands, journal.is_shared, counts_permits=True)

    def _put_off(self, turns: list[TurnRow], moved: set[int]) -> None:
        """They are looked at again with the limits held, so that no call for a turn is lost."""
        with self._journal.write(synced=False, alone=False) as writer:
            writer.hold_limits()
            now = self._journal.now()
            for turn in turns:
                waiters, first_end = self._next_in_line(writer, turn, now)
                if not waiters:
                    writer.put_off_turn(turn.allowance, first_end)
                elif turn.allowance not in moved:
                    is_damaged = all(waiter.stream in self._damaged for waiter in waiters)
                    wait_ms = _AFTER_DAMAGE_MS if is_damaged else _AFTER_A_RACE_MS
                    writer.put_off_turn(turn.allowance, now + wait_ms)

    def _reclaim(self) -> None:
        rows = self.reclaimer.abandoned(ABSENCE_SECONDS)
        streams = self._loaded({row.stream: None for row in rows})
        is_synced = self._journal.is_shared
        self._commit(
            [
                Proposal(stream, [cmd.ReturnPermits(row.holder, row.sequence)], is_synced)
                for row in rows
                if (stream := streams.get(row.stream)) and not self._runs_on(stream, row.holder)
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

    def _loaded(self, stream_ids: Collection[str]) -> dict[str, Stream]:
        if not stream_ids:
            return {}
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
