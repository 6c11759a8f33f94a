"""Taking a run through what holds it back: its delay, its code, and its limits."""

from melra import notices
from melra.core import commands as cmd
from melra.core.due import LONG_WAIT_MS
from melra.core.launching import Holdup, holdup, must_renew
from melra.core.limits import THE_RUN
from melra.engine.jobs import Commit, Job, Signal, Wait
from melra.engine.options import Options
from melra.engine.permits import refuse_to_wait_for_ever
from melra.engine.proposals import OpenReader, Proposal
from melra.engine.runtime import Runtime
from melra.errors import UsageError
from melra.log.limits import turn_of
from melra.log.stream import Stream

# A caller that waits for longer is told why, since the holder may be a run that nobody drives.
_SILENT_SECONDS = 10


def move_on(runtime: Runtime, stream: Stream, *, stepwise: bool = False) -> Job[None]:
    """As far as that takes no waiting, and no code. It is one commit, so runs keep their order."""
    journal, run = runtime.journal, stream.state.the_run()
    demands = run.launch.demands if run.launch else ()

    def commands(reader: OpenReader) -> list[cmd.Command]:
        if not demands:
            return [cmd.EndDelay()]
        turn = turn_of(journal, reader(), stream.state, THE_RUN, demands)
        return [cmd.EndDelay(), cmd.LineUp(THE_RUN, turn, stepwise)]

    yield Commit((Proposal(stream, commands, journal.is_shared, counts_permits=bool(demands)),))
    runtime.watcher.announce(stream.id)


def await_start(runtime: Runtime, stream: Stream, options: Options) -> Job[bool]:
    """Says whether it may now be claimed. It waits only for as long as `options` allow."""
    signal, monotonic = Signal(), runtime.scheduler.monotonic
    tells_at: float | None = monotonic() + _SILENT_SECONDS
    with (
        options.interruption.listeners.including(signal.set),
        runtime.watcher.watching(stream.id, signal.set),
    ):
        while True:
            runtime.journal.catch_up(stream)
            if options.interruption.requested and not stream.state.the_run().created.unattended:
                yield from _leave_the_line(stream)  # There may be no worker to take its turn.
            if stream.state.the_run().halt or options.interruption.requested:
                return False
            wait_ms = yield from _time_to_wait(runtime, stream, options)
            if not stream.state.sequence:  # The granter's commit has failed meanwhile.
                continue
            if holdup(stream.state) is None:
                return True
            if wait_ms and (options.wave is not None or wait_ms > options.longest_wait_ms):
                return False
            ticket, seconds = stream.state.tickets.get(THE_RUN), wait_ms / 1000
            if ticket and tells_at and tells_at <= monotonic():
                limit, tells_at = ticket.demands[ticket.granted].limit, None
                message = f"run {stream.id} waits for the limit {limit}; see `melra limits`"
                notices.warn(message, run_id=stream.id)
            yield Wait(signal, min(seconds, _SILENT_SECONDS))


def _time_to_wait(runtime: Runtime, stream: Stream, options: Options) -> Job[int]:
    """Does all that can be done now."""
    run = stream.state.the_run()
    if run.not_before and (left_ms := run.not_before - runtime.journal.now()) > 0:
        return left_ms
    if holdup(stream.state) is Holdup.CODE:
        from melra.pipeline import programs

        yield from programs.bind(runtime, [stream])
    elif holdup(stream.state) in (Holdup.DELAY, Holdup.TICKET) or must_renew(
        stream.state, runtime.journal.now()
    ):
        yield from move_on(runtime, stream, stepwise=options.wave is not None)
    if holdup(stream.state) is not Holdup.LIMIT:
        return 0
    yield from runtime.granter.look_at(stream)
    if holdup(stream.state) is not Holdup.LIMIT:
        return 0
    try:
        refuse_to_wait_for_ever(stream.state.tickets[THE_RUN], options.context, f"run {stream.id}")
    except UsageError:
        yield from _leave_the_line(stream)
        raise
    return LONG_WAIT_MS


def _leave_the_line(stream: Stream) -> Job[None]:
    yield Commit((Proposal(stream, [cmd.ReturnPermits(THE_RUN)], synced=True),))
