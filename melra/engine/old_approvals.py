"""Approvals from format 1, which did not record whether a file was in the way."""

from contextlib import suppress

from msgspec.structs import replace

from melra.core.due import Start
from melra.engine.owner import Owner
from melra.engine.prepared import PreparedRequest
from melra.policy.decision import Case


def as_approved(owner: Owner, start: Start, prepared: PreparedRequest, case: Case) -> Case:
    """Such an approval covers replacing a file that has been untouched since before its task."""
    operation = case.operation
    if not (operation.replaces and start.task_id and start.approved_digest):
        return case
    with owner.locked as state:
        task = state.tasks[start.task_id]
        planned_at, is_old = task.created_at, task.assessment.classification.replaces is None
    with suppress(OSError):
        replaced = prepared.workspace.root / (operation.target, *operation.other_targets)[-1]
        if is_old and replaced.lstat().st_ctime_ns // 1_000_000 <= planned_at:
            return replace(case, operation=replace(operation, replaces=None))
    return case
