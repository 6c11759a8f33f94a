"""What can be done to a run."""

import getpass
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from shlex import quote
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from melra.api.lookup import no_such_run, open_run
from melra.api.troubles import warn_of_unused_answers
from melra.core import commands as cmd
from melra.core.decide.hosts import ON_OTHER_HOST, refuse_if_complete
from melra.core.events import RunAbandoned
from melra.core.launching import holdup, must_renew
from melra.core.machines.node import ACTIVE
from melra.core.machines.run import RunStatus
from melra.core.values import Reply
from melra.engine import driver, modes, provenance
from melra.engine.committer import Proposal
from melra.engine.jobs import Commit, Job
from melra.engine.options import Options
from melra.engine.owner import Owner, owning
from melra.engine.runtime import Runtime
from melra.errors import LogDamaged, MelraError, OwnedElsewhere, Refused
from melra.evidence.redaction import scrub
from melra.log.stream import Stream

if TYPE_CHECKING:
    from melra.pipeline.runner import Runner

_CANCEL_WAIT_SECONDS = 10


class Replies(Struct, frozen=True):
    """The approvals and answers that come with a command."""

    by: str
    approvals: Sequence[tuple[str, str]] = ()  # (approval id, phrase)
    answers: Sequence[tuple[str, str]] = ()  # (node id, value)

    def commands(self, runtime: Runtime) -> list[cmd.Command]:
        if self.approvals:
            modes.refuse_in_band_approval(runtime.settings)
        redeeming = (cmd.Redeem(*each, self.by) for each in self.approvals)
        return [
            *redeeming,
            *(cmd.Answer(name, Reply(text), self.by) for name, text in self.answers),
        ]

    def record(self, runtime: Runtime, stream: Stream) -> None:
        """All of them or none, and whether or not another process owns the stream."""
        if commands := self.commands(runtime):
            runtime.committer.append(stream, *commands)


class Action:
    """Something that drives a stream. Calling it blocks, and `job` is the same for a scheduler."""

    def __init__(self, job: Callable[..., Job[Any]]) -> None:
        self.job = job

    def __call__(
        self, runtime: Runtime, stream: Stream, replies: Replies, options: Options, **more: Any
    ) -> None:
        runtime.wait_for(partial(self.job, runtime, stream, replies, **more), options)


def next_wave(stream: Stream, options: Options) -> Options:
    """Take it before recording replies: a node that they unblock belongs to the wave after."""
    nodes = stream.state.nodes.values()
    return replace(options, wave=frozenset(node.id for node in nodes if node.status in ACTIVE))


@Action
def proceed(runtime: Runtime, stream: Stream, replies: Replies, options: Options) -> Job[Any]:
    """Drives a run until it ends or waits. It never lifts an operator's halt."""
    run = stream.state.the_run()
    if (halt := run.halt) and not run.bug:
        raise Refused(
            "workflow_halted",
            f"run {stream.id} is {halt}; lift that with `melra workflow resume {quote(stream.id)}`",
        )
    _refuse_if_laxer(runtime, stream)
    lifting = [cmd.Resume(replies.by, only_after_bug=True)] if run.bug else []
    return drive(runtime, stream, options, [*lifting, *replies.commands(runtime)])


@Action
def advance(runtime: Runtime, stream: Stream, replies: Replies, options: Options) -> Job[Any]:
    return proceed.job(runtime, stream, replies, next_wave(stream, options))


@Action
def resume(runtime: Runtime, stream: Stream, replies: Replies, options: Options) -> Job[None]:
    _refuse_if_laxer(runtime, stream)
    first = replies.commands(runtime)
    if stream.state.the_run().halt:
        # While it is halted, no worker can come between the replies and the claim.
        yield Commit((Proposal(stream, first, synced=True),))
        require_means(runtime, stream)
        first = [cmd.Resume(replies.by)]
    yield from drive(runtime, stream, options, first)


@Action
def retry(
    runtime: Runtime, stream: Stream, replies: Replies, options: Options, repeat: Sequence[str] = ()
) -> Job[Any]:
    from melra.engine.staleness import left_stale_by_a_retry  # It loads JMESPath.

    require_means(runtime, stream)
    again = cmd.Retry(replies.by, frozenset(repeat), left_stale_by_a_retry(stream.state))
    return drive(runtime, stream, options, [again, *replies.commands(runtime)])


def halt(
    runtime: Runtime,
    stream: Stream,
    status: Literal[RunStatus.PAUSED, RunStatus.SUSPENDED],
    by: str,
) -> None:
    runtime.committer.append(stream, cmd.Halt(status, by, by_client=runtime.serves))


def lift_halt(runtime: Runtime, stream: Stream, by: str) -> None:
    _refuse_if_laxer(runtime, stream)
    spares = modes.is_enforced_on_client(runtime, stream)
    runtime.committer.append(stream, cmd.Resume(by, spares_operators_halt=spares))


@Action
def cancel(
    runtime: Runtime, stream: Stream, replies: Replies, options: Options, compensate: bool = False
) -> Job[None]:
    """Records the cancel, then settles what was running, or waits for its owner to."""
    stopping = cmd.Cancel(replies.by, compensate, modes.is_enforced_on_client(runtime, stream))
    yield Commit((Proposal(stream, [stopping], synced=True),))
    if commands := replies.commands(runtime):
        yield Commit((Proposal(stream, commands, synced=True),))
    try:
        yield from once_let_go(runtime, stream, options, partial(drive, runtime, stream, options))
    except Refused as lack:
        message = f"the cancel is recorded, and a resume will finish it, but {lack.message}"
        raise Refused(lack.code, message) from None


def once_let_go(
    runtime: Runtime, stream: Stream, options: Options, settle: Callable[[], Job[Any]]
) -> Job[None]:
    """Gives a live owner a while to act on a cancel."""
    deadline = time.monotonic() + _CANCEL_WAIT_SECONDS
    while time.monotonic() < deadline and not options.interruption.requested:
        try:
            yield from settle()
            return
        except OwnedElsewhere:
            runtime.journal.catch_up(stream)
        except Refused as refusal:
            if refusal.code != ON_OTHER_HOST:
                raise
            return


def as_owner(runtime: Runtime, stream: Stream, *commands: cmd.Command) -> None:
    """Claims it only to record these, on whatever host."""

    def record(owner: Owner) -> Job[None]:
        yield owner.commit(*commands)

    runtime.wait_for(partial(owning, runtime, stream, work=record, drives=False), Options())


def rehost(runtime: Runtime, stream: Stream, by: str) -> None:
    """Makes this the host of its local effects. Doubt from the old host stays doubt."""
    refuse_if_complete(stream.state)
    if not os.path.isdir(workspace := stream.state.workspace):
        message = f"the workspace of {stream.id} is {workspace}; put it there on this host first"
        raise Refused("workspace_invalid", message)
    pin = cmd.Pin(runtime.journal.host, by)
    if stream.state.epoch == 0:
        # Nobody has driven it, and a claim would show it as running.
        runtime.committer.commit(Proposal(stream, [pin], synced=True, epoch=0))
        return
    as_owner(runtime, stream, pin)


def abandon(runtime: Runtime, run_id: str, reason: str, by: str) -> Stream:
    try:
        stream = open_run(runtime, run_id)
    except LogDamaged:
        return _abandon_damaged(runtime, run_id, RunAbandoned(by, scrub(reason)))
    command = cmd.Abandon(by, scrub(reason))
    if not stream.state.the_run().has_ended:
        as_owner(runtime, stream, command)
    elif not stream.damage:
        runtime.committer.append(stream, command)
    return stream


def _abandon_damaged(runtime: Runtime, run_id: str, event: RunAbandoned) -> Stream:
    from melra.log import upkeep

    with runtime.journal.read() as reader:
        if reader.task(run_id) or not run_id:
            raise no_such_run(run_id)
    if runtime.journal.is_owned(run_id):
        raise OwnedElsewhere("workflow_lease_held", f"end the process that drives {run_id} first")
    return upkeep.abandon_damaged(runtime.journal, run_id, event, runtime.journal.now())


def drive(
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


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return str(os.getuid())


def _refuse_if_laxer(runtime: Runtime, stream: Stream) -> None:
    """Before anything is recorded. One that has ended is only shown."""
    if not stream.state.the_run().has_ended:
        modes.refuse_if_laxer(runtime, stream)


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
    if run.is_program and (run.follows_body or run.status is RunStatus.FAILED):
        from melra.pipeline.programs import workflow_of

        workflow_of(runtime, stream.state)
