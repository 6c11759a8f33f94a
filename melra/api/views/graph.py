"""A definition or a run, as edges and as a Mermaid flowchart."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from melra.core import plan
from melra.core.machines.node import NodeStatus
from melra.core.machines.task import TaskStatus
from melra.core.state import Node, State
from melra.evidence.redaction import scrub
from melra.spec.stored import decode_expressions

_MAX_GUARD_CHARS = 80
_SHORT_ID_CHARS = 8

_SHAPES: dict[type[plan.NodePlan], str] = {
    plan.Gate: "{{%s}}",
    plan.Question: "[/%s/]",
    plan.Delegation: "[/%s/]",
    plan.Condition: "{%s}",
    plan.Parallel: "[[%s]]",
    plan.Loop: "[[%s]]",
    plan.ForEach: "[[%s]]",
    plan.Receive: "[/%s/]",
    plan.Spawn: "[[%s]]",
    plan.Join: "[[%s]]",
    plan.Sleep: "([%s])",
    plan.Checkpoint: "[(%s)]",
    plan.Compensation: ">%s]",
}

_ARROWS = {
    "dependsOn": "-->",
    "then": "-->",  # a program called one and then the other
    "after": "-. after .->",
    "undoneBy": "-. undone by .-x",
    "approves": "== approves ==>",
}

_S = NodeStatus
_FILL_AND_STROKE = {
    ("#d3f9d8", "#2b8a3e"): (_S.VERIFIED_COMPLETE,),
    ("#d0ebff", "#1864ab"): (_S.READY, _S.RUNNING, _S.VERIFYING),
    ("#fff3bf", "#e67700"): (_S.AWAITING_APPROVAL, _S.AWAITING_INPUT),
    ("#ffe3e3", "#c92a2a"): (_S.FAILED,),
    ("#f3d9fa", "#862e9c"): (_S.RECOVERY_REQUIRED,),
    ("#c5f6fa", "#0b7285"): (_S.COMPENSATED,),
    ("#e9ecef", "#868e96"): (_S.SKIPPED, _S.CANCELLED),
    ("#ffffff", "#868e96"): (_S.PENDING,),
}
_COLOURS = {status: pair for pair, statuses in _FILL_AND_STROKE.items() for status in statuses}

# Even in quotes, a label is read for HTML, Markdown, formulas, icons and `direction LR`.
_MEANINGFUL = re.compile(
    r"""[^\w .,=?!/'()-]
      | (?<![^\W_]) [_-] | _ (?![^\W_])
      | (?<=\d) [.)] (?=\s|$)
      | (?<=direction) [ ]""",
    re.VERBOSE,
)


class Edge(NamedTuple):
    source: str
    target: str
    kind: str


class _Box(NamedTuple):
    plan: plan.NodePlan
    terms: plan.Terms
    status: NodeStatus | None = None
    progress: str | None = None
    is_inherited: bool = False


def definition_graph(plans: Sequence[plan.NodePlan], terms: Mapping[str, plan.Terms]) -> str:
    return _chart([_Box(each, terms.get(each.id, plan.NO_TERMS)) for each in plans])


def run_graph(state: State) -> str:
    return _chart(_boxes(state), in_call_order=state.the_run().is_program)


def edges_of_run(state: State) -> Iterator[Edge]:
    return _edges(_boxes(state), in_call_order=state.the_run().is_program)


def _boxes(state: State) -> list[_Box]:
    return [
        _Box(n.plan, n.terms, n.status, _progress(n), bool(n.inherited_from))
        for n in state.nodes.values()
    ]


def _chart(boxes: Sequence[_Box], *, in_call_order: bool = False) -> str:
    # A node's own id could be one of Mermaid's words, such as `end`.
    keys = {box.plan.id: f"n{number}" for number, box in enumerate(boxes, 1)}
    lines = [_node(keys[box.plan.id], box) for box in boxes]
    for source, target, kind in _edges(boxes, in_call_order=in_call_order):
        lines.append(f"{keys[source]} {_ARROWS[kind]} {keys[target]}")
    for status in dict.fromkeys(box.status for box in boxes if box.status):
        fill, stroke = _COLOURS[status]
        lines.append(f"classDef {status} fill:{fill},stroke:{stroke},color:#212529")
    return "\n    ".join(["flowchart TD", *lines])


def _node(key: str, box: _Box) -> str:
    label = "<br>".join(_escaped(line) for line in _label(box) if line)
    shape = _SHAPES.get(type(box.plan), "[%s]") % f'"{label}"'
    return f"{key}{shape}:::{box.status}" if box.status else f"{key}{shape}"


def _label(box: _Box) -> Iterator[str | None]:
    yield box.plan.id
    if not isinstance(box.plan, plan.Operation | plan.Call):
        yield box.plan.kind
    if box.terms.expressions and (guard := decode_expressions(box.terms.expressions).when):
        guard = " ".join(scrub(guard).split())
        guard = guard[3:-2].strip() if guard.startswith("${{") and guard.endswith("}}") else guard
        yield f"when {guard[:_MAX_GUARD_CHARS]}{'...' * (len(guard) > _MAX_GUARD_CHARS)}"
    if box.terms.continues:
        yield "continues on failure"
    yield _tie(box.plan)
    yield "inherited" if box.is_inherited else None
    yield box.progress
    yield box.status


def _tie(its_plan: plan.NodePlan) -> str | None:
    match its_plan:
        case plan.Spawn(child_id=child_id) | plan.Join(child_id=child_id):
            return f"run {child_id[:_SHORT_ID_CHARS]}"
        case plan.Send(to=to, topic=topic):
            return f"{scrub(topic)[:_MAX_GUARD_CHARS]} to {to}"
        case plan.Receive(topics=topics):
            listed = scrub(", ".join(topics))
            return f"on {listed[:_MAX_GUARD_CHARS]}{'...' * (len(listed) > _MAX_GUARD_CHARS)}"
    return None


def _progress(node: Node) -> str | None:
    if not isinstance(node.plan, plan.ForEach) or node.unprepared:
        return None
    return f"{node.tally.get(TaskStatus.VERIFIED_SUCCESS, 0):,} of {len(node.plan.items):,} done"


def _edges(boxes: Sequence[_Box], *, in_call_order: bool) -> Iterator[Edge]:
    if in_call_order:
        calls = (box.plan.id for box in boxes if not isinstance(box.plan, plan.Compensation))
        yield from (Edge(*pair, "then") for pair in pairwise(calls))
    for box in boxes:
        sources = declared_sources(box.plan, box.terms)
        yield from (Edge(source, box.plan.id, kind) for source, kind in sources.items())


def declared_sources(its_plan: plan.NodePlan, terms: plan.Terms) -> dict[str, str]:
    """The nodes that an edge leads here from, each with the edge's kind."""
    kinds = dict.fromkeys(terms.after, "after") | dict.fromkeys(its_plan.depends_on, "dependsOn")
    if isinstance(its_plan, plan.Compensation):
        kinds[its_plan.target] = "undoneBy"
    if isinstance(its_plan, plan.Operation) and its_plan.gate:
        kinds[its_plan.gate] = "approves"
    return kinds


def _escaped(text: str) -> str:
    visible = "".join(each if each.isprintable() else "\ufffd" for each in text)
    return _MEANINGFUL.sub(lambda found: f"#{ord(found[0])};", visible)
