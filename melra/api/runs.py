"""What can be done to a run."""

import getpass
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from shlex import quote
from typing import Literal

from melra.api.lookup import no_such_run, open_run
from melra.api.troubles import warn_of_unused_answers
from melra.core import commands as cmd
from melra.core.decide.hosts import ON_OTHER_HOST, refuse_if_complete
from melra.core.events import RunAbandoned
from melra.core.machines.node import ACTIVE
from melra.core.machines.run import RunStatus
from melra.core.values import Reply
from melra.engine import driving, modes, provenance
from melra.engine.committer import Proposal
from melra.engine.options import Options
from melra.engine.owner import owning
from melra.engine.runtime import Runtime
from melra.engine.staleness import left_stale_by_a_retry
from melra.errors import LogDamaged, OwnedElsewhere, Refused
from melra.evidence.redaction import scrub
from melra.log import upkeep
from melra.log.stream import Stream

_CANCEL_WAIT_SECONDS = 10


@dataclass(frozen=True)
class Replies:
    """The approvals and answers that come with a command."""

    by: str
    approvals: Sequence[tuple[str, str]] = ()  # (approval id, phrase)
    answers: Sequence[tuple[str, str]] = ()  # (node id, value)

    def record(self, runtime: Runtime, stream: Stream, *first: cmd.Command) -> None:
        """All of them or none, and whether or not another process owns the stream."""
        if self.approvals:
            modes.refuse_in_band_approval(runtime.settings)
        commands = [*first, *(cmd.Redeem(*each, self.by) for each in self.approvals)]
        commands += (cmd.Answer(name, Reply(text), self.by) for name, text in self.answers)
        if commands:
            runtime.committer.append(stream, *commands)


def next_wave(stream: Stream, options: Options) -> Options:
    """Take it before recording replies: a node that they unblock belongs to the wave after."""
    nodes = stream.state.nodes.values()
    return replace(options, wave=frozenset(node.id for node in nodes if node.status in ACTIVE))


def proceed(runtime: Runtime, stream: Stream, replies: Replies, options: Options) -> None:
    """Drives a run until it ends or waits. It never lifts an operator's halt."""
    run = stream.state.the_run()
    if (halt := run.halt) and not run.bug:
        raise Refused(
            "workflow_halted",
            f"run {stream.id} is {halt}; lift that with `melra workflow resume {quote(stream.id)}`",
        )
    _refuse_if_laxer(runtime, stream)
    replies.record(runtime, stream, *[cmd.Resume(replies.by, only_after_bug=True)] * bool(run.bug))
    drive(runtime, stream, options)


def advance(runtime: Runtime, stream: Stream, replies: Replies, options: Options) -> None:
    proceed(runtime, stream, replies, next_wave(stream, options))


def resume(runtime: Runtime, stream: Stream, replies: Replies, options: Options) -> None:
    _refuse_if_laxer(runtime, stream)
    replies.record(runtime, stream)
    if stream.state.the_run().halt:
        _require_means(runtime, stream)
        lift_halt(runtime, stream, replies.by)
    drive(runtime, stream, options)


def retry(
    runtime: Runtime, stream: Stream, replies: Replies, options: Options, repeat: Sequence[str] = ()
) -> None:
    _require_means(runtime, stream)
    stale = left_stale_by_a_retry(stream.state)
    replies.record(runtime, stream, cmd.Retry(replies.by, frozenset(repeat), stale))
    drive(runtime, stream, options)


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


def cancel(
    runtime: Runtime, stream: Stream, replies: Replies, options: Options, compensate: bool = False
) -> None:
    """Records the cancel, then settles what was running, or waits for its owner to."""
    spares = modes.is_enforced_on_client(runtime, stream)
    runtime.committer.append(stream, cmd.Cancel(replies.by, compensate, spares))
    replies.record(runtime, stream)
    try:
        once_let_go(runtime, stream, options, partial(drive, runtime, stream, options))
    except Refused as lack:
        message = f"the cancel is recorded, and a resume will finish it, but {lack.message}"
        raise Refused(lack.code, message) from None


def once_let_go(
    runtime: Runtime, stream: Stream, options: Options, settle: Callable[[], object]
) -> None:
    """Gives a live owner a while to act on a cancel."""
    deadline = time.monotonic() + _CANCEL_WAIT_SECONDS
    while time.monotonic() < deadline and not options.interruption.requested:
        try:
            settle()
            return
        except OwnedElsewhere:
            runtime.journal.catch_up(stream)
        except Refused as refusal:
            if refusal.code != ON_OTHER_HOST:
                raise
            return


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
    with owning(runtime, stream) as owner:
        owner.commit(pin)


def abandon(runtime: Runtime, run_id: str, reason: str, by: str) -> Stream:
    try:
        stream = open_run(runtime, run_id)
    except LogDamaged:
        return _abandon_damaged(runtime, run_id, RunAbandoned(by, scrub(reason)))
    command = cmd.Abandon(by, scrub(reason))
    if not stream.state.the_run().has_ended:
        with owning(runtime, stream) as owner:
            owner.commit(command)
    elif not stream.damage:
        runtime.committer.append(stream, command)
    return stream


def _abandon_damaged(runtime: Runtime, run_id: str, event: RunAbandoned) -> Stream:
    with runtime.journal.read() as reader:
        if reader.task(run_id) or not run_id:
            raise no_such_run(run_id)
    lock = runtime.journal.own(run_id)
    if lock is None:
        raise OwnedElsewhere("workflow_lease_held", f"end the process that drives {run_id} first")
    try:
        return upkeep.abandon_damaged(runtime.journal, run_id, event, runtime.journal.now())
    finally:
        lock.remove()


def drive(runtime: Runtime, stream: Stream, options: Options) -> Exception | None:
    """Gives the exception that failed a Python workflow, if that happened just now."""
    run, failure = stream.state.the_run(), None
    if run.is_program and not run.has_ended:
        from melra.pipeline import runner

        failure = runner.drive(runtime, stream, options)
        warn_of_unused_answers(stream.state)
    elif not run.has_ended:
        driving.drive(runtime, stream, options)
    # Whoever ended it may have died before its last sync.
    runtime.journal.sync(stream)
    return failure


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return str(os.getuid())


def _refuse_if_laxer(runtime: Runtime, stream: Stream) -> None:
    """Before anything is recorded. One that has ended is only shown."""
    if not stream.state.the_run().has_ended:
        modes.refuse_if_laxer(runtime, stream)


def _require_means(runtime: Runtime, stream: Stream) -> None:
    """So that a run is not set going by a process that could not drive it."""
    modes.refuse_if_laxer(runtime, stream)
    provenance.refuse_other_code(runtime, stream.state)
    run = stream.state.the_run()
    if run.is_program and (run.follows_body or run.status is RunStatus.FAILED):
        from melra.pipeline.programs import workflow_of

        workflow_of(runtime, stream.state)
