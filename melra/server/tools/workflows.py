"""The tools for workflows."""

from dataclasses import replace
from typing import Any, Literal

from melra.api import runs
from melra.api.views.runs import run_view, wave_view
from melra.core.machines.run import RunStatus
from melra.document import about, document
from melra.engine.definitions import plan_run
from melra.evidence.receipts import Json
from melra.server.tools.tasks import MAX_ID_CHARS, Approval
from melra.server.tools.tool import Call, Reach, Toolbox
from melra.spec.definition import MAX_NODES, Definition
from melra.spec.inputs import Given

TOOLS = Toolbox()
# A wave of 10,000 nodes would otherwise answer with 64 MB.
MAX_WAVE_EVENTS = 1000


@document
class Planning:
    # The compiler checks it, since only that knows where an expression may stand for a value.
    definition: dict[str, Any] = about("The workflow.")
    inputs: dict[str, Any] | None = about("Values for the inputs that it declares.", default=None)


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
    A string in a request may hold `${{ inputs.name }}` or `${{ nodes.id.result.field }}`."""
    inputs, caller = Given(given.inputs or {}), call.audience.caller
    return run_view(
        plan_run(call.runtime, given.definition, "definition", None, inputs, caller).state
    )


@TOOLS.add("Advance a workflow", Reach.CHANGES_THE_WORLD)
def melra_workflow_advance(call: Call, given: Advance) -> Json:
    """Runs the nodes that are ready, each until it ends or waits. Call it again while `run.status`
    is `running`, not before `run.wakeAt`. For `awaiting_approval` or `awaiting_input`, ask the
    person. After a crash it settles what was interrupted, and repeats no effect."""
    stream = call.audience.open_run(given.workflow_id)
    before, had_ended = stream.state.sequence, stream.state.the_run().has_ended
    approvals = [(each.approval_id, each.phrase) for each in given.approvals]
    answers = [(each.node_id, each.value) for each in given.inputs]
    runs.advance(
        call.runtime, stream, runs.Replies(call.audience.name, approvals, answers), call.options
    )
    drove_it = not had_ended or call.audience.planned(stream)
    after = max(before, stream.state.sequence - MAX_WAVE_EVENTS)
    wave = wave_view(call.runtime.journal, stream, after, outputs=drove_it)
    return wave | {"truncated": True} if after > before else wave


@TOOLS.add("Read a workflow", Reach.LOOKS)
def melra_workflow_status(call: Call, given: OneRun) -> Json:
    """Gives a run as it stands, with the status of each node."""
    return call.onlooking.run(call.audience, given.workflow_id, phrases=True)


@TOOLS.add("Cancel a workflow", Reach.STOPS)
def melra_workflow_cancel(call: Call, given: OneRun) -> Json:
    """Starts nothing more, and stops what is running. Nothing is undone. A change that is stopped
    midway leaves the run `recovery_required`."""
    stream = call.audience.open_run(given.workflow_id)
    options = replace(call.options, longest_wait_ms=0)
    runs.cancel(call.runtime, stream, runs.Replies(call.audience.name), options)
    return run_view(stream.state)


@TOOLS.add("Pause or resume a workflow", Reach.RECORDS, idempotent=True)
def melra_workflow_control(call: Call, given: Control) -> Json:
    """Halts a run, or lifts its halt. It executes nothing: advance the run afterwards."""
    stream, by = call.audience.open_run(given.workflow_id), call.audience.name
    if given.action == "resume":
        runs.lift_halt(call.runtime, stream, by)
    elif given.action == "pause":
        runs.halt(call.runtime, stream, RunStatus.PAUSED, by)
    else:
        runs.halt(call.runtime, stream, RunStatus.SUSPENDED, by)
    return run_view(stream.state)
