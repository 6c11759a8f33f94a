"""Where a run stands in a trace. Its ids follow from its state, so all processes agree on them."""

from hashlib import blake2b

from melra.core.state import State
from melra.core.task import Task
from melra.core.values import Trace


def trace_of(state: State) -> Trace:
    """Its caller's, or else one that begins with it."""
    origin = state.the_origin()
    # Not the UUID itself, whose fixed bits would defeat a sampler that goes by a ratio.
    return origin.trace or Trace(_derive(origin.trace_id, 16))


def within_run(state: State) -> Trace:
    """For its steps and its children. Each `retry` gives the run a new span."""
    trace, run = trace_of(state), state.the_run()
    span_id = _derive(f"{state.the_origin().trace_id} {run.retried_at}", 8)
    return Trace(trace.id, span_id, trace.flags, trace.vendors)


def span_id_of(task: Task) -> bytes:
    """Of its latest attempt."""
    return _derive(f"{task.id} {task.attempts}", 8)


def _derive(seed: str, size_bytes: int) -> bytes:
    return blake2b(seed.encode(), digest_size=size_bytes).digest()
