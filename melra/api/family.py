"""Driving a run together with its children, for a caller who waits until all are at rest."""

from collections.abc import Sequence

from msgspec.structs import replace

from melra.api.driving import drive_alone
from melra.api.supervisor import (
    LACKS_CODE,
    LOOK_AGAIN_SECONDS,
    Supervised,
    Supervisor,
    log_new_trouble,
)
from melra.core.commands import Command
from melra.core.due import LONG_WAIT_MS, next_timer, next_wake
from melra.core.launching import Holdup, holdup
from melra.core.machines.run import ENDED, WAITING, RunStatus
from melra.core.state import State
from melra.core.talking import awaited_children
from melra.engine.driver import BodyBug, has_work
from melra.engine.jobs import Job, Signal, Wait
from melra.engine.options import Options
from melra.engine.runtime import Runtime
from melra.errors import OwnedElsewhere
from melra.log.store import StreamRow
from melra.log.stream import Stream
from melra.pipeline.replay import SHORT_WAIT_MS
from melra.pipeline.runner import Runner


def drive(
    runtime: Runtime, stream: Stream, options: Options, first: Sequence[Command]
) -> Job[Exception | None]:
    """Gives the exception that failed the run, if that happened just now."""
    family, error = _Family(runtime, stream, options), None
    try:
        yield from family.drive(first)
    except GeneratorExit:
        raise
    except BaseException as raised:
        error = raised
        if not isinstance(error, Exception):  # Ctrl-C in a step is meant for the children too.
            options.interruption.drain()
    yield from family.close()
    if error:
        raise error
    runtime.journal.sync(stream)  # A grant or a child's end may have come since it was let go.
    return family.runner.failure


class _Family:
    def __init__(self, runtime: Runtime, head: Stream, options: Options) -> None:
        self.runner = Runner()
        self._runtime, self._head, self._options = runtime, head, options
        self._supervisor: Supervisor | None = None
        self._signal, self._is_closing = Signal(), False
        self._adopted: set[str] = set()
        self._detached: set[str] = set()  # of those

    def drive(self, first: Sequence[Command]) -> Job[None]:
        runtime, head = self._runtime, self._head
        options = replace(self._options, adopt=self._adopt)
        yield from drive_alone(runtime, head, options, first, self.runner)
        self._adopt_those_left(head.state)
        for name in awaited_children(head.state) if head.state.run else ():
            self._adopt(name, False)
        while self._supervisor and (yield from self._until_head_is_due(self._supervisor)):
            try:
                yield from drive_alone(runtime, head, options, (), self.runner)
            except OwnedElsewhere:  # A worker was the quicker.
                yield Wait(None, LOOK_AGAIN_SECONDS)
            if head.state.is_cancelled:
                self._adopt_those_left(head.state)

    def close(self) -> Job[None]:
        yield from self.runner.close()
        self._is_closing = True
        if self._supervisor:
            for member in [*self._supervisor.runs.values()]:
                member.signal.set()
            yield from self._supervisor.join()
            self._runtime.journal.sync()
        with self._runtime.journal.lock:
            self._runtime.journal.shared.withdraw(self._head)

    def _adopt_those_left(self, state: State) -> None:
        """A cancel ends a child that was only waiting, whose own children may have more to do."""
        for name, child in [*state.run.children.items()] if state.run else ():
            if child.is_detached or name not in state.the_run().own_children:
                continue
            if not child.standing.has_ended:
                self._adopt(name, False)
            elif state.is_cancelled and child.standing.status is RunStatus.CANCELLED:
                self._adopt_those_left(self._runtime.journal.stream(name).state)

    def _adopt(self, child_id: str, is_detached: bool) -> None:
        if is_detached and self._options.adopt:
            self._options.adopt(child_id, True)  # Its engine outlasts this call.
            return
        self._adopted.add(child_id)
        (self._detached.add if is_detached else self._detached.discard)(child_id)
        with self._runtime.journal.lock:  # The threads of a map may come here at once.
            if self._supervisor is None:
                interruption, report = self._options.interruption, self._report
                self._supervisor = Supervisor(self._runtime, interruption, self._is_wanted, report)
        options = replace(
            self._options, longest_wait_ms=SHORT_WAIT_MS, thread=None, adopt=self._adopt
        )
        if member := self._supervisor.adopt(child_id, options):
            member.waiters[self._signal.set] = None

    def _is_wanted(self, member: Supervised, row: StreamRow) -> bool:
        return not self._is_closing and row.status not in ENDED

    def _report(self, member: Supervised, stream: Stream) -> None:
        """A failure is its parent's to deal with, and a bug is for the caller, at the end."""
        if member.id in self._detached or (member.error and not isinstance(member.error, BodyBug)):
            log_new_trouble(member, stream.state)

    def _until_head_is_due(self, supervisor: Supervisor) -> Job[bool]:
        """False once nothing more can happen without a person, a message or a long wait."""
        runtime, head, signal = self._runtime, self._head, self._signal
        interruption = self._options.interruption
        with (
            interruption.listeners.including(signal.set),
            runtime.watcher.watching(head.id, signal.set),
            runtime.watcher.closely(),
        ):
            while not interruption.requested:
                runtime.journal.catch_up(head)
                state, now = head.state, runtime.journal.now()
                run, wake_at = state.the_run(), next_timer(state)
                if not (run.halt or run.has_ended or holdup(state)) and (
                    has_work(state, self._options, now) or (wake_at and wake_at <= now)
                ):
                    return True
                seconds = (wake_at - now) / 1000 if wake_at and wake_at > now else None
                if state.owner:  # A worker has taken it, and its death would be no news.
                    seconds = LOOK_AGAIN_SECONDS
                    if not runtime.journal.leases.is_alive(state.owner, head.id):
                        return True
                elif not (
                    any(self._is_busy(each, state) for each in [*supervisor.runs.values()])
                    or self._goes_on_by_itself(state, state, seconds)
                ):
                    self._raise_what_holds_it_up(supervisor, state)
                    return False
                yield Wait(signal, seconds)
        return False

    def _is_busy(self, member: Supervised, head: State) -> bool:
        if not member.is_at_rest or member.signal.is_set or member.asked_by or member.is_elsewhere:
            return True
        if member.error:
            # One that was spawned by name is for a worker that has its code.
            lacks_code = getattr(member.error, "code", None) in LACKS_CODE
            return lacks_code and member.id in awaited_children(head)
        if member.id in self._detached or member.stream is None:
            return False
        state, seconds = member.stream.state, member.looks_again_in
        return self._goes_on_by_itself(state, head, seconds)

    def _goes_on_by_itself(self, state: State, head: State, seconds: float | None) -> bool:
        """For one that nobody is driving, and whose next timer is in so many `seconds`."""
        if (run := state.run) is None or run.halt or run.has_ended:
            return False
        # A worker may have spawned them, and one that is waited for is no longer left to itself.
        awaited = awaited_children(state)
        self._detached -= awaited.keys()
        if unknown := [name for name in awaited if name not in self._adopted]:
            for name in unknown:
                self._adopt(name, False)
            return True
        options = self._options
        if not options.sleeps(needs_a_person=head.the_run().status in WAITING):
            return False
        if state.in_line or holdup(state) is Holdup.LIMIT:
            return options.longest_wait_ms >= LONG_WAIT_MS
        has_a_timer = run.status not in WAITING and (next_wake(state) or holdup(state))
        return bool(has_a_timer) and (seconds or 0) * 1000 <= options.longest_wait_ms

    def _raise_what_holds_it_up(self, supervisor: Supervisor, head: State) -> None:
        """As a bug in the run's own code would be. Any other is logged."""
        stuck = [m for m in supervisor.runs.values() if m.error and m.id not in self._detached]
        raised = None if head.the_run().has_ended else next(iter(stuck), None)
        for member in stuck:
            if member is not raised and member.stream:
                log_new_trouble(member, member.stream.state)
        if raised and raised.error:
            raise raised.error
