"""Better words than its status, for a node or a task whose status would mislead a person."""

from melra.core.state import Node, State
from melra.core.task import Task
from melra.core.values import APPROVAL_REJECTED, Fault


def task_standing(task: Task) -> str | None:
    """The log counts a rejected task as cancelled."""
    return _if_rejected(task.error)


def node_standing(state: State, node: Node) -> str | None:
    """The log counts a question as complete once it has any answer."""
    if node is state.unusable_node:
        return "answer_unfit" if node.answer else "result_unfit"
    return _if_rejected(node.error)


def _if_rejected(error: Fault | None) -> str | None:
    return "rejected" if error and error.code == APPROVAL_REJECTED else None
