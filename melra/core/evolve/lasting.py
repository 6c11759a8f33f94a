"""A new history, and what a fork inherits."""

from copy import copy

from melra.core import events as ev
from melra.core.evolve import talking
from melra.core.ordered import OrderedSet
from melra.core.plan import Spawn
from melra.core.state import Node, Run, State


def begin_again(state: State, old: Run) -> None:
    state.ended_history = None  # so that they make no chain
    state.ended_history, now = copy(state), state.updated_at
    run = state.run = Run(
        old.created,
        is_program=True,
        body_due=True,
        program=old.successor,
        history=old.history + 1,
        began_at=now,
        status=old.status,
        status_at=old.status_at,
        started_at=old.started_at,
        retried_at=old.retried_at,
        clocked_at=old.clocked_at,
        unattended=old.unattended,
        kept_answers=old.kept_answers,
        launch=old.launch,
        deadline=old.deadline,
        named_arguments=old.named_arguments,
        has_permits=old.has_permits,
        inbox=old.inbox,
        is_tied=old.is_tied,
        live_children=old.live_children,
        told_parent=old.told_parent,
        told_parent_at=old.told_parent_at,
        inheritance=old.inheritance.for_the_next_history(),
    )
    for name in old.live_children:
        run.children[name] = child = copy(old.children[name])
        run.own_children[name], child.joins = None, ()
    state.nodes, state.tasks, state.agenda = {}, {}, OrderedSet()
    state.permits = {
        holder: permits
        for holder, permits in state.permits.items()
        if any(each.until is None or each.until > now for each in permits)
    }


def inherit(run: Run, node: Node, event: ev.NodeInherited) -> None:
    precedent = run.inheritance.use(event.precedent, event.call)
    if precedent.step_key:
        return
    node.inherited_from, node.answer = precedent.run_id, precedent.answer
    if isinstance(node.plan, Spawn) and not precedent.error:
        talking.add_child(run, node.plan, precedent.standing)
    else:
        node.letter, node.standing = precedent.letter, precedent.standing
    if node.letter and node.letter.key is not None:
        run.message_keys.include(node.letter.key)
