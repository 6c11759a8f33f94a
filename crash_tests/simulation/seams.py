"""Where the product reaches for the system, and what it gets instead while a history is played."""

import gc
from contextlib import contextmanager
from types import SimpleNamespace

from greenlet import getcurrent

from crash_tests.simulation.commands import is_meant
from crash_tests.simulation.invariants import Broken, unmeant
from crash_tests.simulation.threads import Queue
from crash_tests.tally import Breach
from melra import clock, notices
from melra.api import forking, revival, supervisor, worker
from melra.effects import attempt
from melra.effects.python import callee, context
from melra.engine import blocking, interruption, owner, resolver, schedules, threads
from melra.errors import is_shortage
from melra.pipeline import runner

_THREADING = SimpleNamespace(
    current_thread=getcurrent,
    get_ident=lambda: id(getcurrent()),
    main_thread=lambda: None,  # which polls for signals, and here they wake it
)
# A worker declares every limit that has been imported, which earlier histories add to.
_NOTHING_DECLARED = SimpleNamespace(all=list)
_set_back = supervisor.Supervisor._set_back
_CODE = b"code"  # Its real digest depends on what has been imported.


@contextmanager
def simulated(host):
    def unexpected(message, exc_info=None, **fields):
        host.report(Broken(Breach.BROKEN_RULE, f"{message}: {exc_info!r}"))

    def set_back(self, run, stream, error):
        """A supervisor outlives any error, and so would hide one that nobody meant."""
        if not (is_meant(error) or is_shortage(error) or host.moving.is_dead):
            host.report(unmeant(error))
        return _set_back(self, run, stream, error)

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
        (forking, "uuid4", lambda: next(host.task_ids)),
        (revival, "code_digest", lambda: _CODE),
        (runner, "code_digest", lambda: _CODE),
        (supervisor, "log_trouble", lambda its, said, _: host.note("notice", f"{its.id} {said}")),
        (supervisor.Supervisor, "_set_back", set_back),
        (schedules, "loaded", dict),
        (worker, "STEPS", _NOTHING_DECLARED),
        (worker, "WORKFLOWS", _NOTHING_DECLARED),
        (notices, "warn", lambda message, **fields: host.note("notice", message)),
        (notices, "error", unexpected),
    ]
    originals = [(module, name, getattr(module, name)) for module, name, _ in stand_ins]
    # The product holds some streams weakly, so the time of a collection would shape the history.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        for each in stand_ins:
            setattr(*each)
        yield
    finally:
        if was_collecting:
            gc.enable()
        for each in originals:
            setattr(*each)
