"""What can be done to a run."""

import getpass
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from shlex import quote
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from melra.api.driving import drive_alone, require_means
from melra.api.lookup import no_such_run, open_run
from melra.core import commands as cmd
from melra.core.decide.hosts import ON_OTHER_HOST, refuse_if_complete
from melra.core.events import Record, RunAbandoned
from melra.core.machines.node import ACTIVE
from melra.core.machines.run import RunStatus
from melra.core.outgoing import after_abandoning
from melra.core.state import State
from melra.core.values import Reply
from melra.engine import modes
from melra.engine.jobs import Commit, Job
from melra.engine.options import Options
from melra.engine.owner import Owner, owning
from melra.engine.proposals import OpenReader, Proposal
from melra.engine.runtime import Runtime
from melra.errors import LogDamaged, MelraError, OwnedElsewhere, Refused
from melra.evidence.redaction import scrub
from melra.log.stream import Stream

_CANCEL_WAIT_SECONDS = 10


# Is given the state inside the transaction, and raises if nothing is to be recorded after all.
Check = Callable[[State], None]


def record(
    runtime: Runtime, stream: Stream, commands: Sequence[cmd.Command], check: Check | None = None
) -> list[Record]:
    """Commits and syncs a person's commands, whether or not another process owns the stream."""
    if check is None:
        return runtime.committer.append(stream, *commands)

    def checked(_: OpenReader) -> Sequence[cmd.Command]:
        check(stream.state)
        return commands

    return runtime.committer.commit(Proposal(stream, checked, synced=True))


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
    require_means(runtime, stream)
    again = retrying(stream, replies.by, repeat)
    return drive(runtime, stream, options, [again, *replies.commands(runtime)])


def retrying(stream: Stream, by: str, repeat: Sequence[str]) -> cmd.Retry:
    from melra.engine.staleness import left_stale_by_a_retry  # It loads JMESPath.

    return cmd.Retry(by, frozenset(repeat), left_stale_by_a_retry(stream.state))


def halt(
    runtime: Runtime,
    stream: Stream,
    status: Literal[RunStatus.PAUSED, RunStatus.SUSPENDED],
    by: str,
    check: Check | None = None,
) -> None:
    record(runtime, stream, [cmd.Halt(status, by, by_client=runtime.serves)], check)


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

    def commit(owner: Owner) -> Job[None]:
        yield owner.commit(*commands)

    runtime.wait_for(partial(owning, runtime, stream, work=commit, drives=False), Options())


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
    stream = upkeep.abandon_damaged(runtime.journal, run_id, event, runtime.journal.now())
    # Its own commit could not depend on its state, so those that it is tied to are told afterwards.
    for other, command in after_abandoning(stream.state, event):
        with suppress(MelraError):
            runtime.committer.append(runtime.journal.stream(other), command)
    return stream


def drive(
    runtime: Runtime, stream: Stream, options: Options, first: Sequence[cmd.Command] = ()
) -> Job[Exception | None]:
    """With its children, until all are at rest. Gives the exception that has just failed it."""
    if not stream.state.the_run().is_program or options.wave is not None:
        return drive_alone(runtime, stream, replace(options, adopt=None), first)
    from melra.api import family  # A definition needs none of what it loads.

    return family.drive(runtime, stream, options, first)


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return str(os.getuid())


def _refuse_if_laxer(runtime: Runtime, stream: Stream) -> None:
    """Before anything is recorded. One that has ended is only shown."""
    if not stream.state.the_run().has_ended:
        modes.refuse_if_laxer(runtime, stream)
