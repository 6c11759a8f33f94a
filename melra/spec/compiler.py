"""From a definition's JSON to the plan graph, with every problem that it has."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from melra.core import plan
from melra.core.values import Secret
from melra.errors import Problem
from melra.evidence.predicates import Predicate
from melra.spec import definition as d
from melra.spec import inputs, limiting
from melra.spec.deferring import INVALID, Deferral, Vet
from melra.spec.graph import Graph, Vertex
from melra.spec.limit import Limit, Limits, not_for_clients
from melra.spec.plans import parts_of, plan_of
from melra.spec.references import Declared
from melra.spec.request import Request, encode_request
from melra.spec.shapes import find
from melra.spec.steps import expand
from melra.spec.stored import NodeExpressions, encode_expressions
from melra.spec.validation import validate
from melra.spec.written import as_text_where_wanted, without_schema

_IS_A_REQUEST = "is a request, not a definition; put it in a node, or use `melra run --request`"
_SECRETS_OF_A_CLIENT = Problem(
    "secrets_not_allowed",
    "secrets",
    "is not for a server's clients; leave it out, and use the policy's credentials",
)
_HAS_JOBS = "is another tool's; write one list of `steps` at the top, and `parallel` within it"
_WITH_INPUTS = ", with these inputs"


@dataclass(frozen=True)
class Compiled:
    header: d.Definition  # without its nodes
    inputs: Mapping[str, Any]
    plans: tuple[plan.NodePlan, ...]
    terms: dict[str, plan.Terms]
    own_limits: Limits = ()  # of the run itself, with their keys
    limits: tuple[Limit, ...] = ()  # one for each name that any part of it has
    secrets: tuple[Secret, ...] = ()


class _Draft(Struct):
    plan: plan.NodePlan  # without its dependencies
    expressions: NodeExpressions


def compile_definition(
    raw: Any,
    vet: Vet,
    given: inputs.Given | None = None,
    *,
    is_new: bool = True,
    is_a_clients: bool = False,
    on_header: Callable[[d.Definition], list[Problem]] = lambda header: [],
) -> tuple[Compiled | None, list[Problem]]:
    """With nothing `given`, the inputs' values are taken to be unknown.

    Unless it `is_new`, it is spared the checks that a run in the store may never have had.
    """
    raw = without_schema(raw)
    compiling = partial(_compile, vet, given, is_new, is_a_clients, on_header)
    if not (isinstance(raw, dict) and "steps" in raw):
        return compiling(raw)
    compiled, problems = compiling((expansion := expand(raw)).definition)
    problems = expansion.as_written(problems)
    return None if problems else compiled, problems


def _compile(
    vet: Vet,
    given: inputs.Given | None,
    is_new: bool,
    is_a_clients: bool,
    on_header: Callable[[d.Definition], list[Problem]],
    raw: Any,
) -> tuple[Compiled | None, list[Problem]]:
    if not isinstance(raw, dict) or not isinstance(raw.get("nodes"), list):
        return None, _why_it_is_none(raw)
    raw = as_text_where_wanted(d.Definition, raw)
    header, values, problems = _read_header(raw, given)
    problems += on_header(header) if header else ()
    if not 1 <= len(raw["nodes"]) <= d.MAX_NODES:
        message = f"has {len(raw['nodes']):,} nodes; a definition takes from 1 to {d.MAX_NODES:,}"
        return None, [*problems, Problem(INVALID, "nodes", message)]

    raw_nodes = [{"type": "operation", **n} if isinstance(n, dict) else n for n in raw.pop("nodes")]
    graph, expands = Graph(raw_nodes), raw.get("schemaVersion") != "1.0.0"
    by_id = {name: vertex.raw for name, vertex in graph.vertices.items()}
    declared = Declared(inputs.types_of(raw.get("inputs")), by_id, inputs.secrets_in(raw))
    secrets, values = inputs.apart_from_secrets(declared.secrets, values)
    defer = partial(Deferral, declared, vet, is_new)
    of_the_run = defer(values)
    own_limits = limiting.of_the_run(raw.get("limit"), of_the_run, expands=expands)
    problems, limits = [*problems, *of_the_run.problems], of_the_run.limits
    drafts: dict[str, _Draft] = {}
    if_it_runs: dict[str, list[Problem]] = {}
    # Nodes are validated one at a time, so that only their compiled form stays in memory.
    for index, raw_node in enumerate(raw_nodes):
        path, deferral = f"nodes[{index}]", defer(values)
        draft = _compile_node(raw_node, path, deferral, expands=expands)
        if deferral.problems and deferral.used_inputs:
            with_inputs, deferral = deferral.problems, defer(None)
            sampled = _compile_node(raw_node, path, deferral, expands=expands)
            draft, always = draft or sampled, {problem.path for problem in deferral.problems}
            found = (problem for problem in with_inputs if problem.path not in always)
            if_it_runs[path] = [_naming_node(each, raw_node, _WITH_INPUTS) for each in found]
        if deferral.named:
            graph.note_reads(path, deferral.named)
        limits += deferral.limits
        if draft:
            drafts[draft.id] = _Draft(draft, deferral.expressions)
        for fault in deferral.problems:
            problems.append(_naming_node(fault, raw_node))
    outputs = defer(None)
    for name, text in raw["outputs"].items() if isinstance(raw.get("outputs"), dict) else ():
        if isinstance(text, str):
            outputs.check(text, f"outputs.{name}")
    graph.note_reads("outputs", outputs.named)
    problems += (*outputs.problems, *graph.close())
    # An input may well be empty for a node that is then skipped.
    optional = graph.optional_paths() if if_it_runs else set()
    problems += (each for path in if_it_runs if path not in optional for each in if_it_runs[path])
    problems += [_SECRETS_OF_A_CLIENT] * bool(is_a_clients and raw.get("secrets"))
    if limits and is_a_clients:
        problems.append(not_for_clients(limits[0][0]))
    elif limits:
        problems += limiting.disagreements(limits)
    if problems:
        return None, problems
    linked = [_link(draft, graph.vertices[name], drafts) for name, draft in drafts.items()]
    terms = {each.id: its_terms for each, its_terms in linked if its_terms != plan.NO_TERMS}
    plans, by_name = tuple([each for each, _ in linked]), {each.name: each for _, each in limits}
    named = tuple(by_name.values())
    return Compiled(header, values or {}, plans, terms, own_limits, named, secrets), []


def _why_it_is_none(raw: Any) -> list[Problem]:
    """For what has no list of nodes."""
    keys = set(raw) if isinstance(raw, dict) and "nodes" not in raw else set()
    if "operation" in keys:
        return [Problem(INVALID, "", _IS_A_REQUEST)]
    if "jobs" in keys:
        return [Problem(INVALID, "jobs", _HAS_JOBS)]
    return validate(d.Definition, raw, INVALID)[1]


def _read_header(
    raw: dict[str, Any], given: inputs.Given | None
) -> tuple[Any, dict[str, Any] | None, list[Problem]]:
    declared = inputs.tidied(raw.get("inputs"))
    rest = {**raw, "inputs": declared, "nodes": []} | ({"limit": None} if "limit" in raw else {})
    header, problems = validate(d.Definition, rest, INVALID)
    problems = problems or list(inputs.faults_of_defaults(header.inputs or {}))
    if problems or given is None:
        return header, None, problems
    optional = {name for name, each in (declared or {}).items() if "default" in each}
    values, problems = inputs.bind(header.inputs or {}, optional, given)
    return header, None if problems else values, problems


def _compile_node(
    raw: Any, path: str, deferral: Deferral, *, expands: bool
) -> plan.NodePlan | None:
    if isinstance(raw, dict):
        if "limit" in raw:
            raw = limiting.handed_down(raw, path, deferral, expands=expands)
        raw = deferral.of_node(raw, path, expands=expands)
    node, faults = validate(d.Node, raw, INVALID, path)
    if faults:
        reported = {problem.path for problem in deferral.problems}
        deferral.problems += (fault for fault in faults if fault.path not in reported)
    templates = {}
    for where, part in parts_of(node, path) if node else _sound_parts(raw, path):
        if where in deferral.deferred:
            templates[id(part)] = deferral.deferred[where]
        else:
            deferral.judge(part, where)
    if node is None:
        return None
    return plan_of(node, lambda request: templates.get(id(request)) or encode_request(request))


def _link(
    draft: _Draft, vertex: Vertex, drafts: Mapping[str, _Draft]
) -> tuple[plan.NodePlan, plan.Terms]:
    expressions = draft.expressions
    if vertex.borrows_when_of and expressions.when is None:
        expressions = expressions._replace(when=drafts[vertex.borrows_when_of].expressions.when)
    links: dict[str, Any] = {"gate": vertex.gate} if vertex.gate else {}
    if vertex.undone_step is not None:
        links["step"] = vertex.undone_step
    terms = plan.Terms(tuple(vertex.after), vertex.continues, encode_expressions(expressions))
    return replace(draft.plan, depends_on=tuple(vertex.needs), **links), terms


def _sound_parts(raw_node: Any, path: str) -> Iterator[tuple[str, Request | Predicate]]:
    """As `parts_of`, for a node with a fault: a typo beside a request must not hide its denial."""
    for where, shape, raw in find((Request, Predicate), d.Node, raw_node, path):
        if part := validate(shape, raw, INVALID)[0]:
            yield where, part


def _naming_node(problem: Problem, raw_node: Any, remark: str = "") -> Problem:
    name = raw_node.get("id") if isinstance(raw_node, dict) else None
    if not isinstance(name, str):
        return problem
    return problem._replace(message=f"{problem.message} (node {name[:200]!r}{remark})")
