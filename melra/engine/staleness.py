"""Finding the nodes that a retry leaves behind: they have acted on a result that it changes."""

from collections.abc import Iterator
from typing import Any

from melra.core.decide.retry import has_failed_items
from melra.core.machines.task import TaskStatus
from melra.core.plan import ForEach
from melra.core.state import Node, State
from melra.core.values import Fault
from melra.spec import stored, templates
from melra.spec.expressions import Expression


def left_stale_by_a_retry(state: State) -> Fault | None:
    batches = {node.id for node in state.nodes.values() if has_failed_items(node)}
    stale = [
        node.id
        for node in state.nodes.values()
        if batches
        and any(state.task(t).status is TaskStatus.VERIFIED_SUCCESS for t in node.task_ids)
        if not batches.isdisjoint(_results_read_by(node))
    ]
    if not stale:
        return None
    remedy = "do that work for them in another run"
    message = f"{', '.join(stale)} ran before the failed items were retried, and never saw them"
    return Fault("result_stale", f"{message}; {remedy}")


def _results_read_by(node: Node) -> Iterator[str]:
    """Its `when` only chose whether it would run, so that does not count."""
    own = stored.NO_EXPRESSIONS
    if node.terms.expressions:
        own = stored.decode_expressions(node.terms.expressions)
    lanes = (node.plan.body,) if isinstance(node.plan, ForEach) else node.plan.lanes
    requests = [stored.as_written(r) for lane in lanes for r in lane if stored.is_template(r)]
    found: list[Expression] = [templates.sole_expression(own.items)] if own.items else []
    templates.transform(
        Any, [own.template, requests], "", lambda site: found.extend(site.expressions)
    )
    paths = (path for expression in found for path in expression.paths)
    return (
        path[1]
        for path in paths
        if path[:1] == ("nodes",) and path[1:] and path[2:3] != ("status",)
    )
