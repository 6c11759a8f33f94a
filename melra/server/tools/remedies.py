"""Errors whose remedy is a command, in words for a caller who has only tools."""

from melra.errors import MelraError

_FOR_TOOLS = {
    "approval_id_mismatch": "that is not the current approvalId; it may have expired and been "
    "replaced. Read the status again, and ask the person about the approval that it shows",
    "approval_expired": "that approval has expired. Make this call with no approval to get a new "
    "one, and ask the person again",
    "approval_in_band_refused": "this server is in enforced mode, where only an operator approves. "
    "Ask the person to use `melra approve` or `melra console`, then call again with no approval",
    "task_not_cancellable": "that task belongs to a run, which its `workflowId` names. Cancel the "
    "run, with melra_workflow_cancel",
    "task_still_in_flight": "it is still running. Wait, and read it with melra_task_status; do not "
    "plan it again",
    "workflow_lease_held": "another call or process is driving this run, and any approval or "
    "answer given is recorded. Wait, and read it with melra_workflow_status",
    "workflow_halted": "this run is paused or suspended. If the person wants it to go on, call "
    "melra_workflow_control with the action `resume`",
}

REPLACING = "It would replace an existing file, whose content is then lost. Tell the person"


def ask_an_operator(task_id: str, then: str) -> str:
    return (
        f"Only an operator can approve it, with `melra approve {task_id}` or in `melra console`. "
        f"Once the person says that they have, {then}"
    )


def for_tools(error: MelraError) -> MelraError:
    return MelraError(error.code, _FOR_TOOLS[error.code]) if error.code in _FOR_TOOLS else error
