"""Turning commands into committed events. Whatever is ready together shares one commit.

There is no writer thread. Callers queue their proposals, and one of them commits for all: see
`gathering`. A lone caller pays no hop, and a crowd pays one sync.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from msgspec import Struct, field

from melra.core.commands import Command
from melra.core.events import Event, Record
from melra.core.state import State
from melra.core.step import step
from melra.engine.boundaries import Boundary, Observer, commit_crossing
from melra.engine.gathering import Gathering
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
    is_last: bool = False  # its thread has no more to commit, so nobody should wait for it
    is_answered: bool = False
    records: list[Record] = field(default_factory=list)
    state: State | None = None  # that its records were applied to
    error: Exception | None = None
    last_row: EventRow | None = None  # even if its commit failed, since that may have landed


class Committer:
    def __init__(
        self, journal: Journal, observer: Observer | None = None, mask: Masking | None = None
    ) -> None:
        self._journal = journal
        self._observer = observer
        self._mask = mask
        self._queue = Gathering(journal.lock, self._commit)

    def append(self, stream: Stream, *commands: Command) -> list[Record]:
        """Commits and syncs a command that anyone may give."""
        return self.commit(Proposal(stream, commands, synced=True))

    def commit(self, proposal: Proposal) -> list[Record]:
        self.commit_together([proposal])
        if proposal.error:
            raise proposal.error
        return proposal.records

    def commit_together(self, proposals: Sequence[Proposal]) -> None:
        """Leaves each proposal with its records or its error."""
        if proposals:
            self._queue.join(proposals, will_return=not proposals[0].is_last)
        for proposal in proposals:
            if not proposal.is_answered:
                # Ctrl-C has cut short the thread that took it. Nobody may act on it.
                proposal.records, proposal.error = [], _cut_short()

    def _commit(self, groups: list[Sequence[Proposal]]) -> None:
        batch = [proposal for group in groups for proposal in group]
        synced = any(each.synced for each in batch)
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
                proposal.records = []
                proposal.error = error if isinstance(error, Exception) else _cut_short()
            if not isinstance(error, Exception):
                raise
        for proposal in batch:
            proposal.is_answered = True
            if synced:
                proposal.stream.synced_sequence = proposal.stream.state.sequence
        self._cross(Boundary.AFTER_COMMIT, batch)

    def _write(self, batch: list[Proposal], synced: bool, *, may_presume: bool) -> None:
        with self._journal.write(synced=synced) as writer:
            appender = Appender(writer, may_presume=may_presume)
            for proposal in batch:
                _apply(appender, proposal, self._journal.now, self._mask)
                if proposal.synced and proposal.epoch is None and proposal.records:
                    writer.announce(proposal.stream.id)
            appender.flush()
            self._cross(Boundary.BEFORE_COMMIT, batch)

    def _start_over(self, batch: list[Proposal]) -> None:
        """Loading takes time, so it is done while other writers can still go on."""
        for proposal in batch:
            proposal.records, proposal.error, proposal.last_row = [], None, None
        with self._journal.read() as reader:
            for stream in {each.stream for each in batch}:
                stream.reload(reader)

    def _cross(self, boundary: Boundary, batch: list[Proposal]) -> None:
        if self._observer:
            for proposal in (each for each in batch if each.records):
                self._observer(commit_crossing(boundary, proposal.stream.state, proposal.records))


def _cut_short() -> StoreError:
    return StoreError("store_unavailable", "a shared commit was interrupted; resume")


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
    if stream.state.epoch != epoch:
        raise OwnedElsewhere(
            "workflow_lease_held",
            f"another process has taken over {stream.id}; leave it to that one",
        )
