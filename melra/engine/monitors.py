"""Telling spans and metrics what this process has committed.

They hear only of new events, so a replay tells them nothing. With none, a step costs no more.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextvars import Context
from itertools import product
from weakref import WeakKeyDictionary

from melra import notices
from melra.core import events as ev
from melra.core.compounds import CallCompleted, CallStarted
from melra.core.machines.run import ENDED
from melra.core.state import State
from melra.core.task import Task
from melra.core.values import Cause, Fault, Trace
from melra.engine.proposals import Proposal
from melra.evidence.redaction import scrub
from melra.log.stream import Stream

Ending = Callable[[Fault | None], None]
_ENDINGS = (CallCompleted, ev.TaskSettled, ev.TaskAttemptFailed, ev.TaskDoubted, ev.TaskQuestioned)
# Until somebody has imported these, there can be no span, and nothing to record one.
_API, _SDK = "opentelemetry.trace", "opentelemetry.sdk.trace"


class Monitor(ABC):
    """It is called with the journal locked, so it must not wait."""

    @abstractmethod
    def attempt_began(self, state: State, task: Task) -> Ending: ...

    def attempt_was_lost(self, state: State, task: Task, fault: Fault) -> None:
        """With the process that was making it."""

    def run_ended(self, state: State) -> None:
        pass

    def waited(self, limit: str, seconds: float) -> None:
        pass

    def enter(self, state: State, task_id: str | None) -> None:
        """In the context of a step's code, or with no task of a body's."""


class Monitors:
    def __init__(self) -> None:
        self.all: list[Monitor] = []
        self.set_up_tracing: Callable[[], None] | None = None  # once there is something to trace
        self._is_tracing = self._has_failed = False
        self._open: WeakKeyDictionary[Stream, dict[str, list[Ending]]] = WeakKeyDictionary()

    def look_for_tracing(self) -> None:
        """A program may set its provider at any time. Call it with the journal locked."""
        set_up, self.set_up_tracing = self.set_up_tracing, None
        if set_up:
            self._safely(set_up)
        if not self._is_tracing and _SDK in sys.modules:
            self._safely(self._start_tracing)

    def enter(self, context: Context, state: State, task_id: str | None = None) -> None:
        for monitor in self.all:
            self._safely(context.run, monitor.enter, state, task_id)

    def hear(self, committed: Iterable[Proposal]) -> None:
        self.look_for_tracing()
        for proposal in committed if self.all else ():
            if proposal.records:
                self._safely(self._hear, proposal.stream, proposal.records)

    def _start_tracing(self) -> None:
        from melra.engine.tracing import Tracing

        if tracing := Tracing.if_wanted():
            self._is_tracing = True
            self.all.append(tracing)

    def _hear(self, stream: Stream, records: list[ev.Record]) -> None:
        state, attempts = stream.state, self._open.setdefault(stream, {})
        is_a_claim = False
        for event in (record.event for record in records):
            if isinstance(event, CallStarted | ev.TaskStarted):
                task = state.tasks[event.task_id]
                attempts[task.id] = [each.attempt_began(state, task) for each in self.all]
            elif isinstance(event, _ENDINGS):
                fault = getattr(event, "error", None)
                if endings := attempts.pop(event.task_id, None):
                    for end in endings:
                        end(fault)
                elif is_a_claim and fault and fault.cause is Cause.INTERRUPTED:
                    self._tell_of_loss(state, event.task_id, fault)
            elif isinstance(event, ev.PermitsTaken):
                self._tell_of_waits(state, event)
            elif isinstance(event, ev.RunStatusChanged) and event.status in ENDED:
                for monitor in self.all:
                    monitor.run_ended(state)
            is_a_claim |= isinstance(event, ev.OwnerChanged)

    def _tell_of_loss(self, state: State, task_id: str, fault: Fault) -> None:
        for monitor in self.all:
            monitor.attempt_was_lost(state, state.tasks[task_id], fault)

    def _tell_of_waits(self, state: State, taken: ev.PermitsTaken) -> None:
        for permit in state.permits.get(taken.holder, ())[-1:]:
            for monitor, limit in product(self.all, {each.limit for each in taken.demands}):
                monitor.waited(limit, permit.waited_ms / 1000)

    def _safely(self, call: Callable[..., object], *args: object) -> None:
        """Nothing that only watches may come between an intent and its effect."""
        try:
            call(*args)
        except Exception as error:
            if not self._has_failed:
                notices.warn(f"spans or metrics are being lost: {scrub(repr(error))}")
            self._has_failed = True


def callers_trace() -> Trace | None:
    """The span that is current, for a run that is being planned to join."""
    if _API not in sys.modules:
        return None
    from opentelemetry.trace import get_current_span

    if not (span := get_current_span().get_span_context()).is_valid:
        return None
    ids = span.trace_id.to_bytes(16), span.span_id.to_bytes(8)
    return Trace(*ids, int(span.trace_flags), span.trace_state.to_header())


def name_of(state: State, task: Task) -> str:
    """Of a kind of step. There are few, and none holds a user's data."""
    operation = task.assessment.classification
    if task.is_step:
        return operation.target
    return (
        task.place.node if task.place and not state.the_run().is_program else operation.capability
    )
