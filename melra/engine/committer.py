"""Turning commands into committed events, in one transaction for all that come together."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from msgspec import Struct, field

from melra.core.commands import Command
from melra.core.events import Event, Record
from melra.core.state import State
from melra.core.step import step
from melra.engine.boundaries import Boundary, Observer, commit_crossing
from melra.errors import LogDamaged, OwnedElsewhere, StoreError
from melra.log.appender import Appender
from melra.log.journal import Journal
from melra.log.store import EventRow, Overtaken, Reader
from melra.log.stream import Stream

OpenReader = Callable[[], Reader]
Masking = Callable[[Stream, list[Event]], list[Event]]


class Proposal(Struct, eq=False):
    """Commands that are applied to one stream, all of them or none.

    Given as a function, they are made inside the transaction, from facts that must not change
    before the commit. It may be called more than once.
    """

    stream: Stream
    commands: Sequence[Command] | Callable[[OpenReader], Iterable[Command]]
    synced: bool
    epoch: int | None = None  # an owner's; None for what anyone may append
    records: list[Record] = field(default_factory=list)
    state: State | None = None  # that its records were applied to
    error: BaseException | None = None
    last_row: EventRow | None = None  # even if its commit failed, since that may have landed

    @property
    def is_news(self) -> bool:
        """Whether others may be waiting for it. An owner's own work is not."""
        return self.synced and self.epoch is None and bool(self.records)


class Committer:
    def __init__(
        self, journal: Journal, observer: Observer | None = None, mask: Masking | None = None
    ) -> None:
        self._journal = journal
        self._observer = observer
        self._mask = mask
        self.announce: Callable[[str], None] | None = None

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
        synced = True in [each.synced for each in batch]
        with self._journal.lock:
            try:
                try:
                    self._write(batch, synced, may_presume=True)
                except Overtaken:
                    self._start_over(batch)
                    self._write(batch, synced, may_presume=False)
            except BaseException as error:
                # The commit may or may not be on disk. Nobody acts on it, and every state reloads.
                for proposal in batch:
                    proposal.stream.forget()
                    proposal.records, proposal.error = [], error
            for proposal in batch if synced else ():
                proposal.stream.synced_sequence = proposal.stream.state.sequence
                if self.announce and proposal.epoch is None and proposal.is_news:
                    self.announce(proposal.stream.id)
            if self._observer:
                self._cross(self._observer, Boundary.AFTER_COMMIT, batch)

    def _write(self, batch: Sequence[Proposal], synced: bool, *, may_presume: bool) -> None:
        with self._journal.write(synced=synced) as writer:
            appender = Appender(writer, may_presume=may_presume)
            for proposal in batch:
                if proposal.commands:  # With none, it asks only for the sync.
                    _apply(appender, proposal, self._journal.now, self._mask)
                if proposal.epoch is None and proposal.is_news:
                    writer.announce()
            appender.flush()
            if self._observer:
                self._cross(self._observer, Boundary.BEFORE_COMMIT, batch)

    def _start_over(self, batch: Sequence[Proposal]) -> None:
        """Loading takes time, so it is done while other writers can still go on."""
        for proposal in batch:
            proposal.records, proposal.error, proposal.last_row = [], None, None
        with self._journal.read() as reader:
            for stream in {each.stream for each in batch}:
                stream.reload(reader)

    @staticmethod
    def _cross(observer: Observer, boundary: Boundary, batch: Sequence[Proposal]) -> None:
        for proposal in (each for each in batch if each.records):
            observer(commit_crossing(boundary, proposal.stream.state, proposal.records))


def _apply(
    appender: Appender, proposal: Proposal, now: Callable[[], int], mask: Masking | None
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
            refuse_unless_owner(stream, proposal.epoch)
        if callable(commands := proposal.commands):
            commands = list(commands(appender.reader))
        records = step(stream.state, commands, now(), partial(mask, stream) if mask else None)
        rows = appender.add(records)
        proposal.records, proposal.state = records, stream.state
        proposal.last_row = rows[-1] if rows else None
    except Exception as error:
        is_the_stores = isinstance(error, StoreError) and not isinstance(error, LogDamaged)
        if is_the_stores or appender.is_torn:
            raise
        proposal.error = error
        if stream.state.sequence != loaded:
            appender.rewind()


def refuse_unless_owner(stream: Stream, epoch: int) -> None:
    state = stream.state
    # A run that has ended needs no letting go, but one that has been retried since is nobody's.
    is_let_go = epoch and state.owner is None and not (state.run and state.run.has_ended)
    if state.epoch != epoch or is_let_go:
        raise OwnedElsewhere(
            "workflow_lease_held",
            f"another process has taken over {stream.id}; leave it to that one",
        )
