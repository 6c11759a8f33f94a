"""Where the product reaches for the system, and what it gets instead while a history is played."""

from contextlib import contextmanager
from types import SimpleNamespace

from greenlet import getcurrent

from crash_tests.simulation.invariants import Broken
from crash_tests.simulation.threads import Queue
from crash_tests.tally import Breach
from melra import clock, notices
from melra.api import worker
from melra.effects import attempt
from melra.effects.python import callee, context
from melra.engine import blocking, interruption, owner, resolver, schedules, threads

_THREADING = SimpleNamespace(
    current_thread=getcurrent,
    get_ident=lambda: id(getcurrent()),
    main_thread=lambda: None,  # which polls for signals, and here they wake it
)
# A worker declares every limit that has been imported, which earlier histories add to.
_NOTHING_DECLARED = SimpleNamespace(all=list)


@contextmanager
def simulated(host):
    def unexpected(message, exc_info=None, **fields):
        host.report(Broken(Breach.BROKEN_RULE, f"{message}: {exc_info!r}"))

    stand_ins = [
        (clock, "now", host.clock.now),
        (attempt, "time", host.clock),
        (interruption, "time", host.clock),
        (threads, "start_thread", lambda function: host.moving.start_thread(function)),
        (threads, "Thread", Queue),
        (threads, "SimpleQueue", Queue),
        (threads, "threading", _THREADING),
        (blocking, "SimpleQueue", Queue),
        (blocking, "threading", _THREADING),
        (callee, "is_stray_cancellation", lambda error: False),  # It would ask for asyncio's task.
        (context, "contexts_within", lambda step: []),  # No step here starts a thread.
        (owner, "traces_of", lambda runtime, stream: runtime.traces),
        (owner, "derive_id", lambda *parts: next(host.task_ids)),
        (resolver, "uuid4", lambda: next(host.task_ids)),
        (schedules, "loaded", dict),
        (worker, "STEPS", _NOTHING_DECLARED),
        (worker, "WORKFLOWS", _NOTHING_DECLARED),
        (notices, "warn", lambda message, **fields: host.note("notice", message)),
        (notices, "error", unexpected),
    ]
    originals = [(module, name, getattr(module, name)) for module, name, _ in stand_ins]
    try:
        for each in stand_ins:
            setattr(*each)
        yield
    finally:
        for each in originals:
            setattr(*each)
