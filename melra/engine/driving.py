"""Owning a stream for as long as there is work in it."""

from collections.abc import Callable

from melra.core.due import Wake, due
from melra.core.machines.run import COMPLETE
from melra.core.state import State
from melra.core.values import Fault
from melra.engine import provenance
from melra.engine.modes import options_for
from melra.engine.options import Options
from melra.engine.owner import Owner, owning
from melra.engine.runtime import Runtime
from melra.errors import OwnedElsewhere
from melra.log.stream import Stream

Driving = Callable[[Owner, Options], None]


class BodyBug(Exception):
    """The run has been suspended because of `error`. It is for whoever called to raise that."""

    def __init__(self, error: Exception, fault: Fault) -> None:
        super().__init__(str(fault))
        self.error = error
        self.fault = fault


def drive(runtime: Runtime, stream: Stream, options: Options, work: Driving | None = None) -> None:
    """Drives the stream until it ends or waits. By default the scheduler does the work."""
    options = options_for(runtime, stream, options)
    provenance.refuse_other_code(runtime, stream.state)
    if work is None:
        from melra.engine.scheduler import schedule

        work = schedule

    first = True
    while first or _became_due(runtime, stream, options):
        try:
            with owning(runtime, stream, options) as owner:
                work(owner, options)
        except OwnedElsewhere:
            if first:
                raise
            return
        first = False


def has_work(state: State, options: Options, now: int) -> bool:
    """Whether driving it now would do anything, timers aside."""
    if (run := state.run) and run.follows_body and not run.halt:
        return run.body_due and options.wave is None
    pending = due(state, now)
    return any(options.covers(work.node_id) and not isinstance(work, Wake) for work in pending)


def _became_due(runtime: Runtime, stream: Stream, options: Options) -> bool:
    """Whoever appended just before we let go was told that we would act on it."""
    if (run := stream.state.run) and run.status in COMPLETE:
        return False
    with runtime.journal.read() as reader:
        seen = stream.state.sequence
        stream.catch_up(reader)
        moved = stream.state.sequence != seen
        may_go_on = moved and not options.interruption.requested
        return may_go_on and has_work(stream.state, options, runtime.journal.now())
