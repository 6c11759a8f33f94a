"""What planning does with a node's expressions: checks all that it can, and defers the rest.

A request with expressions is stored as a template, and is judged again once it is resolved.
"""

import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, get_args, get_origin

from melra.errors import Problem
from melra.evidence.predicates import Predicate
from melra.spec import definition as d
from melra.spec import references, shapes, stored, templates
from melra.spec.expressions import BadExpression, Expression
from melra.spec.request import Request
from melra.spec.templates import Site
from melra.spec.validation import validate

INVALID = "definition_invalid"
# Finds what is wrong with a request or a predicate beyond its shape, such as a denial.
Vet = Callable[[Request | Predicate, str], list[Problem]]

# These keep a node valid while its real parts are checked one by one.
_STAND_INS: dict[Any, dict[str, Any]] = {
    Request: {"goal": "-", "operation": {"kind": "system", "action": "info"}},
    Predicate: {"type": "exit_code", "value": 0},
}
_NODE_FIELDS = re.compile(r"\.(prompt|assignee|goal|durationMs|timeoutMs|until)$")
_TAGS = re.compile(r"\.(kind|action|type)$")
# A denial says nothing if a sample stood where it was decided.
_DECIDES_ALL = re.compile(r"\.(command|function|verifier)$")
_DECIDES_EFFECT = re.compile(r"\.operation\.args(\[0\])?$")
_ABOUT_EFFECT = ("mutation_requires_evidence", "mutations_disabled", "effect_forbidden_by_request")
_HAS_HOST = re.compile(r"[^/]*//[^/?#]+[/?#]")


@dataclass
class Deferral:
    """`inputs` is None when their values are not known, as in `validate`."""

    declared: Collection[str]
    inputs: Mapping[str, Any] | None
    vet: Vet
    problems: list[Problem] = field(default_factory=list)
    named: list[tuple[str, str]] = field(default_factory=list)  # a node's id, and where it is read
    requests: dict[str, bytes] = field(default_factory=dict)  # templates, by path
    vetted: set[str] = field(default_factory=set)
    expressions: bytes | None = None

    def of_node(self, raw: dict[str, Any], path: str, *, expands: bool) -> dict[str, Any]:
        """The node with no expression left in it. It takes `raw` apart."""
        own = {key: text for key in ("when", "items") if isinstance(text := raw.get(key), str)}
        for key, text in own.items():
            self.check(text, f"{path}.{key}")
            raw[key] = "-"
        template = None
        if expands and templates.has_opening(raw):
            template = stored.without_requests(raw, _STAND_INS[Request])
            template = template if templates.has_opening(template) else None
            for where, shape, part in list(shapes.find((Request, Predicate), d.Node, raw, path)):
                if isinstance(part, dict) and templates.has_opening(part):
                    self._defer(where, shape, part, _locals(raw, where))
            raw = templates.transform(d.Node, raw, path, lambda site: self._node_field(site, path))
        if own or template:
            self.expressions = stored.encode_expressions(
                own.get("when"), own.get("items"), template
            )
        return raw

    def check(self, text: str, path: str) -> None:
        try:
            self._note(templates.sole_expression(text), path, ())
        except BadExpression as bad:
            self._report(path, str(bad))

    def _defer(self, where: str, shape: Any, raw: dict[str, Any], local: tuple[str, ...]) -> None:
        unknown: list[Site] = []
        sample = templates.transform(
            shape, raw, where, lambda site: self._sample(site, local, unknown)
        )
        part, faults = validate(shape, sample, INVALID, where)
        paths = tuple(site.path for site in unknown)
        self.problems += (fault for fault in faults if not fault.path.startswith(paths))
        if part and not any(_decides_all(site, part) for site in unknown):
            self.problems += (each for each in self.vet(part, where) if _stands(each, unknown))
        if shape is Request:
            self.requests[where] = stored.encode_template(raw)
        self.vetted.add(where)
        raw.clear()
        raw.update(_STAND_INS[shape])

    def _node_field(self, site: Site, node_path: str) -> Any:
        if _NODE_FIELDS.fullmatch(site.path.removeprefix(node_path)):
            return self._sample(site, (), [])
        self._report(
            site.path, "takes no expression; those work in requests, predicates and prompts"
        )
        return _placeholder(site)

    def _sample(self, site: Site, local: tuple[str, ...], unknown: list[Site]) -> Any:
        """Its value if the inputs are enough to give one, or else something of the right shape."""
        try:
            expressions = site.expressions
        except BadExpression as bad:
            self._report(site.path, str(bad))
        else:
            for expression in expressions:
                self._note(expression, site.path, local)
            if _is_structure(site):
                self._report(
                    site.path, "must be written out; an expression gives only a field's value"
                )
            elif all(path[:1] == ("inputs",) for each in expressions for path in each.paths):
                with suppress(BadExpression):
                    if self.inputs is not None or not expressions:
                        return site.value({"inputs": self.inputs})
        unknown.append(site)
        return _placeholder(site)

    def _note(self, expression: Expression, path: str, local: tuple[str, ...]) -> None:
        for fault in references.faults_in(expression, self.declared, local):
            self._report(path, fault)
        self.named += ((name, path) for name in references.nodes_named(expression))

    def _report(self, path: str, message: str) -> None:
        self.problems.append(Problem("expression_invalid", path, message))


def _locals(node: dict[str, Any], where: str) -> tuple[str, ...]:
    listed = re.search(r"\.(body|whenTrue|whenFalse|branches\[\d+\])\[(\d+)\]$", where)
    if listed is None:
        return ()
    if node.get("type") == "bounded_loop":
        return ("index", "previous")
    return ("item", "index") * (node.get("type") == "for_each") + ("previous",) * (listed[2] != "0")


def _is_structure(site: Site) -> bool:
    shape = get_args(site.shape)[0] if get_origin(site.shape) is tuple else site.shape
    is_tag = get_origin(shape) is Literal and _TAGS.search(site.path)
    return bool(is_tag or shapes.is_document(shape) or shapes.tagged(shape))


def _placeholder(site: Site) -> Any:
    if site.shape is str:
        with suppress(BadExpression):
            text = "".join(piece if isinstance(piece, str) else "1" for piece in site.template)
            return "http://host.invalid/" if _hides_host(site) else text
        return "1"
    if get_origin(site.shape) is Literal:
        return get_args(site.shape)[0]
    samples = {bool: False, datetime: "2030-01-01T00:00:00Z", tuple: [], dict: {}}
    return samples.get(get_origin(site.shape) or site.shape, 1)


def _hides_host(site: Site) -> bool:
    return site.is_url and not _HAS_HOST.match(site.text.partition(templates.OPENING)[0])


def _decides_all(site: Site, part: Any) -> bool:
    is_step = isinstance(part, Request) and part.operation.kind == "python"
    return is_step or _hides_host(site) or _DECIDES_ALL.search(site.path) is not None


def _stands(problem: Problem, unknown: list[Site]) -> bool:
    reason = problem.message.partition(":")[0]
    if reason in _ABOUT_EFFECT:
        return not any(_DECIDES_EFFECT.search(site.path) for site in unknown)
    return not (unknown and reason.startswith("capability_"))
