"""Turning commands into committed events, in one transaction for all that come together."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain

from msgspec import Struct, field

from melra.core.commands import Command
from melra.core.compounds import in_parts
from melra.core.events import Event, Record
from melra.core.state import State
from melra.core.step import step
from melra.engine.boundaries import Boundary, Observer, commit_crossing
from melra.errors import LogDamaged, MelraError, OwnedElsewhere, StoreError
from melra.log import codec
from melra.log.appender import Appender
from melra.log.journal import Journal
from melra.log.owners import Lease
from melra.log.store import Overtaken, Reader, Writer
from melra.log.stream import Stream

OpenReader = Callable[[], Reader]
Masking = Callable[[Stream, list[Event]], list[Event]]
# After the first, its streams are held, so only a deadlock or a race to create one is left.
_ATTEMPTS = 4


class Proposal(Struct, eq=False):
    """Commands that are applied to one stream, all of them or none.

    Given as a function, they are made inside the transaction, from facts that must not change
    before the commit. It may be called more than once. With none, it asks only for the sync.
    """

    stream: Stream
    commands: Sequence[Command] | Callable[[OpenReader], Iterable[Command]]
    synced: bool
    epoch: int | None = None  # an owner's; None for what anyone may append
    lease: Lease | None = None  # and its lease, which ends if the database may have lost anything
    is_quiet: bool = False  # as an owner's work is: nobody need be woken for it
    is_a_guess: bool = False  # if it is overtaken, it gets no records, and its stream is not loaded
    counts_permits: bool = False  # so nobody else may change them until it has been committed
    records: list[Record] = field(default_factory=list)
    state: State | None = None  # that its records were applied to
    error: BaseException | None = None
    tried: list[Record] | None = None  # even if its commit failed, since that may have landed

    @property
    def is_news(self) -> bool:
        """Whether others may be waiting for what it has appended."""
        return self.synced and not self.is_quiet and bool(self.records)


class Committer:
    def __init__(
        self, journal: Journal, observer: Observer | None = None, mask: Masking | None = None
    ) -> None:
        self._journal = journal
        self._observer = observer
        self._mask = mask
        self._behind: dict[Stream, None] = {}
        self.announce: Callable[[str], None] | None = None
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
        by_stream: dict[Stream, list[Proposal]] = {}
        synced = counts = False
        for proposal in batch:
            by_stream.setdefault(proposal.stream, []).append(proposal)
            synced |= proposal.synced
            counts |= proposal.counts_permits
        with self._journal.lock:
            pending = by_stream
            try:
                for attempt in range(1, _ATTEMPTS + 1):
                    try:
                        self._write(pending, synced, holds=attempt > 1, counts=counts)
                        break
                    except Overtaken as overtaken:
                        if attempt == _ATTEMPTS:
                            raise
                        pending = _without_guesses(_among(pending, overtaken.streams))
                        if pending:
                            self._start_over(pending)
            except BaseException as error:
                # The commit may or may not be on disk. Nobody acts on it, and every state reloads.
                for stream, proposals in pending.items():
                    stream.forget()
                    for proposal in proposals:
                        proposal.records, proposal.error = [], error
            for stream in by_stream:
                if stream.is_behind and stream not in self._behind:
                    self._note_behind(stream)
                if stream.has_moved_permits and self.on_permits:
                    stream.has_moved_permits = False
                    self.on_permits()
            if synced:
                self._note_sync(by_stream)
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

    def _write(
        self, batch: dict[Stream, list[Proposal]], synced: bool, *, holds: bool, counts: bool
    ) -> None:
        journal = self._journal
        with journal.write(synced=synced, alone=False) as writer:
            if holds:
                writer.hold({stream.id for stream in batch})
            if counts:
                writer.hold_limits()  # before the time is read, from which a rate is reckoned
            appender = Appender(writer, writer.session() if journal.is_shared else None)
            now = journal.now()
            for stream, proposals in batch.items():
                mask = self._mask and partial(self._mask, stream)
                if stream.kept:
                    _resend_lost_outcomes(appender, stream, now, mask)
                for proposal in proposals:
                    if proposal.commands:
                        _apply(appender, proposal, now, mask)
                    elif journal.is_shared:  # A sync must not vouch for what a crash has lost.
                        with suppress(LogDamaged):
                            appender.turn_to(stream)
                    if proposal.epoch is None and proposal.is_news:
                        writer.announce()
            appender.flush()
            if self._observer:
                _cross(self._observer, Boundary.BEFORE_COMMIT, chain(*batch.values()))

    def _start_over(self, batch: dict[Stream, list[Proposal]]) -> None:
        """Loading takes time, so it is done while other writers can still go on."""
        with self._journal.read() as reader:
            for stream, proposals in batch.items():
                stream.reload(reader)
                for proposal in proposals:
                    proposal.records, proposal.error, proposal.tried = [], None, None

    def _note_sync(self, batch: dict[Stream, list[Proposal]]) -> None:
        for stream, proposals in batch.items():
            stream.synced_sequence = stream.state.sequence
            if stream.kept:
                stream.kept[:] = [each for each in stream.kept if each.state is not stream.state]
            for each in proposals:
                if each.epoch is None and each.is_news and self.announce:
                    self.announce(stream.id)

    def _note_behind(self, stream: Stream) -> None:
        self._behind[stream] = None
        if len(self._behind) == 1 and self.on_behind:
            self.on_behind()


def _is_current(stream: Stream, writer: Writer) -> bool:
    """If anybody else has appended, they have written its derived rows."""
    return stream.session is writer.session() and (
        writer.presumes(stream.id, stream.head_hash)
        or not writer.events(stream.id, stream.state.sequence, 1)
    )


def _among(
    batch: dict[Stream, list[Proposal]], stream_ids: Collection[str] | None
) -> dict[Stream, list[Proposal]]:
    return {s: its for s, its in batch.items() if stream_ids is None or s.id in stream_ids}


def _without_guesses(batch: dict[Stream, list[Proposal]]) -> dict[Stream, list[Proposal]]:
    for stream, (first, *_) in batch.items():
        if first.is_a_guess:
            stream.forget()
            first.records, first.error, first.tried = [], None, None
    return {stream: its for stream, its in batch.items() if not its[0].is_a_guess}


def _cross(observer: Observer, boundary: Boundary, batch: Iterable[Proposal]) -> None:
    for proposal in (each for each in batch if each.records):
        observer(commit_crossing(boundary, proposal.stream.state, [*in_parts(proposal.records)]))


def _apply(
    appender: Appender,
    proposal: Proposal,
    now: int,
    mask: Callable[[list[Event]], list[Event]] | None,
) -> None:
    """One proposal's fault must not cost the others their commit, and with it their outcomes."""
    stream = proposal.stream
    try:
        appender.turn_to(stream)
        if stream.damage:
            raise stream.damage
    except LogDamaged as damage:
        if appender.is_torn:
            raise
        proposal.error = damage
        return
    loaded = stream.state.sequence
    try:
        if proposal.epoch is not None:
            refuse_unless_owner(stream, proposal.epoch, proposal.lease)
        if callable(commands := proposal.commands):
            commands = list(commands(appender.reader))
        records = step(stream.state, commands, now, mask)
        appender.add(records)
        proposal.records, proposal.tried, proposal.state = records, records, stream.state
    except Exception as error:
        is_the_stores = isinstance(error, StoreError) and not isinstance(error, LogDamaged)
        if is_the_stores or appender.is_torn:
            raise
        proposal.error = error
        if stream.state.sequence != loaded:
            appender.rewind()


def _resend_lost_outcomes(
    appender: Appender, stream: Stream, now: int, mask: Callable[[list[Event]], list[Event]] | None
) -> None:
    """A state that has been loaded anew may lack them. A second report would be a conflict."""
    with suppress(LogDamaged):
        appender.turn_to(stream)
    for kept in [each for each in stream.kept if each.state is not stream.state]:
        found = partial(codec.record_at, stream.keys, appender.reader(), stream.id)
        if not any(found(each.sequence) == each for each in in_parts(kept.tried)):
            _apply(appender, again := Proposal(stream, [kept.command], False), now, mask)
            kept.tried += again.records[:1]
        kept.state = stream.state


def refuse_unless_owner(stream: Stream, epoch: int, lease: Lease | None = None) -> None:
    state = stream.state
    # A run that has ended needs no letting go, but one that has been retried since is nobody's.
    is_let_go = epoch and state.owner is None and not (state.run and state.run.has_ended)
    if state.epoch != epoch or is_let_go or (lease and state.owner not in (None, lease.name)):
        raise OwnedElsewhere(
            "workflow_lease_held",
            f"another process has taken over {stream.id}; leave it to that one",
        )
    if lease and not lease.lock.is_held:
        raise lease_lost(stream.id)


def lease_lost(stream_id: str) -> OwnedElsewhere:
    # Another host could take the run over at any moment, and find a new task in doubt.
    return OwnedElsewhere(
        "workflow_lease_lost",
        f"the connection that held the lock on {stream_id} was lost, so nothing more was "
        "started. Resume it, or leave it to a worker",
    )
