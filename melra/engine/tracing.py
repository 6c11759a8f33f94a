"""Runs and attempts as OpenTelemetry spans. They hold only what lists show.

A run outlives its processes, so its span is made whole by the one that commits its end. Until then
its steps name it by an id that `melra.core.spans` derives.
"""

from contextvars import ContextVar
from functools import partial
from weakref import WeakValueDictionary

from opentelemetry import context, trace
from opentelemetry.sdk.trace import Tracer
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace import Span, SpanContext, StatusCode, TraceFlags, TraceState

from melra.core import spans
from melra.core.machines.run import RunStatus
from melra.core.state import State
from melra.core.task import Task
from melra.core.values import Fault, Trace
from melra.engine.monitors import Ending, Monitor, name_of
from melra.engine.outlet import call_of
from melra.shown import Json, present
from melra.version import __version__

_NS_IN_A_MS = 1_000_000
_NEXT_IDS: ContextVar[tuple[bytes, bytes]] = ContextVar("melra span")


class _GivenIds(IdGenerator):
    def generate_trace_id(self) -> int:
        return int.from_bytes(_NEXT_IDS.get()[0])

    def generate_span_id(self) -> int:
        return int.from_bytes(_NEXT_IDS.get()[1])


class Tracing(Monitor):
    def __init__(self, tracer: Tracer) -> None:
        self._tracer, tracer.id_generator = tracer, _GivenIds()
        self._open = WeakValueDictionary[str, Span]()  # by task

    @classmethod
    def if_wanted(cls) -> "Tracing | None":
        """Only the SDK's own tracer lets a span's id be chosen."""
        tracer = trace.get_tracer("melra", __version__)
        return cls(tracer) if isinstance(tracer, Tracer) else None

    def attempt_began(self, state: State, task: Task) -> Ending:
        span = self._open[task.id] = self._span_of(state, task, None)
        return partial(_end, span)

    def attempt_was_lost(self, state: State, task: Task, fault: Fault) -> None:
        """Under the id that it had, which the spans within it may name as their parent."""
        _end(self._span_of(state, task, task.started_at), fault)

    def run_ended(self, state: State) -> None:
        run = state.the_run()
        facts = _facts_of(state) | {"melra.run.status": run.status.value}
        began_at, span_id = run.retried_at or state.created_at, spans.within_run(state).span_id
        span = self._start(run.created.name, spans.trace_of(state), span_id, facts, began_at)
        _end(span, run.error if run.status is RunStatus.FAILED else None)

    def enter(self, state: State, task_id: str | None) -> None:
        if span := task_id and self._open.get(task_id):
            context.attach(trace.set_span_in_context(span))
        elif state.run:
            context.attach(self._context_in(spans.within_run(state), context.get_current()))

    def _span_of(self, state: State, task: Task, began_at: int | None) -> Span:
        node_id, attempt = call_of(state, task.id)
        facts = _facts_of(state) | {
            "melra.task.id": task.id,
            "melra.node.id": node_id,
            "melra.attempt": attempt,
            "melra.effect": task.assessment.classification.effect.value,
        }
        parent = spans.within_run(state) if state.run else spans.trace_of(state)
        return self._start(name_of(state, task), parent, spans.span_id_of(task), facts, began_at)

    def _start(
        self, name: str, parent: Trace, span_id: bytes, facts: Json, began_at: int | None
    ) -> Span:
        _NEXT_IDS.set((parent.id, span_id))
        start_time = began_at and began_at * _NS_IN_A_MS
        within = self._context_in(parent, context.Context())
        return self._tracer.start_span(
            name, within, attributes=present(**facts), start_time=start_time
        )

    def _context_in(self, parent: Trace, rest: context.Context) -> context.Context:
        if not parent.span_id:
            return rest
        trace_id, flags = int.from_bytes(parent.id), parent.flags
        if flags is None:  # The trace begins with a run, whose span will be sampled just so.
            found = self._tracer.sampler.should_sample(context.Context(), trace_id, "")
            flags = (
                TraceFlags.SAMPLED
                if found.decision is Decision.RECORD_AND_SAMPLE
                else TraceFlags.DEFAULT
            )
        vendors = TraceState.from_header([parent.vendors]) if parent.vendors else None
        place = SpanContext(
            trace_id, int.from_bytes(parent.span_id), True, TraceFlags(flags), vendors
        )
        return trace.set_span_in_context(trace.NonRecordingSpan(place), rest)


def _facts_of(state: State) -> Json:
    return {"melra.run.id": state.id, "melra.workflow": state.run.created.name} if state.run else {}


def _end(span: Span, fault: Fault | None) -> None:
    if fault:
        span.set_attribute("error.type", fault.code)
        span.set_status(StatusCode.ERROR, fault.message)
    span.end()
