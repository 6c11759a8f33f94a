"""Commands for the nodes that do something other than run tasks."""

from msgspec import json

from melra.core import commands as cmd
from melra.core import events as ev
from melra.core.decide import talking
from melra.core.machines.node import ACTIVE, NodeStatus
from melra.core.machines.run import COMPLETE
from melra.core.plan import Checkpoint, Delegation, Join, Question, Receive, Sleep, Spawn
from melra.core.state import OWN_STEP, Node, State
from melra.core.talking import letter_for
from melra.core.values import Fault, Reply
from melra.errors import Conflict, NotFound, Refused

TIMED_OUT = Fault("timed_out", "nobody answered in time")
_MAX_NAMES_SHOWN = 20


def begin(state: State, command: cmd.BeginNode, now: int) -> list[ev.Event]:
    node, run = state.nodes[command.node_id], state.the_run()
    if node.status is NodeStatus.CANCELLED and run.follows_body and not run.halt:
        # It was withdrawn, and a changed body wants it after all.
        return [ev.NodeChanged(node.id, NodeStatus.READY)]
    if isinstance(node.plan, Receive) and not run.halt:
        return talking.receive(run, node)
    if (node.id, OWN_STEP) not in state.agenda or run.halt:
        return []
    if isinstance(node.plan, Spawn):
        return talking.spawn(run, node, node.plan)
    if isinstance(node.plan, Checkpoint):
        return [ev.CheckpointSaved(node.id), ev.NodeChanged(node.id, NodeStatus.VERIFIED_COMPLETE)]
    runs = isinstance(node.plan, Sleep | Join)
    return [ev.NodeChanged(node.id, NodeStatus.RUNNING if runs else NodeStatus.AWAITING_INPUT)]


def prepare(
    state: State, command: cmd.PrepareNode | cmd.SkipNode | cmd.FailNode, now: int
) -> list[ev.Event]:
    node = state.nodes[command.node_id]
    if not node.needs_preparing or node.status not in ACTIVE or state.the_run().halt:
        return []
    match command:
        case cmd.PrepareNode():
            return [ev.NodePrepared(node.id, command.plan, command.rewinds)]
        case cmd.SkipNode():
            return [ev.NodeChanged(node.id, NodeStatus.SKIPPED)]
        case cmd.FailNode():
            return [ev.NodeFaulted(node.id, command.error)]


def block(state: State, command: cmd.BlockNode, now: int) -> list[ev.Event]:
    """To fail the node would undo real work over a value that a person can still supply."""
    node, source = state.nodes[command.node_id], state.tasks[command.source_task_id]
    if node.lacks or node.status not in ACTIVE or source.result != command.supplied:
        return []
    return [ev.NodeBlocked(node.id, source.id, command.need)]


def elapse(state: State, command: cmd.Elapse, now: int) -> list[ev.Event]:
    node = state.nodes[command.node_id]
    if node.wake_at is None or now < node.wake_at or letter_for(state.the_run(), node):
        return []
    if isinstance(node.plan, Sleep):
        return [ev.NodeChanged(node.id, NodeStatus.VERIFIED_COMPLETE)]
    return [ev.NodeFaulted(node.id, TIMED_OUT)]


def report_check(state: State, command: cmd.ReportCheck, now: int) -> list[ev.Event]:
    if (command.node_id, OWN_STEP) not in state.agenda:
        return []
    return [ev.NodeChecked(command.node_id, command.evidence)]


def answer(state: State, command: cmd.Answer, now: int) -> list[ev.Event]:
    run, reply = state.the_run(), command.value
    node = _question_named(state, command.node_id)
    earlier = node.answer if node else run.kept_answers.get(command.node_id)
    if earlier and is_same_reply(earlier, reply):
        return []
    if node:
        _refuse_unfit(node, reply.text)
    if node and node is state.unusable_node:
        # The body could not take the earlier answer, so nothing rests on it.
        return [ev.NodeAnswered(node.id, reply, command.by, command.reason)]
    if earlier is not None:
        again = f"; to answer it anew when it is asked again, name {command.node_id}#2"
        raise Conflict(
            "workflow_input_conflict",
            f"{command.node_id} already has a different answer, which stands"
            + again * (run.is_program and "#" not in command.node_id),
        )
    if run.ending or run.status in COMPLETE:
        raise Refused("workflow_closed", f"run {state.id} has stopped, and takes no more answers")
    if node is None:
        return [ev.AnswerKept(command.node_id, reply, command.by, command.reason)]
    if node.status is NodeStatus.FAILED or (node.wake_at is not None and node.wake_at <= now):
        raise Refused("workflow_input_too_late", f"{node.id} has timed out, and takes no answer")
    if node.status in (NodeStatus.SKIPPED, NodeStatus.CANCELLED):
        message = f"{node.id} was {node.status}, and takes no answer"
        raise Refused("workflow_input_too_late", message)
    return [ev.NodeAnswered(node.id, reply, command.by, command.reason)]


def is_same_reply(one: Reply, other: Reply) -> bool:
    if not (one.is_json and other.is_json):
        return one == other
    # The order of an object's keys is no part of its value.
    sorted_forms = {json.encode(json.decode(each.text), order="sorted") for each in (one, other)}
    return len(sorted_forms) == 1


def _refuse_unfit(node: Node, text: str) -> None:
    plan = node.plan
    assert isinstance(plan, Question | Delegation)
    if isinstance(plan, Question) and plan.choices and text not in plan.choices:
        raise Refused(
            "workflow_input_not_a_choice",
            f"the answer to {node.id} must be one of: {', '.join(plan.choices)}",
        )
    if len(text) > plan.max_length:
        raise Refused(
            "workflow_input_too_long",
            f"the answer to {node.id} has {len(text)} characters; shorten it to {plan.max_length}",
        )


def _question_named(state: State, name: str) -> Node | None:
    """A program's may be named without its scope, and is None if it has yet to be asked."""
    if (node := state.nodes.get(name)) and isinstance(node.plan, Question | Delegation):
        return node
    questions = [n for n in state.nodes.values() if isinstance(n.plan, Question | Delegation)]
    if node is None and state.the_run().is_program:
        questions = [each for each in questions if each.id.endswith(f"/{name}")]
        if len(questions) <= 1:
            return next(iter(questions), None)
    names = ", ".join(each.id for each in questions[:_MAX_NAMES_SHOWN]) or "none"
    raise NotFound(
        "workflow_input_unknown_node",
        f"run {state.id} has no question named {name!r}. Nodes that take an answer: {names}",
    )
