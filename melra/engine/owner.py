"""Owning a stream: the right to drive it, which one process has at a time."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import count
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from melra import notices
from melra.core.commands import Claim, Command, Expire, Release
from melra.core.decide.recovery import owned_elsewhere
from melra.core.machines.task import UNSETTLED
from melra.core.state import State
from melra.core.values import STEP_CAPABILITY, Fault, derive_id
from melra.effects.attempt import CANCELLED, INTERRUPTED, Tenant, Traces
from melra.effects.python.context import ATTEMPT
from melra.engine.boundaries import Boundary, Crossing
from melra.engine.interruption import STOP_GRACE_SECONDS
from melra.engine.jobs import Call, Commit, Job, Signal, Wait
from melra.engine.listeners import Listeners
from melra.engine.options import Options
from melra.engine.outlet import OUTLET, Outlet
from melra.engine.proposals import Proposal, lease_lost
from melra.engine.runtime import Runtime
from melra.engine.scheduler import Then
from melra.errors import MelraError, StoreError, is_shortage
from melra.log.journal import Journal
from melra.log.owners import Lease
from melra.log.store import UNREACHABLE
from melra.log.stream import Stream
from melra.policy.model import Policy

if TYPE_CHECKING:
    from melra.engine.needs import Widening

T = TypeVar("T")
# A killed owner's lock comes free within a moment, and PostgreSQL's within a longer one.
_PATIENCE_SECONDS = (0.005, 0.015, 0.03, 0.05)
_COMMIT_AGAIN_SECONDS = 0.25
_STEPS = {STEP_CAPABILITY}  # which leave nothing with an adapter


class Owner:
    def __init__(
        self, runtime: Runtime, state: State, stream: Stream, lease: Lease, options: Options
    ) -> None:
        self.runtime, self.stream, self.lease = runtime, stream, lease
        self.options = replace(options, context=options.context.copy())
        stream.unsent.epoch = state.epoch
        self.outlet = Outlet(runtime, stream)
        self.options.context.run(OUTLET.set, self.outlet)
        self.options.context.run(ATTEMPT.set, None)  # A step may have begun this run.
        self.epoch, self.origin, self.workspace = state.epoch, state.the_origin(), state.workspace
        self.tenant = Tenant(stream.id if state.run else None, self.origin.client)
        self.locked = _LockedState(runtime.journal, stream)
        self.news = 0  # how often others may have appended
        self.error: BaseException | None = None  # after one, nothing new starts
        self.is_done = False  # it is about to let go
        # Derived, since asking the system for randomness would give the GIL away in mid-step.
        self.task_ids = map(partial(derive_id, os.urandom(16).hex()), map(str, count()))
        self.listeners = Listeners()  # for news in the stream, and for a request to stop
        self.listening = self.listeners.signal
        self._jobs, self._job_ended = 0, Signal()
        self._widening = widening_of(runtime, state)

    @cached_property
    def traces(self) -> Traces:
        return traces_of(self.runtime, self.stream)

    def widen(self, policy: Policy) -> Policy:
        """The policy as it stands for this run."""
        return self._widening.of(policy) if self._widening else policy

    def commit(self, *commands: Command, synced: bool = False) -> Commit:
        """Unsynced, it survives a kill, and power loss with the next intent or on letting go."""
        return Commit((Proposal(self.stream, commands, synced, self.epoch, self.lease),))

    def commit_kept_outcomes(self) -> Job[None]:
        """However long the database is away, until a little while after a request to stop."""
        gives_up_at, has_warned = math.inf, False
        while self.stream.kept:
            try:
                yield Commit((Proposal(self.stream, (), synced=True),))
                return
            except StoreError as error:
                now = self.runtime.scheduler.monotonic()
                if not may_pass(error) or now >= gives_up_at:
                    raise
                if not has_warned:
                    waiting = f"waiting for the database, to record an outcome in {self.stream.id}"
                    notices.warn(f"{waiting} ({error.code})", run_id=self.stream.id)
            if self.options.interruption.requested:
                gives_up_at = min(gives_up_at, now + STOP_GRACE_SECONDS)
            has_warned = True
            yield Wait(None, _COMMIT_AGAIN_SECONDS)

    def cross(self, boundary: Boundary, node_id: str | None) -> None:
        if observer := self.runtime.observer:
            observer(Crossing(boundary, self.stream.id, node_id))

    def held(self, job: Job[T]) -> Job[T]:
        """The job, for which letting go then waits. Every job that makes a call must be one."""
        self._jobs += 1
        try:
            return (yield from job)
        finally:
            self._jobs -= 1
            self._job_ended.set()

    def spawn(self, job: Job[Any], then: Then) -> None:
        """It is held from now on, and not only once it has begun."""
        self._jobs += 1

        def ended(value: Any, error: BaseException | None) -> None:
            self._jobs -= 1
            self._job_ended.set()
            then(value, error)

        self.runtime.scheduler.spawn(job, ended)

    def rest(self, signal: Signal, until: int) -> Job[None]:
        """With nothing running. No later intent may come soon enough to sync what has been done."""
        if self.stream.synced_sequence != self.stream.state.sequence:
            yield self.commit(synced=True)
        yield Wait(signal, (until - self.runtime.journal.now()) / 1000)

    def await_news(self, signal: Signal, until: int) -> Job[None]:
        """From another run, and for so short a time that the sync can wait."""
        self.runtime.watcher.expect_news()
        yield Wait(signal, (until - self.runtime.journal.now()) / 1000)

    def reason_to_stop(self, node_id: str | None, *, is_change: bool = False) -> Fault | None:
        """For a call at that node. It does no I/O, since adapters keep asking."""
        state, interruption = self.stream.state, self.options.interruption
        node = state.nodes.get(node_id) if node_id else None
        if state.is_cancelled and not (node and node.is_compensation):
            return CANCELLED
        stops = interruption.grace_is_over if is_change else interruption.requested
        return INTERRUPTED if stops else None

    def hear_news(self, sequence: float = math.inf) -> None:
        """The watcher sees this owner's own rows too, and those need not be read."""
        if sequence > self.stream.state.sequence:
            # Trouble with the store is no reason to put a running change in doubt.
            with suppress(MelraError):
                self.runtime.journal.catch_up(self.stream)
        self.news += 1
        self.listeners.notify()

    def join(self) -> Job[None]:
        while self._jobs:
            yield Wait(self._job_ended)


class _LockedState:
    """Gives the stream's state, safe to read. After a failed commit it is loaded again."""

    __slots__ = ("_journal", "_stream")

    def __init__(self, journal: Journal, stream: Stream) -> None:
        self._journal, self._stream = journal, stream

    def __enter__(self) -> State:
        self._journal.lock.acquire()
        if self._stream.state.sequence == 0:
            try:
                self._journal.catch_up(self._stream)
            except BaseException:
                self._journal.lock.release()
                raise
        return self._stream.state

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self._journal.lock.release()


def owning(
    runtime: Runtime,
    stream: Stream,
    options: Options,
    work: Callable[[Owner], Job[None]],
    first: Sequence[Command] = (),
    *,
    drives: bool = True,
) -> Job[None]:
    """Claims the stream, does the work, and lets go once none of its calls is running.

    Claiming turns whatever the last owner left running into doubt, or into a read to repeat.
    `first` is recorded in any case, and in the claim's commit, so that no worker comes between.
    """
    leases = runtime.journal.leases
    before = [Proposal(stream, first, synced=True)] if first else []
    try:
        epoch, lease = yield from _once_free(runtime.journal, stream)
    except MelraError:
        if before:
            yield Commit(tuple(before))
        raise
    stepwise = not drives or options.wave is not None
    claim = Claim(stepwise, runtime.journal.host, not drives, lease.name, epoch)

    def unless_moot(reader: object) -> list[Command]:
        has_ended = stream.state.run and stream.state.run.has_ended
        return [] if (before and before[0].error) or (has_ended and drives) else [claim]

    with runtime.journal.lock:
        runtime.monitors.look_for_tracing()
    claiming, is_released = Proposal(stream, unless_moot, synced=False), False
    try:
        if (yield Commit((*before, claiming))):
            assert claiming.state
            with runtime.journal.lock:
                runtime.journal.shared.offer(stream)
            owner = Owner(runtime, claiming.state, stream, lease, options)
            if runtime.monitors.all:
                runtime.monitors.enter(owner.options.context, claiming.state)
            yield from _work_and_wait(owner, work)
            is_released = yield from _let_go(owner)
            if owner.error:
                raise owner.error
    finally:
        # A commit that failed may be on disk after all.
        is_stuck = bool(claiming.tried) and not is_released
        leases.give_back(lease, stream.id, retire=is_stuck)
        runtime.watcher.announce(stream.id)
        if is_stuck:
            runtime.scheduler.spawn(_release_later(runtime, stream.id, lease))


def _once_free(journal: Journal, stream: Stream) -> Job[tuple[int, Lease]]:
    """Gives the epoch whose owner has let go or is gone, and our lease. Raises if none is soon."""
    is_alive = partial(journal.leases.is_alive, stream_id=stream.id)
    for seconds in (0, *_PATIENCE_SECONDS):
        if seconds:
            yield Wait(None, seconds)
        if stream.state.owner or seconds or not stream.state.sequence:
            journal.catch_up(stream)
        state = stream.state
        is_owned = journal.leases.has(stream.id) or (state.owner and is_alive(state.owner))
        if not is_owned and not any(is_alive(each, only_here=True) for each in state.ousted):
            return state.epoch, journal.leases.take(stream.id)
    raise owned_elsewhere(stream.state)


def _work_and_wait(owner: Owner, work: Callable[[Owner], Job[None]]) -> Job[None]:
    with (
        owner.options.interruption.listeners.including(owner.listeners.notify),
        owner.runtime.watcher.watching(owner.stream.id, owner.hear_news),
    ):
        state, work_ended = owner.stream.state, None
        if state.in_line:
            yield from owner.runtime.granter.look_at(owner.stream)
        if state.run and state.run.deadline:
            work_ended = Signal()
            owner.runtime.scheduler.spawn(_expire(owner, state.run.deadline, work_ended))
        try:
            yield from work(owner)
        except GeneratorExit:
            raise
        except BaseException as error:
            owner.error = owner.error or error
        if work_ended:
            owner.is_done = True
            work_ended.set()
        yield from owner.join()


def _expire(owner: Owner, deadline: int, work_ended: Signal) -> Job[None]:
    """If this fails, the next dispatch or the next claim does the same."""
    while not owner.is_done and (left_ms := deadline - owner.runtime.journal.now()) > 0:
        yield Wait(work_ended, left_ms / 1000)
    with suppress(MelraError):
        if not owner.is_done and (yield owner.commit(Expire())):
            owner.hear_news(0)


def _let_go(owner: Owner) -> Job[bool]:
    """Says whether the log now shows that it has. An error is left with the owner."""
    runtime, stream = owner.runtime, owner.stream
    try:
        with owner.locked as state:
            is_ours, is_over = state.epoch == owner.epoch, state.run and state.run.has_ended
            if is_ours and (owner.epoch > 1 or "traces" in vars(owner)):
                owner.traces.sweep(keep=_unsettled(state))
            if is_ours and stream.wants_snapshot():
                with runtime.journal.write(synced=False, alone=False) as writer:
                    writer.hold([stream.id])
                    # A run that has ended may have been pruned already.
                    if (row := writer.last_event(stream.id)) and row.hash == stream.head_hash:
                        stream.save_snapshot(writer)
                stream.synced_sequence = 0
        if is_over and _may_have_used_an_adapter(state):
            yield Call(partial(runtime.release, owner.tenant))
        if not is_over or stream.synced_sequence != state.sequence:
            releasing = () if is_over else (Release(owner.lease.name),)
            head_hash = stream.head_hash
            yield Commit((Proposal(stream, releasing, synced=True),))
            if stream.state.tombstone:  # Its caller is still to be given the result.
                stream.state, stream.head_hash = state, head_hash
            if stream.state.sequence < state.sequence:
                raise lease_lost(stream.id)
    except Exception as error:
        owner.error = owner.error or error
        with suppress(StoreError):
            yield from owner.commit_kept_outcomes()
        return False
    return is_ours


def _may_have_used_an_adapter(state: State) -> bool:
    used = {task.assessment.classification.capability for task in state.tasks.values()}
    return bool(used - _STEPS or state.the_run().history)


def _unsettled(state: State) -> Iterable[str]:
    return [task.id for task in state.tasks.values() if task.status in UNSETTLED]


def _release_later(runtime: Runtime, stream_id: str, lease: Lease) -> Job[None]:
    """While other runs keep the lease alive, this one would look owned to other processes."""
    while lease.streams:
        with suppress(StoreError):
            stream = runtime.journal.stream(stream_id)
            yield Commit((Proposal(stream, [Release(lease.name)], synced=True),))
            return
        yield Wait(None, _COMMIT_AGAIN_SECONDS)


def may_pass(error: StoreError) -> bool:
    return error.code in (UNREACHABLE, "store_busy") or is_shortage(error)


def widening_of(runtime: Runtime, state: State) -> Widening | None:
    if not (state.run and state.run.created.needs):
        return None
    from melra.engine.needs import Widening  # Few runs have any.

    return Widening(runtime.policies, state)


def traces_of(runtime: Runtime, stream: Stream) -> Traces:
    return Traces(runtime.settings.home, runtime.journal.keys.label("traces", stream.id).hex())
