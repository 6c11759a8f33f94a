"""Owning a stream: the right to drive it, which one process has at a time."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count
from shlex import quote
from typing import TYPE_CHECKING

from msgspec.structs import replace

from melra.core.commands import Claim, Command, Pin
from melra.core.decide.hosts import belongs_elsewhere
from melra.core.events import OwnerChanged, Record
from melra.core.machines.task import UNSETTLED
from melra.core.state import State
from melra.core.values import Fault, Origin, derive_id
from melra.effects.attempt import CANCELLED, INTERRUPTED, Attempt, Tenant, Traces
from melra.engine.boundaries import Boundary, Crossing
from melra.engine.committer import Proposal
from melra.engine.options import Interruption, Options
from melra.engine.provenance import workspace_is_gone
from melra.engine.runtime import Runtime
from melra.engine.testimony import testify
from melra.errors import OwnedElsewhere, StoreError
from melra.log.journal import Journal
from melra.log.store import Ownership
from melra.log.stream import Stream

if TYPE_CHECKING:
    from melra.engine.subject import Subject


@dataclass(frozen=True)
class Owner:
    runtime: Runtime
    stream: Stream
    epoch: int
    origin: Origin
    workspace: str
    tenant: Tenant
    traces: Traces
    lock: Ownership
    interruption: Interruption
    # A program binds its nodes to the very functions that its body called.
    bind: "Callable[[bytes, str | None], Subject | None] | None" = None

    def subject(self, request: bytes, node_id: str | None) -> "Subject":
        from melra.engine.subject import Subject

        if self.bind and (bound := self.bind(request, node_id)):
            return bound
        subject = Subject.of(self.runtime, request, self.workspace, self.origin.caller)
        witness = replace(
            subject.witness,
            budget_ms=subject.request.max_duration_ms,
            reason_to_stop=partial(self._reason_not_to_wait, node_id),
        )
        return replace(subject, witness=witness)

    def _reason_not_to_wait(self, node_id: str | None) -> Fault | None:
        with suppress(StoreError):
            self.runtime.journal.heed(self.stream)
            with self.state() as state:
                node = state.nodes.get(node_id) if node_id else None
                if state.is_cancelled and not (node and node.is_compensation):
                    return CANCELLED
        return INTERRUPTED if self.interruption.requested else None

    def state(self) -> "_LockedState":
        """The stream's state, safe to read. After a failed commit it is loaded again."""
        return self._locked_state

    @cached_property
    def _locked_state(self) -> "_LockedState":
        return _LockedState(self.runtime.journal, self.stream)

    def is_outdated(self, subject: "Subject") -> bool:
        """Whether another policy has been read since the subject was judged."""
        return subject.policy is not self.runtime.policies.last_read()

    def new_task_id(self) -> str:
        """Derived, since asking the system for randomness would give the GIL away in mid-step."""
        return next(self._task_ids)

    @cached_property
    def _task_ids(self) -> Iterator[str]:
        return map(partial(derive_id, os.urandom(16).hex()), map(str, count()))

    def cross(self, boundary: Boundary, node_id: str | None) -> None:
        if observer := self.runtime.observer:
            observer(Crossing(boundary, self.stream.id, node_id))

    def commit(self, *commands: Command, is_last: bool = False) -> list[Record]:
        """It survives a kill at once, and power loss with the next intent or on letting go.

        One that `is_last` is synced now, in a commit that others can share.
        """
        proposal = Proposal(
            self.stream, commands, synced=is_last, epoch=self.epoch, is_last=is_last
        )
        return self.runtime.committer.commit(proposal)

    def testify(self, *commands: Command) -> list[Record]:
        """Commits a change's outcome even if the stream has a new owner, who is in doubt of it."""
        return testify(self.runtime.committer, self.stream, commands, self.interruption)

    def reason_to_stop(self, attempt: Attempt) -> Fault | None:
        """For an attempt that no scheduler watches. It is stopped just as one would stop it."""
        # Trouble with the store is no reason to put a running change in doubt.
        with suppress(StoreError):
            self.runtime.journal.heed(self.stream)
            with self.state() as state:
                node = state.node_of(state.tasks[attempt.task_id])
                if state.is_cancelled and not (node and node.is_compensation):
                    return CANCELLED
        interruption = self.interruption
        stops = interruption.grace_is_over if attempt.is_change else interruption.requested
        return INTERRUPTED if stops else None

    def refuse_unless_free_to_start(self, subject: "Subject") -> None:
        if not self.lock.is_held:
            # Another host could take the run over at any moment, and find the new task in doubt.
            raise OwnedElsewhere(
                "workflow_lease_lost",
                f"the connection that held the lock on {self.stream.id} was lost, so nothing more "
                "was started. Resume it, or leave it to a worker",
            )
        if subject.is_local:
            with self.state() as state:
                is_away = state.host != self.runtime.journal.host
            if is_away:
                self.commit(Pin())
                raise belongs_elsewhere(self.stream.state)
            if not os.path.isdir(self.workspace):
                # The task would fail, and undo the run, over a folder that was only moved.
                raise workspace_is_gone(self.runtime, self.stream.state)


@dataclass(frozen=True, slots=True)
class _LockedState:
    journal: Journal
    stream: Stream

    def __enter__(self) -> State:
        self.journal.lock.acquire()
        if self.stream.state.sequence == 0:
            try:
                self.journal.catch_up(self.stream)
            except BaseException:
                self.journal.lock.release()
                raise
        return self.stream.state

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.journal.lock.release()


@contextmanager
def owning(runtime: Runtime, stream: Stream, options: Options | None = None) -> Iterator[Owner]:
    """Claiming turns whatever the last owner left running into doubt, or into a read to repeat.

    `options` are those of the drive, if it is to be driven.
    """
    journal = runtime.journal
    lock = journal.own(stream.id)
    if lock is None:
        raise _owned_elsewhere(stream)
    try:
        stepwise = options is None or options.wave is not None
        claim = Claim(stepwise, journal.host, anywhere=options is None)
        claimed = runtime.committer.commit(Proposal(stream, [claim], synced=False))[0].event
        assert isinstance(claimed, OwnerChanged)
        origin, workspace = stream.state.the_origin(), stream.state.workspace
        tenant = Tenant(stream.id if stream.state.run else None, origin.client)
        traces, interruption = traces_of(runtime, stream), (options or Options()).interruption
        owner = Owner(
            runtime, stream, claimed.epoch, origin, workspace, tenant, traces, lock, interruption
        )
        try:
            yield owner
        except BaseException:
            journal.tidy_after_interrupt()
            with suppress(StoreError):
                journal.sync()
            raise
        _let_go(owner)
    finally:
        lock.remove()


def traces_of(runtime: Runtime, stream: Stream) -> Traces:
    return Traces(runtime.settings.home, runtime.journal.keys.label("traces", stream.id).hex())


def _let_go(owner: Owner) -> None:
    journal, stream = owner.runtime.journal, owner.stream
    with journal.lock:
        if stream.wants_snapshot():
            with journal.write(synced=True) as writer:
                stream.save_snapshot(writer)
        journal.sync(stream)
        unsettled = {task.id for task in stream.state.tasks.values() if task.status in UNSETTLED}
        is_over = stream.state.run is not None and stream.state.run.has_ended
    owner.traces.sweep(keep=unsettled)
    if is_over:
        owner.runtime.release(owner.tenant)


def _owned_elsewhere(stream: Stream) -> OwnedElsewhere:
    if stream.state.run is None:
        message = f"another process is running task {stream.id}; see `melra inspect {stream.id}`"
        return OwnedElsewhere("task_still_in_flight", message)
    name = quote(stream.id)
    return OwnedElsewhere(
        "workflow_lease_held",
        f"another live process is driving run {stream.id}, and any approval or answer given is "
        f"recorded. Look with `melra workflow inspect {name}`, resume it later, or stop it with "
        f"`melra workflow cancel {name}`",
    )
