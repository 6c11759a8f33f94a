"""Commands for the nodes that do something other than run tasks."""

from melra.core import commands as cmd
from melra.core import events as ev
from melra.core.machines.node import NodeStatus
from melra.core.plan import Checkpoint, Delegation, Question
from melra.core.state import OWN_STEP, Node, State
from melra.errors import Conflict, NotFound, Refused

_MAX_NAMES_SHOWN = 20


def begin(state: State, command: cmd.BeginNode, now: int) -> list[ev.Event]:
    node = state.nodes[command.node_id]
    if (node.id, OWN_STEP) not in state.agenda or state.the_run().halt:
        return []
    if isinstance(node.plan, Checkpoint):
        return [ev.CheckpointSaved(node.id), ev.NodeChanged(node.id, NodeStatus.VERIFIED_COMPLETE)]
    return [ev.NodeChanged(node.id, NodeStatus.AWAITING_INPUT)]


def report_check(state: State, command: cmd.ReportCheck, now: int) -> list[ev.Event]:
    if (command.node_id, OWN_STEP) not in state.agenda:
        return []
    return [ev.NodeChecked(command.node_id, command.evidence)]


def answer(state: State, command: cmd.Answer, now: int) -> list[ev.Event]:
    node, plan = _asking(state, command.node_id)
    if node.answer == command.value:
        return []
    if isinstance(plan, Question) and plan.choices and command.value not in plan.choices:
        raise Refused(
            "workflow_input_not_a_choice",
            f"the answer to {node.id} must be one of: {', '.join(plan.choices)}",
        )
    if len(command.value) > plan.max_length:
        raise Refused(
            "workflow_input_too_long",
            f"the answer to {node.id} has {len(command.value)} characters; "
            f"shorten it to {plan.max_length}",
        )
    if node.answer is not None:
        raise Conflict(
            "workflow_input_conflict", f"{node.id} already has a different answer, which stands"
        )
    if state.the_run().ending:
        raise Refused("workflow_closed", f"run {state.id} has stopped, and takes no more answers")
    return [ev.NodeAnswered(node.id, command.value, command.by)]


def _asking(state: State, node_id: str) -> tuple[Node, Question | Delegation]:
    node = state.nodes.get(node_id)
    if node and isinstance(node.plan, Question | Delegation):
        return node, node.plan
    names = [n.id for n in state.nodes.values() if isinstance(n.plan, Question | Delegation)]
    raise NotFound(
        "workflow_input_unknown_node",
        f"run {state.id} has no question named {node_id!r}. "
        f"Nodes that take an answer: {', '.join(names[:_MAX_NAMES_SHOWN]) or 'none'}",
    )
