"""What is proposed for one stream, and applying that within a transaction."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from msgspec import Struct, field

from melra.core.commands import Command
from melra.core.compounds import in_parts
from melra.core.events import Event, Record
from melra.core.state import State
from melra.core.step import step
from melra.errors import LogDamaged, OwnedElsewhere, StoreError
from melra.log import codec
from melra.log.appender import Appender
from melra.log.owners import Lease
from melra.log.store import Reader
from melra.log.stream import Stream

OpenReader = Callable[[], Reader]
Masking = Callable[[Stream, list[Event]], list[Event]]
Batch = dict[Stream, list["Proposal"]]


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
    consults: str | None = None  # another stream, from whose state its commands are made
    consulted: State | None = None
    records: list[Record] = field(default_factory=list)
    state: State | None = None  # that its records were applied to
    error: BaseException | None = None
    tried: list[Record] | None = None  # even if its commit failed, since that may have landed

    @property
    def is_news(self) -> bool:
        """Whether others may be waiting for what it has appended."""
        return self.synced and not self.is_quiet and bool(self.records)


def apply(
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


def resend_lost_outcomes(
    appender: Appender, stream: Stream, now: int, mask: Callable[[list[Event]], list[Event]] | None
) -> Iterator[Proposal]:
    """A state that has been loaded anew may lack them. A second report would be a conflict."""
    with suppress(LogDamaged):
        appender.turn_to(stream)
    for kept in [each for each in stream.kept if each.state is not stream.state]:
        found = partial(codec.record_at, stream.keys, appender.reader(), stream.id)
        if not any(found(each.sequence) == each for each in in_parts(kept.tried)):
            apply(appender, again := Proposal(stream, [kept.command], False), now, mask)
            kept.tried += again.records[:1]
            yield again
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
