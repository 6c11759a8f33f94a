"""Expressions in a simulated process, after the engine's resolver.

A node's expressions are one word, which says how they turn out. They, and any request that is a
template, read every result that they could.
"""

from msgspec.structs import replace

from crash_tests.simulation.world import TEMPLATE
from melra.core import commands as cmd
from melra.core.plan import ForEach
from melra.core.values import Fault
from melra.engine import results
from tests.core.rig import BRIEF, DENIED, assess

WANTED, UNWANTED, BROKEN = b"true", b"false", b"null"
_FAILED = Fault("expression_failed", "its value is null")


def prepare(state, node_id):
    node = state.nodes[node_id]
    if lost := _lost_input(state, node):
        return cmd.BlockNode(node_id, lost.id)
    if node.terms.expressions == UNWANTED:
        return cmd.SkipNode(node_id)
    if node.terms.expressions == BROKEN:
        return cmd.FailNode(node_id, _FAILED)
    if isinstance(node.plan, ForEach):
        return cmd.PrepareNode(node_id, replace(node.plan, items=(b"0",) * node.plan.max_items))
    return cmd.PrepareNode(node_id)


def unresolved(host, state, start):
    """The commands that record why it has no request to dispatch, if it has none."""
    if start.task_id or start.request != TEMPLATE:
        return []
    lost = _lost_input(state, state.nodes[start.node_id]) or _lost_previous(state, start.place)
    if lost:
        return [cmd.BlockNode(start.node_id, lost.id)]
    if not host.choices.fault(0.1):
        return []
    task_id = next(host.task_ids)
    planned = cmd.PlanTask(task_id, BRIEF, assess(DENIED), start.place)
    return [planned, cmd.FailUnstarted(task_id, _FAILED)]


def _lost_input(state, node):
    own = node.plan
    names = (own.target,) if node.is_compensation else (*own.depends_on, *node.terms.after)
    sources = (task for each in names for task in results.sources_of(state, state.nodes[each]))
    return next(filter(results.is_lost, sources), None)


def _lost_previous(state, place):
    previous = state.tasks.get(state.nodes[place.node].lanes[place.lane].last_success)
    return previous if previous and results.is_lost(previous) else None
