"""What planning does with a node's expressions: checks all that it can, and defers the rest.

A request with expressions is stored as a template, and is judged again once it is resolved.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args, get_origin

from melra.effects.file.table_model import Table
from melra.errors import Problem
from melra.evidence.predicates import Predicate
from melra.spec import (
    bodies,
    layouts,
    misreadings,
    references,
    samples,
    secrecy,
    shapes,
    stored,
    templates,
)
from melra.spec import definition as d
from melra.spec.expressions import BadExpression, Expression
from melra.spec.layouts import Layout
from melra.spec.limit import Limit, Limits
from melra.spec.paths import Misleading
from melra.spec.references import Locals
from melra.spec.request import Request, read_request
from melra.spec.suggestions import nearest
from melra.spec.templates import BRACES, Site
from melra.spec.validation import validate

INVALID = "definition_invalid"
NODE_FIELDS = ("prompt", "assignee", "goal", "durationMs", "timeoutMs", "until")
# Finds what is wrong with a request or a predicate beyond its shape, such as a denial.
Vet = Callable[[Request | Predicate, str], list[Problem]]

# These keep a node valid while its real parts are checked one by one.
_STAND_INS: dict[Any, dict[str, Any]] = {
    Request: {"goal": "-", "operation": {"kind": "system", "action": "info"}},
    Predicate: {"type": "exit_code", "value": 0},
    Table: {"lines": "-"},
}
_NO_REQUEST_KEY = "is for a lone task; leave it out. On the command line, --id starts a run once"
_NO_FIXED_LIST = "must be an expression; write \"['a', 'b']\", or make the list an input's default"
_NO_DOLLAR = "has {{ ... }} with no $; write ${{ ... }}, or to keep it as text, ${{ '{{' }} ... }}"
_ONLY_THE_KEY = "takes no ${{ }}; write its value out. In a limit, only the key may have one"
_NAMING_FIELDS = (".path", ".destination", ".cwd", ".url")
_NODE_TYPES = shapes.members(d.Node)
_TAGS = (".kind", ".action", ".type")
_IN_A_LIST = re.compile(r"\.(body|whenTrue|whenFalse|branches)(?:\[(\d+)\])?\[(\d+)\]")


@dataclass(slots=True)
class Deferral:
    """One node's, or the outputs'. `inputs` is None when their values are not to be used."""

    declared: references.Declared
    vet: Vet
    is_new: bool  # false for a run that exists, which must be found whatever it would now be told
    inputs: Mapping[str, Any] | None
    problems: list[Problem] = field(default_factory=list)
    named: list[tuple[str, str]] = field(default_factory=list)  # a node's id, and where it is read
    deferred: dict[str, bytes] = field(default_factory=dict)  # each part's template, by path
    expressions: stored.NodeExpressions = stored.NO_EXPRESSIONS
    used_inputs: bool = False
    node: dict[str, Any] = field(default_factory=dict)  # as it is written
    limits: list[tuple[str, Limit]] = field(default_factory=list)  # each with where it is

    def of_node(self, raw: dict[str, Any], path: str, *, expands: bool) -> dict[str, Any]:
        """The node with no expression left in it."""
        self.node = raw
        node = self._without_its_own(raw, path) if "when" in raw or "items" in raw else raw
        if raw["type"] == "for_each":
            node = self._without_its_items(node, path)
        if not (expands and templates.has_opening(node, BRACES)):
            return node
        if templates.has_opening(rest := stored.without_requests(node, _STAND_INS[Request])):
            self.expressions = self.expressions._replace(template=rest)
        # It gives a copy, which is ours to change.
        node = dict(templates.transform(d.Node, node, path, self._check_braces, BRACES))
        for where, shape, part in list(shapes.find((Request, Predicate), d.Node, node, path)):
            if isinstance(part, dict) and templates.has_opening(part):
                self._defer(where, shape, part, self._locals(where))
                part.clear()
                part.update(_STAND_INS[shape])
        if not templates.has_opening(node):
            return node
        return dict(templates.transform(d.Node, node, path, lambda site: self._field(site, path)))

    def _without_its_own(self, raw: dict[str, Any], path: str) -> dict[str, Any]:
        """`when` and `items` are expressions with or without braces."""
        own = {key: text for key in ("when", "items") if isinstance(text := raw.get(key), str)}
        for key, text in own.items():
            expression = self.check(text, f"{path}.{key}")
            if (
                key == "items"
                and expression
                and (fault := references.never_a_list(expression, self.declared))
            ):
                self._report(f"{path}.items", fault)
        if (
            isinstance(raw.get("items"), list)
            and nearest(str(raw["type"]), _NODE_TYPES) == "for_each"
        ):
            self._report(f"{path}.items", _NO_FIXED_LIST)
        self.expressions = stored.NodeExpressions(own.get("when"), own.get("items"), None)
        return {**raw, **dict.fromkeys(own, "-")}

    def _without_its_items(self, node: dict[str, Any], path: str) -> dict[str, Any]:
        """For a for_each. Its table, and its requests' ids and guards, join its expressions."""
        ids, whens = (bodies.own(node, key) for key in bodies.OWN_KEYS)
        for position, name in enumerate(ids):
            if name and (fault := bodies.fault_of_id(name, position, node, self.declared.nodes)):
                self.problems.append(Problem(INVALID, f"{path}.body[{position}].id", fault))
        for position, text in enumerate(whens):
            if text is not None:
                self.check(text, where := f"{path}.body[{position}].when", self._locals(where))
        if ids or whens:
            node = {**node, "body": list(map(bodies.without_own, node["body"]))}
        if isinstance(table := node.get("table"), dict):
            node = {**node, "table": _STAND_INS[Table]}
            self._check_table(table, f"{path}.table")
        self.expressions = self.expressions._replace(
            table=table, key=node.get("key"), ids=ids or None, whens=whens or None
        )
        return node

    def _check_table(self, raw: dict[str, Any], where: str) -> None:
        table, sampled = self._filled(Table, raw, where, {})
        if table:
            self.judge(read_request(bodies.reading_of(table), where), where, sampled)

    def check(self, text: str, path: str, local: Locals | None = None) -> Expression | None:
        try:
            expression = templates.sole_expression(text)
        except BadExpression as bad:
            self._report(path, str(bad))
            return None
        self._note(expression, path, local or {})
        if secrecy.is_read_by(expression, self.declared.secrets):
            self._report(path, str(BadExpression(expression.text, secrecy.MISPLACED)))
        return expression

    def check_limits(self, raw: Any, path: str, local: Locals, *, expands: bool) -> bool:
        """For those of a node or of the run. Says whether they are sound."""
        before = len(self.problems)

        def sample_at(site: Site) -> Any:
            if self._is_a_key(site):
                self._known_value(site, local)
            return samples.sample_for(site)

        filled = templates.transform(Limits, raw, path, sample_at) if expands else raw
        limits, faults = validate(Limits, filled, INVALID, path)
        reported = {problem.path for problem in self.problems}
        self.problems += (fault for fault in faults if fault.path not in reported)
        if is_sound := len(self.problems) == before:
            self._note_limits(limits, raw, path)
        return is_sound

    def _is_a_key(self, site: Site) -> bool:
        """Each name is kept for good, and its numbers must not change from item to item."""
        if not (is_key := site.path.endswith(".key")):
            self._report(site.path, _ONLY_THE_KEY)
        return is_key

    def _note_limits(self, limits: Limits, raw: Any, path: str) -> None:
        """With their keys as written, since two samples can be equal by chance."""
        for limit, written in zip(limits, raw if isinstance(raw, list) else [raw], strict=True):
            self.limits.append((path, replace(limit, key=limit.key and str(written["key"]))))

    def judge(self, part: Request | Predicate, path: str, sampled: Sequence[Site] = ()) -> None:
        if isinstance(part, Request) and part.request_key is not None:
            self.problems.append(Problem(INVALID, f"{path}.requestKey", _NO_REQUEST_KEY))
        if isinstance(part, Request) and part.limit and path not in self.deferred:
            self.limits += ((f"{path}.limit", each) for each in part.limit)
        if self.is_new and (not isinstance(part, Request) or part.predicates):
            self._check_fields(part, path, sampled)
        if sampled and samples.leave_nothing_to_judge(part, sampled):
            return
        if denials := self.vet(part, path):
            self.problems += (each for each in denials if not samples.may_explain(each, sampled))

    def _tested(self) -> Layout:
        """The result that the node's own predicates test."""
        if self.node["type"] == "condition":
            return self.declared.results.get(str(self.node.get("sourceNodeId")))
        return layouts.of_node(self.node, may_stop_short=False)

    def _check_fields(self, part: Request | Predicate, path: str, sampled: Sequence[Site]) -> None:
        faults = (
            misreadings.in_evidence(part)
            if isinstance(part, Request)
            # Where there can be no result, the node has a fault of its own, which says more.
            else misreadings.in_predicate(part, self._tested() or None)
        )
        unknown = {site.path for site in sampled}
        problems = (Problem(INVALID, f"{path}.{place}", fault) for place, fault in faults)
        self.problems += (each for each in problems if each.path not in unknown)

    def _check_braces(self, site: Site) -> str:
        """Only where something is named. Contents and arguments may be another tool's template."""
        if site.path.endswith(_NAMING_FIELDS):
            local = self._locals(site.path)
            with suppress(BadExpression):  # It is reported with the site's own expressions.
                for each in site.lookalikes:
                    if references.would_work(each, self.declared, local):
                        self._report(site.path, _NO_DOLLAR.replace("...", each.text))
                        break
        return site.text

    def _filled(
        self, shape: Any, raw: dict[str, Any], where: str, local: Locals
    ) -> tuple[Any, list[Site]]:
        """The document, if it is valid, and the places in it that have only a sample."""
        sampled: list[Site] = []

        def value_at(site: Site) -> Any:
            is_refused = site.path.startswith(f"{where}.limit") and not self._is_a_key(site)
            place = site.path.removeprefix(f"{where}.") if shape is Request else ""
            if not is_refused and (value := self._known_value(site, local, place)) is not None:
                return value
            sampled.append(site)
            return samples.sample_for(site)

        filled = templates.transform(shape, raw, where, value_at)
        part, faults = validate(shape, filled, INVALID, where)
        unknown = {site.path for site in sampled}
        self.problems += (fault for fault in faults if fault.path not in unknown)
        return part, sampled

    def _defer(self, where: str, shape: Any, raw: dict[str, Any], local: Locals) -> None:
        part, sampled = self._filled(shape, raw, where, local)
        if self.declared.secrets and not self.problems:
            raw = secrecy.under_one_root(raw, self.declared.secrets)
        self.deferred[where] = stored.encode_template(raw)
        if isinstance(part, Request) and part.limit and not self.problems:
            self._note_limits(part.limit, raw["limit"], f"{where}.limit")
        if part:
            # A key has no bearing on the policy, so its sample excuses no denial.
            self.judge(part, where, [s for s in sampled if not s.path.startswith(f"{where}.limit")])

    def _field(self, site: Site, node_path: str) -> Any:
        """For one of the node's own."""
        if site.path.removeprefix(f"{node_path}.") not in NODE_FIELDS and site.shape is not Request:
            remedy = "write its value out. Expressions work in requests, predicates and prompts"
            self._report(site.path, f"takes no ${{{{ }}}}; {remedy}")
        elif (value := self._known_value(site, {})) is not None:
            return value
        return samples.sample_for(site)

    def _known_value(self, site: Site, local: Locals, place: str = "") -> Any:
        """Checks its expressions. None unless the inputs are enough to give it a value.

        `place` is where it is within a request.
        """
        try:
            expressions = site.expressions
        except BadExpression as bad:
            self._report(site.path, str(bad))
            return None
        for expression in expressions:
            self._note(expression, site.path, local)
        roots = {path[:1] for expression in expressions for path in expression.paths}
        if secrets := [e for e in expressions if secrecy.is_read_by(e, self.declared.secrets)]:
            for each in (e for e in secrets if not secrecy.may_stand(e, place)):
                self._report(site.path, str(BadExpression(each.text, secrecy.MISPLACED)))
        elif _is_structure(site):
            self._report(site.path, "must be written out; an expression gives only a field's value")
        elif not (site.is_one_expression or site.takes_text or site.shape is Any):
            self._report(site.path, "takes no text; write one ${{ }}, with nothing around it")
        elif not roots or (roots == {("inputs",)} and self.inputs is not None):
            self.used_inputs |= bool(roots)
            try:
                return site.value({"inputs": self.inputs})
            except BadExpression as bad:  # It will fail its node, if that runs.
                if self.is_new and isinstance(bad, Misleading):
                    self._report(site.path, str(bad))
        return None

    def _note(self, expression: Expression, path: str, local: Locals) -> None:
        faults = list(references.faults_in(expression, self.declared, local))
        if self.is_new and not faults:
            faults += references.misread_fields(expression, self.declared, local)
        for fault in faults:
            self._report(path, fault)
        siblings = references.siblings_in(local)
        self.named += ((n, path) for n in references.nodes_named(expression) if n not in siblings)

    def _locals(self, where: str) -> Locals:
        if self.node["type"] != "compensation":
            return _locals(self.node, where)
        batch = self.declared.nodes.get(str(self.node.get("forNodeId")))
        if bodies.position_of(batch, self.node.get("forRequestId")) is None:
            return {}
        return bodies.locals_at(batch, len(bodies.requests_of(batch)))

    def _report(self, path: str, message: str) -> None:
        self.problems.append(Problem("expression_invalid", path, message))


def _locals(node: dict[str, Any], where: str) -> Locals:
    if (found := _IN_A_LIST.match(where, where.find("."))) is None:
        return {}
    key, branch, position = found[1], found[2], int(found[3])
    requests = node[key][int(branch)] if branch else node[key]
    # Before a loop's first request comes its last.
    previous = {"previous": layouts.of_request(requests[position - 1])}
    if node["type"] == "bounded_loop":
        return {"index": None, **previous}
    each = bodies.locals_at(node, position) if node["type"] == "for_each" else {}
    return {**each, **previous} if position else each


def _is_structure(site: Site) -> bool:
    shape = get_args(site.shape)[0] if get_origin(site.shape) is tuple else site.shape
    is_tag = get_origin(shape) is Literal and site.path.endswith(_TAGS)
    return bool(is_tag or shapes.is_document(shape) or shapes.tagged(shape))
