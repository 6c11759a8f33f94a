"""A new history, and what a fork inherits."""

from copy import copy

from melra.core import events as ev
from melra.core.evolve import talking
from melra.core.ordered import OrderedSet
from melra.core.plan import Spawn
from melra.core.state import Node, Run, State

# What outlasts a history. The rest of a run begins anew.
_CARRIED = (
    *("status", "started_at", "clocked_at", "unattended", "operator_halted", "kept_answers"),
    *("launch", "deadline", "named_arguments", "has_permits"),
    *("inbox", "live_children", "is_tied", "told_parent", "told_parent_at"),
)


def begin_again(state: State, old: Run) -> None:
    state.ended_history = None
    state.ended_history, now = copy(state), state.updated_at
    run = state.run = Run(old.created, True, body_due=True, history=old.history + 1)
    run.program, run.began_at = old.successor, now
    for name in _CARRIED:
        setattr(run, name, getattr(old, name))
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
