"""Driving one run, without its children, and finding whether this process could."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from melra.api.troubles import warn_of_unused_answers
from melra.core import commands as cmd
from melra.core.launching import holdup, must_renew
from melra.core.machines.run import RunStatus
from melra.engine import driver, lazy, modes, provenance
from melra.engine.jobs import Commit, Job
from melra.engine.options import Options
from melra.engine.proposals import Proposal
from melra.engine.runtime import Runtime
from melra.errors import MelraError
from melra.log.stream import Stream

if TYPE_CHECKING:
    from melra.pipeline.runner import Runner


def drive_alone(
    runtime: Runtime,
    stream: Stream,
    options: Options,
    first: Sequence[cmd.Command] = (),
    runner: "Runner | None" = None,
) -> Job[Exception | None]:
    """Gives the exception that failed a Python workflow, if that happened just now.

    `first` is recorded even if this process cannot drive the run. An async body that has to wait
    stays in `runner`, if one is given.
    """
    run, own = stream.state.the_run(), runner
    may_be_held_back = run.launch and (
        holdup(stream.state) or (run.launch.demands and not run.has_permits)
    )
    if first and (may_be_held_back or not has_means(runtime, stream)):
        yield Commit((Proposal(stream, first, synced=True),))
        run, first = stream.state.the_run(), ()
    if run.is_program and (first or not run.has_ended):
        from melra.pipeline import programs
        from melra.pipeline.runner import Runner

        own = own or Runner()
        if run.follows_body:
            programs.workflow_of(runtime, stream.state)
    if may_be_held_back and (
        holdup(stream.state) or must_renew(stream.state, runtime.journal.now())
    ):
        from melra.api.launching import await_start

        require_means(runtime, stream)
        if not (yield from await_start(runtime, stream, options)):
            runtime.journal.sync(stream)
            return None
        run = stream.state.the_run()
    error = None
    try:
        if first or not run.has_ended:
            yield from driver.drive(runtime, stream, options, own.drive if own else None, first)
    except Exception as raised:
        error = raised
    if own and not runner:
        yield from own.close()
    if error:
        raise error
    if stream.state.sequence == 0:  # A late outcome's commit has failed since it was let go.
        runtime.journal.catch_up(stream)
    if own:
        warn_of_unused_answers(stream.state)
    # Whoever ended it may have died before its last sync.
    runtime.journal.sync(stream)
    return own.failure if own else None


def has_means(runtime: Runtime, stream: Stream) -> bool:
    with suppress(MelraError):
        require_means(runtime, stream)
        return True
    return False


def require_means(runtime: Runtime, stream: Stream) -> None:
    """So that a run is not set going by a process that could not drive it."""
    modes.refuse_if_laxer(runtime, stream)
    provenance.refuse_other_code(runtime, stream.state)
    run = stream.state.the_run()
    if run.created.secrets:
        lazy.values_of(run.created.secrets)
    if run.is_program and (run.follows_body or run.status is RunStatus.FAILED):
        from melra.pipeline.programs import workflow_of

        workflow_of(runtime, stream.state)


def lifting(runtime: Runtime, stream: Stream, by: str | None) -> list[cmd.Command] | None:
    """What lifts a bug's suspension, if `by` asks for that. None if the run is to stay halted."""
    run = stream.state.the_run()
    if run.halt and not (run.bug and by):
        return None
    if run.bug:
        modes.refuse_if_laxer(runtime, stream)
    return [cmd.Resume(by, only_after_bug=True)] if run.bug and by else []
