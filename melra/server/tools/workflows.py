"""The tools for workflows."""

from functools import partial
from typing import Any, Literal

from msgspec.structs import replace

from melra.api import callers, runs
from melra.api.views.runs import run_view
from melra.core.machines.run import RunStatus
from melra.document import about, document
from melra.server.tools.tasks import MAX_ID_CHARS, Approval
from melra.server.tools.tool import Call, Reach, Toolbox
from melra.server.turns import making_way
from melra.shown import Json
from melra.spec.definition import MAX_NODES, Definition

TOOLS = Toolbox()
_MAX_KEY_CHARS = 500


@document
class Planning:
    # The compiler checks it, since only that knows where an expression may stand for a value.
    definition: dict[str, Any] = about("The workflow.")
    inputs: dict[str, Any] | None = about("Values for the inputs that it declares.", default=None)
    request_key: str | None = about(
        "The same key, definition and inputs give the same run.",
        default=None,
        min_length=1,
        max_length=_MAX_KEY_CHARS,
    )


@document
class OneRun:
    workflow_id: str = about("The run's whole `id`.", min_length=1, max_length=MAX_ID_CHARS)


@document
class Answer:
    node_id: str = about("A node that is `awaiting_input`.", min_length=1)
    value: str = about("The person's answer.")


@document
class Advance(OneRun):
    approvals: tuple[Approval, ...] = about(
        "Only those that the person has agreed to.", default=(), max_length=MAX_NODES
    )
    inputs: tuple[Answer, ...] = about("Answers to questions.", default=(), max_length=MAX_NODES)


@document
class Control(OneRun):
    action: Literal["pause", "resume", "suspend"]


@TOOLS.add("Plan a workflow", Reach.RECORDS, checks_itself={"definition": Definition})
def melra_workflow_plan(call: Call, given: Planning) -> Json:
    """Checks a graph of nodes against the policy and records a durable run of it. Nothing executes.
    A string in a request may hold `${{ expression }}`, and `when`, `items` and `outputs` are
    expressions: JMESPath, plus `from_json`, `trim`, `split` and `lines`, over `inputs.NAME`,
    `nodes.ID.result`, `nodes.ID.status`, `item` and `index`.
    A result is what melra_execute gives as `output`: a
    command's `stdout` and `exitCode`, a file's `content`; an answer is its `value`. Results are
    redacted, so name in `outputs` what you want back."""
    stream = callers.plan(
        call.caller_scope, given.definition, given.inputs or {}, given.request_key
    )
    return run_view(call.streams.add(stream).state)


@TOOLS.add("Advance a workflow", Reach.CHANGES_THE_WORLD)
def melra_workflow_advance(call: Call, given: Advance) -> Json:
    """Runs the nodes that are ready, each until it ends or waits. Call it again while `run.status`
    is `running`, not before `run.wakeAt`. For `awaiting_approval` or `awaiting_input`, ask the
    person. A task that fails has its `output`. After a crash it settles what was interrupted, and
    repeats no effect."""
    stream = call.open_run(given.workflow_id)
    approvals = [(each.approval_id, each.phrase) for each in given.approvals]
    answers = [(each.node_id, each.value) for each in given.inputs]
    replies = runs.Replies(call.caller_scope.name, approvals, answers)
    paced = partial(making_way, calls_so_far=call.calls_so_far)
    return callers.advance(call.caller_scope, stream, replies, call.options, paced)


@TOOLS.add("Read a workflow", Reach.LOOKS)
def melra_workflow_status(call: Call, given: OneRun) -> Json:
    """Gives a run as it stands, with the status of each node."""
    return call.read_only.run(call.caller_scope, given.workflow_id, phrases=True)


@TOOLS.add("Cancel a workflow", Reach.STOPS)
def melra_workflow_cancel(call: Call, given: OneRun) -> Json:
    """Starts nothing more, and stops what is running. Nothing is undone. A change that is stopped
    midway leaves the run `recovery_required`."""
    stream = call.open_run(given.workflow_id)
    options = replace(call.options, longest_wait_ms=0)
    runs.cancel(call.runtime, stream, runs.Replies(call.caller_scope.name), options)
    return run_view(stream.state)


@TOOLS.add("Pause or resume a workflow", Reach.RECORDS, idempotent=True)
def melra_workflow_control(call: Call, given: Control) -> Json:
    """Halts a run, or lifts its halt. It executes nothing: advance the run afterwards."""
    stream, by = call.open_run(given.workflow_id), call.caller_scope.name
    if given.action == "resume":
        runs.lift_halt(call.runtime, stream, by)
    elif given.action == "pause":
        runs.halt(call.runtime, stream, RunStatus.PAUSED, by)
    else:
        runs.halt(call.runtime, stream, RunStatus.SUSPENDED, by)
    return run_view(stream.state)
