"""What can be done to a task."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from shlex import quote
from typing import Any

from msgspec import Raw, json
from msgspec.structs import replace

from melra.api.runs import Action, Check, Replies, as_owner, once_let_go, record
from melra.core import commands as cmd
from melra.core.events import TaskJudged
from melra.core.machines.task import OPEN, UNSETTLED, UNSTARTED, TaskStatus
from melra.engine.driver import drive
from melra.engine.jobs import Commit, Job
from melra.engine.modes import is_enforced_on_client
from melra.engine.options import Options
from melra.engine.owner import traces_of
from melra.engine.proposals import Proposal
from melra.engine.runtime import Runtime
from melra.errors import OwnedElsewhere, Refused, StoreError
from melra.evidence.redaction import scrub
from melra.log.stream import Stream


@Action
def execute(runtime: Runtime, stream: Stream, replies: Replies, options: Options) -> Job[None]:
    """Runs a task that stands alone, or reconciles it if it is parked."""
    if stream.state.run:
        raise Refused(
            "task_not_executable",
            f"that task belongs to a run; use `melra workflow resume {quote(stream.id)}`",
        )
    if commands := replies.commands(runtime):
        # A change's approval reaches the disk with its intent. A read's intent is not synced, and
        # a database's server can lose what is not from under this process.
        synced = stream.state.task(stream.id).is_read or runtime.journal.is_shared
        yield Commit((Proposal(stream, commands, synced),))
    try:
        if stream.state.task(stream.id).status in (*UNSTARTED, *OPEN):
            yield from drive(runtime, stream, options)
    except Exception:
        with suppress(StoreError):
            runtime.journal.sync(stream)
        raise
    runtime.journal.sync(stream)


def cancel(runtime: Runtime, stream: Stream, by: str, options: Options) -> None:
    """Stops a task that stands alone. One that has ended, or taken effect, stays as it is."""
    if stream.state.run:
        message = f"that task belongs to run {stream.id}; cancel the run"
        raise Refused("task_not_cancellable", message)
    runtime.committer.append(stream, cmd.CancelSoloTask(by))

    def settle(options: Options) -> Job[None]:
        if stream.state.task(stream.id).status in (TaskStatus.RUNNING, TaskStatus.VERIFYING):
            yield from drive(runtime, stream, options)

    runtime.wait_for(lambda its: once_let_go(runtime, stream, its, partial(settle, its)), options)
    runtime.journal.sync()


def approve(
    runtime: Runtime,
    stream: Stream,
    task_id: str,
    by: str,
    reason: str | None,
    check: Check | None = None,
) -> None:
    """Approves the operation as `stream` shows it, and is refused if that has changed since."""
    digest = stream.state.task(task_id).assessment.digest
    record(runtime, stream, [cmd.Approve(task_id, digest, by, reason and scrub(reason))], check)


def reject(
    runtime: Runtime,
    stream: Stream,
    task_id: str,
    by: str,
    reason: str | None,
    check: Check | None = None,
) -> None:
    record(runtime, stream, [cmd.Reject(task_id, by, reason and scrub(reason))], check)


def judge(
    runtime: Runtime, stream: Stream, judgement: cmd.Judge, check: Check | None = None
) -> None:
    if is_enforced_on_client(runtime, stream):
        raise Refused(
            "judgement_in_band_refused",
            f"in enforced mode only an operator judges: melra judge {judgement.task_id} "
            f"--judgement {quote(judgement.judgement_id)} --verdict yes",
        )
    scrubbed = replace(judgement, rationale=judgement.rationale and scrub(judgement.rationale))
    if not isinstance(record(runtime, stream, [scrubbed], check)[0].event, TaskJudged):
        status = stream.state.task(judgement.task_id).status
        raise Refused(
            "judgement_expired",
            f"that judgement had expired, so the task is now {status}. See `melra inspect "
            f"{judgement.task_id}`; approvalTtlMs in the policy sets how long there is",
        )


def resolve(
    runtime: Runtime,
    stream: Stream,
    task_id: str,
    resolution: cmd.Resolution,
    by: str,
    reason: str | None = None,
    result: dict[str, Any] | None = None,
    check: Check | None = None,
    then: Sequence[cmd.Command] = (),
) -> None:
    denies_effect = resolution is not cmd.Resolution.APPLIED
    if denies_effect and result is not None:
        raise Refused("request_invalid", "a result goes only with `applied`; leave it out")
    if stream.state.task(task_id).status is TaskStatus.RUNNING:
        _claim_from_the_dead(runtime, stream, task_id)
    encoded = None if result is None else json.encode(result)
    command = cmd.Resolve(task_id, resolution, by, reason and scrub(reason), encoded)

    if denies_effect and _outlived_its_lock(runtime, stream, task_id):
        raise _may_yet_land(task_id, "the process that began it on this host is still running")
    traces = traces_of(runtime, stream)
    is_unheard = stream.state.task(task_id).status is TaskStatus.VERIFYING
    if denies_effect and is_unheard and traces.has_outcome(task_id):
        resume = "workflow resume" if stream.state.run else "run --task"
        raise Refused(
            "task_not_in_doubt",
            f"the command of task {task_id} has ended and left its outcome. To record that: "
            f"melra {resume} {quote(stream.id)}",
        )
    if (attempt := traces.reopen(task_id)) is None and denies_effect:
        raise _may_yet_land(task_id, traces.describe_holder(task_id))
    try:
        record(runtime, stream, [command, *then], check)
    finally:
        if attempt:
            settled = (
                task_id in stream.state.tasks and stream.state.task(task_id).status not in UNSETTLED
            )
            attempt.discard() if settled else attempt.close()


def _outlived_its_lock(runtime: Runtime, stream: Stream, task_id: str) -> bool:
    """A Python step leaves no trace, but its owner holds this host's lock until it has ended."""
    state, leases = stream.state, runtime.journal.leases
    alive = (leases.is_alive(each, stream.id, only_here=True) for each in state.ousted)
    return state.task(task_id).doubt is not None and any(alive)


def _may_yet_land(task_id: str, why: str) -> Refused:
    remedy = "Wait for that to end, or end it yourself, then resolve again"
    return Refused("task_still_in_flight", f"task {task_id} may yet take effect: {why}. {remedy}")


def _claim_from_the_dead(runtime: Runtime, stream: Stream, task_id: str) -> None:
    try:
        as_owner(runtime, stream)
    except OwnedElsewhere:
        message = f"task {task_id} is running in a live process; wait for its outcome"
        raise OwnedElsewhere("task_still_in_flight", message) from None


def typed_result(stream: Stream, task_id: str, text: str, source: str) -> dict[str, Any]:
    """A step's is stored as it was typed, since its annotation may want every digit."""
    from melra.spec.source import parse

    value = parse(text, source)
    return as_result(stream, task_id, Raw(text) if stream.state.task(task_id).is_step else value)


def as_result(stream: Stream, task_id: str, value: Any) -> dict[str, Any]:
    """JSON that a person has typed, in the shape of the task's result."""
    is_whole = isinstance(value, dict) and not stream.state.task(task_id).is_step
    return value if is_whole else {"value": value}
