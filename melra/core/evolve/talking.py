"""A run's inbox, its children, and what its body has emitted."""

from melra.core import events as ev
from melra.core.inbox import Letter
from melra.core.machines.node import FINISHED
from melra.core.plan import Join, Spawn
from melra.core.state import Node, Run, State
from melra.core.talking import letter_for, status_for_parent
from melra.core.ties import Child, Standing


def deliver(state: State, run: Run, event: ev.MessageDelivered) -> None:
    run.inbox.put(
        Letter(state.sequence, state.updated_at, event.topic, event.value, event.by, event.key)
    )
    if event.key is not None:
        run.message_keys.include(event.key)
    run.body_due |= any(letter_for(run, state.nodes[each]) for each in run.receivers)


def take(run: Run, node: Node, topic: str) -> None:
    node.letter = run.inbox.take(topic)
    node.answer = node.letter.value


def put_back(run: Run, node: Node) -> None:
    assert node.letter is not None
    run.inbox.put(node.letter)
    node.letter = node.answer = None


def add_child(run: Run, plan: Spawn, inherited: Standing | None = None) -> None:
    run.children[plan.child_id] = Child(
        plan.source.name, plan.launch.is_detached, inherited or Standing()
    )
    if inherited is None:
        run.own_children.include(plan.child_id)
        run.live_children.include(plan.child_id)


def add_join(run: Run, plan: Join) -> None:
    run.children[plan.child_id].joins += (plan.id,)


def follow_join(run: Run, node: Node) -> None:
    """It keeps the end that it has seen, even if the child is retried."""
    assert isinstance(node.plan, Join)
    has_seen = node.status in FINISHED
    node.standing = (
        (node.standing or run.children[node.plan.child_id].standing) if has_seen else None
    )


def change_child(run: Run, event: ev.ChildChanged) -> None:
    standing = Standing(event.status, event.result, event.error, event.exception)
    run.children[event.child_id].standing = standing
    run.live_children.include(event.child_id, not standing.has_ended)


def note_status_for_parent(state: State, run: Run) -> None:
    if (status := status_for_parent(run)) is not run.told_parent:
        run.told_parent, run.told_parent_at = status, state.sequence
