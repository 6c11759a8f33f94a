"""The tools for single tasks."""

from collections.abc import Sequence
from typing import Literal

from melra.api import callers, tasks
from melra.api.capabilities import capabilities
from melra.api.runs import Replies
from melra.api.views.tasks import callers_task_view, judged_view, task_view
from melra.core.commands import Judge, Verdict
from melra.document import MAX_TEXT_CHARS, BadFields, about, document
from melra.effects.file.model import REPLACES
from melra.engine.planner import plan_request
from melra.errors import Refused
from melra.log.stream import Stream
from melra.server.tools.remedies import REPLACING, ask_an_operator
from melra.server.tools.tool import Call, Reach, Toolbox
from melra.shown import Json
from melra.spec.request import Identity, Request

TOOLS = Toolbox()
MAX_ID_CHARS = 200


@document
class Nothing:
    pass


@document
class OneTask:
    task_id: str = about("The task's whole id.", min_length=1, max_length=MAX_ID_CHARS)


@document
class Approval:
    approval_id: str = about("From the task's `approval`.", max_length=MAX_ID_CHARS)
    phrase: str = about("From the task's `approval`, exactly.", max_length=MAX_ID_CHARS)


@document
class Execution(OneTask):
    approval: Approval | None = about("Only once the person has agreed.", default=None)


@document
class TaskOrReceipt:
    task_id: str | None = about("Give this or receiptId.", default=None, max_length=MAX_ID_CHARS)
    receipt_id: str | None = about("Give this or taskId.", default=None, max_length=MAX_ID_CHARS)

    def __post_init__(self) -> None:
        if (self.task_id is None) == (self.receipt_id is None):
            raise BadFields({"taskId": "give either `taskId` or `receiptId`"})


@document
class Judgement(OneTask):
    judgement_id: str = about("From the task's `judgements`.", max_length=MAX_ID_CHARS)
    verdict: Literal["yes", "no", "cannot_tell"]
    identity: Identity = about("Who judges. It cannot be whoever planned the task.")
    rationale: str | None = about("Kept in the receipt.", default=None, max_length=MAX_TEXT_CHARS)


@TOOLS.add("See what is allowed", Reach.LOOKS)
def melra_capabilities(call: Call, given: Nothing) -> Json:
    """Lists the operations, evidence types, workflow nodes and Python steps on offer here, and
    what the policy allows."""
    offered = {"protocolVersion": call.protocol_version, "tools": call.tools_offered}
    return capabilities(call.runtime, call.caller_scope.workspace) | offered


@TOOLS.add("Plan a task", Reach.RECORDS)
def melra_plan(call: Call, given: Request) -> Json:
    """Checks one operation against the policy and records it as a task. Nothing executes. The
    status is `planned` (execute it), `awaiting_approval` (ask the person first) or
    `policy_blocked`. A command or HTTP request that changes something needs `requiredEvidence`."""
    state = call.streams.add(plan(call, given)).state
    return callers_task_view(state, state.task(state.id))


@TOOLS.add("Execute a task", Reach.CHANGES_THE_WORLD, idempotent=True)
def melra_execute(call: Call, given: Execution) -> Json:
    """Executes a planned task, at most once, and verifies it. Only `task.status`
    `verified_success` means that it worked. What it read or printed is in `output`; elsewhere that
    is redacted. Calling it again never repeats the effect: it gives the outcome, or for
    `recovery_required` looks at the evidence again."""
    stream = open_solo_task(call, given.task_id)
    is_own = execute(call, stream, [given.approval] if given.approval else [])
    view = callers.outcome_in_full(stream, is_own=is_own)
    if (challenge := view["task"].get("approval")) is None:
        return view
    how = ask_an_operator(stream.id, "call melra_execute again")
    if "phrase" in challenge:
        how = (
            "Show the person what it does. If they agree, call melra_execute again with approvalId "
            f'{challenge["approvalId"]} and the phrase "{challenge["phrase"]}"'
        )
    if REPLACES in view["task"]["contract"]["traits"]:
        how = f"{REPLACING}. {how}"
    raise Refused("approval_required", f"task {stream.id} has not run. {how}")


@TOOLS.add("Read a task", Reach.LOOKS)
def melra_task_status(call: Call, given: OneTask) -> Json:
    """Gives a task as it stands, with its contents redacted. `next` has the commands that a person
    can run if it is waiting. If it stays `running` or `verifying` after its call has ended, call
    melra_execute again, which settles it and repeats nothing."""
    return call.read_only.task(call.caller_scope, given.task_id, phrases=True)


@TOOLS.add("Cancel a task", Reach.STOPS)
def melra_task_cancel(call: Call, given: OneTask) -> Json:
    """Cancels a task that is not part of a workflow. Read the status: a change that is stopped
    midway may have taken effect, and one that has ended stays as it is."""
    stream = call.open_task(call.caller_scope.task_row(given.task_id))
    tasks.cancel(call.runtime, stream, call.caller_scope.name, call.options)
    return _task(stream)


@TOOLS.add("Read receipts", Reach.LOOKS)
def melra_receipt(call: Call, given: TaskOrReceipt) -> Json:
    """Gives a task's receipts and its certificate: what was done, by whom, and the evidence."""
    task_id = given.task_id
    if task_id is None:
        task_id = call.caller_scope.task_of_receipt(given.receipt_id or "")
    return call.read_only.receipts(call.caller_scope, task_id)


@TOOLS.add("Judge a result", Reach.RECORDS)
def melra_task_judge(call: Call, given: Judgement) -> Json:
    """Answers the `semantic` question of a task that is `waiting_user`."""
    stream, by = call.open_task(call.caller_scope.task_row(given.task_id)), given.identity.chain
    verdict = Judge(given.task_id, given.judgement_id, Verdict(given.verdict), by, given.rationale)
    callers.judge(call.caller_scope, stream, verdict)
    return judged_view(stream.state, stream.state.task(given.task_id))


def plan(call: Call, request: Request, *, synced: bool = True) -> Stream:
    caller = call.caller_scope.caller
    return plan_request(call.runtime, request, "the request", caller, synced=synced)


def open_solo_task(call: Call, task_id: str) -> Stream:
    if (row := call.caller_scope.task_row(task_id)).stream != task_id:
        message = f"that task belongs to run {row.stream}; use melra_workflow_advance"
        raise Refused("task_not_executable", message)
    return call.open_task(row)


def execute(call: Call, stream: Stream, approvals: Sequence[Approval]) -> bool:
    replies = Replies(
        call.caller_scope.name, [(each.approval_id, each.phrase) for each in approvals]
    )
    return callers.execute(
        call.caller_scope, stream, replies, call.options, lambda: call.was_withdrawn
    )


def _task(stream: Stream) -> Json:
    return task_view(stream.state, stream.state.task(stream.id))
