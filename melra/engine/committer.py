"""Turning commands into committed events, in one transaction for all that come together."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain

from msgspec import Struct

from melra.core.commands import Command
from melra.core.compounds import in_parts
from melra.core.events import Record
from melra.engine.boundaries import Boundary, Observer, commit_crossing
from melra.engine.monitors import Monitors
from melra.engine.proposals import Batch, Masking, Proposal, apply
from melra.engine.reach import Reach, needs_holding
from melra.errors import LogDamaged, MelraError, StoreError
from melra.log.appender import Appender
from melra.log.journal import Journal
from melra.log.store import Overtaken, Writer
from melra.log.stream import Stream

# After the first, its streams are held, so only a deadlock or a race to create one is left.
_FURTHER_ATTEMPTS = 3
_NO_ROOM = ("store_full", "store_unavailable")


class _Commit(Struct):
    pending: Batch = {}  # what has yet to be stored
    synced: bool = False
    counts_permits: bool = False
    others: Batch = {}  # the streams that it has reached from those
    taken: dict[Stream, int] = {}  # how much it has of what each had unsent


class Committer:
    def __init__(
        self,
        journal: Journal,
        observer: Observer | None = None,
        mask: Masking | None = None,
        monitors: Monitors | None = None,
    ) -> None:
        self._journal = journal
        self._observer = observer
        self._mask = mask
        self._monitors = monitors or Monitors()
        self._behind: dict[Stream, None] = {}
        self.announce: Callable[[str, int], None] | None = None
        self.on_behind: Callable[[], None] | None = None  # to have `write_derived_rows` called soon
        self.on_permits: Callable[[], None] | None = None  # somebody's turn may have come

    def append(self, stream: Stream, *commands: Command) -> list[Record]:
        """Commits and syncs a command that anyone may give."""
        return self.commit(Proposal(stream, commands, synced=True))

    def commit(self, proposal: Proposal) -> list[Record]:
        self.commit_together([proposal])
        if proposal.error:
            raise proposal.error
        return proposal.records

    def commit_together(self, batch: Sequence[Proposal]) -> None:
        """Leaves each proposal with its records or its error."""
        commit = _Commit()
        for proposal in batch:
            commit.pending.setdefault(proposal.stream, []).append(proposal)
            commit.synced |= proposal.synced
            commit.counts_permits |= proposal.counts_permits
        with self._journal.lock:
            by_stream = commit.pending
            try:
                try:
                    self._write(commit, holds=False)
                except Overtaken as overtaken:
                    self._write_again(commit, overtaken)
            except BaseException as error:
                _give_up(commit, error)
            if commit.others or commit.taken:
                self._note_reach(commit)
                batch = [*batch, *chain(*commit.others.values())]
                by_stream = commit.others | by_stream
            is_monitored = bool(self._monitors.all)
            for stream in by_stream:
                # A run may end in a process that has driven nothing, and so has yet to look.
                is_monitored |= bool((run := stream.state.run) and run.ended_at)
                if stream.is_behind and stream not in self._behind:
                    self._note_behind(stream)
                if stream.has_moved_permits and self.on_permits:
                    stream.has_moved_permits = False
                    self.on_permits()
            if commit.synced:
                self._note_sync(by_stream)
            if is_monitored:
                self._monitors.hear(batch)
            if self._observer:
                _cross(self._observer, Boundary.AFTER_COMMIT, batch)

    def write_derived_rows(self) -> None:
        """Those that commits have left for later. If it fails, a later commit writes them."""
        with self._journal.lock, suppress(MelraError):
            streams, self._behind = [each for each in self._behind if each.is_behind], {}
            if not streams:
                return
            with self._journal.write(synced=False, alone=False) as writer:
                streams = [each for each in streams if _is_current(each, writer)]
                for stream in streams:
                    stream.project(writer)
            for stream in streams:
                stream.note_projected()

    def _write_again(self, commit: _Commit, overtaken: Overtaken) -> None:
        for _ in range(_FURTHER_ATTEMPTS):
            commit.pending = _without_guesses(_among(commit.pending, overtaken.streams))
            if commit.pending:
                self._start_over(commit.others | commit.pending, overtaken.moved)
            try:
                return self._write(commit, holds=True)
            except Overtaken as again:
                overtaken = again
        raise overtaken

    def _write(self, commit: _Commit, *, holds: bool) -> None:
        journal = self._journal
        with journal.write(synced=commit.synced, alone=False) as writer:
            if holds or journal.is_shared or commit.counts_permits:
                _hold(journal, writer, commit, all_streams=holds)
            appender = Appender(writer, writer.session() if journal.is_shared else None)
            now = journal.now()
            reach = Reach(journal, appender, now, self._mask, commit.others, commit.taken)
            for stream, proposals in commit.pending.items():
                mask = self._mask and partial(self._mask, stream)
                if stream.kept or stream.unsent:
                    reach.apply_leftovers(stream)
                for proposal in proposals:
                    if proposal.consults:
                        reach.consult(proposal)
                    if proposal.commands:
                        apply(appender, proposal, now, mask)
                        if (run := stream.state.run) and run.is_tied:
                            reach.pass_on(proposal)
                    elif journal.is_shared:  # A sync must not vouch for what a crash has lost.
                        with suppress(LogDamaged):
                            appender.turn_to(stream)
                    if proposal.epoch is None and proposal.is_news:
                        writer.announce()
            if reach.waiting:
                reach.finish()
            appender.flush()
            if self._observer:
                proposals = [*chain(*commit.pending.values(), *commit.others.values())]
                _cross(self._observer, Boundary.BEFORE_COMMIT, proposals)

    def _start_over(self, batch: Batch, moved: Collection[str]) -> None:
        """Loading takes time, so it is done while other writers can still go on."""
        with self._journal.read() as reader:
            for stream, proposals in batch.items():
                stream.reload(reader)
                if stream.id in moved:
                    stream.note_contention()
                for proposal in proposals:
                    proposal.records, proposal.error, proposal.tried = [], None, None

    def _note_reach(self, commit: _Commit) -> None:
        for stream, count in commit.taken.items():
            del stream.unsent[:count]
        for stream, proposals in commit.others.items():
            if self.announce and any(each.records for each in proposals):
                self.announce(stream.id, stream.state.sequence)

    def _note_sync(self, batch: Batch) -> None:
        for stream, proposals in batch.items():
            stream.synced_sequence = stream.state.sequence
            if stream.kept:
                stream.kept[:] = [each for each in stream.kept if each.state is not stream.state]
            for each in proposals:
                if each.epoch is None and each.is_news and self.announce:
                    self.announce(stream.id, stream.state.sequence)

    def _note_behind(self, stream: Stream) -> None:
        self._behind[stream] = None
        if len(self._behind) == 1 and self.on_behind:
            self.on_behind()


def _hold(journal: Journal, writer: Writer, commit: _Commit, *, all_streams: bool) -> None:
    """Before the time is read, from which a rate is reckoned."""
    if all_streams:
        writer.hold({stream.id for stream in (*commit.pending, *commit.others)})
        commit.others.clear()
    elif journal.is_shared:
        # In one statement, and so in one order, or two runs that send to each other would deadlock.
        consulted = (each.consults for each in chain(*commit.pending.values()) if each.consults)
        wanted = {stream.id for stream in commit.pending if stream.contention}
        wanted.update(filter(partial(needs_holding, journal), consulted))
        if wanted:
            writer.hold(wanted)
    if commit.counts_permits:
        writer.hold_limits()


def _give_up(commit: _Commit, error: BaseException) -> None:
    """It may or may not be on disk. Nobody acts on it, and every state reloads."""
    for stream, proposals in (commit.others | commit.pending).items():
        stream.forget()
        for proposal in proposals:
            proposal.records, proposal.error = [], error
    if isinstance(error, StoreError) and error.code in _NO_ROOM:
        for stream, count in commit.taken.items():
            stream.unsent.shed_lines(count)
    commit.others, commit.taken = {}, {}


def _is_current(stream: Stream, writer: Writer) -> bool:
    """If anybody else has appended, they have written its derived rows."""
    return stream.session is writer.session() and (
        writer.presumes(stream.id, stream.head_hash)
        or not writer.events(stream.id, stream.state.sequence, 1)
    )


def _among(batch: Batch, stream_ids: Collection[str] | None) -> Batch:
    return {s: its for s, its in batch.items() if stream_ids is None or s.id in stream_ids}


def _without_guesses(batch: Batch) -> Batch:
    for stream, (first, *_) in batch.items():
        if first.is_a_guess:
            stream.forget()
            first.records, first.error, first.tried = [], None, None
    return {stream: its for stream, its in batch.items() if not its[0].is_a_guess}


def _cross(observer: Observer, boundary: Boundary, batch: Iterable[Proposal]) -> None:
    for proposal in (each for each in batch if each.records):
        observer(commit_crossing(boundary, proposal.stream.state, [*in_parts(proposal.records)]))
