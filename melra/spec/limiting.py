"""The limits of a whole definition: its own, those of its nodes, and whether they all agree."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from melra.errors import Problem
from melra.spec import definition as d
from melra.spec import shapes, templates
from melra.spec.deferring import INVALID, Deferral
from melra.spec.expressions import BadExpression
from melra.spec.limit import Limit, Limits
from melra.spec.request import Request
from melra.spec.validation import validate

Placed = tuple[str, Limit]  # with the path of its `limit`
_KEY = "limit"
_LOCALS = {"for_each": ("item", "index"), "bounded_loop": ("index",)}


def of_the_run(raw: Any, deferral: Deferral, *, expands: bool) -> Limits:
    """With their keys filled in, if the deferral has the inputs. It is given any problems."""
    if raw is None or not deferral.check_limits(raw, _KEY, {}, expands=expands):
        return ()

    def key_at(site: templates.Site) -> Any:
        try:
            for each in site.expressions:
                if any(path[0] != "inputs" for path in each.paths):
                    raise BadExpression(each.text, "may read only `inputs`, as nothing has run yet")
            return site.text if deferral.inputs is None else site.value({"inputs": deferral.inputs})
        except BadExpression as bad:
            deferral.problems.append(Problem("expression_invalid", site.path, str(bad)))
            return ""

    filled = templates.transform(Limits, raw, _KEY, key_at) if expands else raw
    limits, faults = validate(Limits, filled, INVALID, _KEY)
    deferral.problems += faults
    return limits or ()


def handed_down(node: dict[str, Any], path: str, deferral: Deferral, *, expands: bool) -> Any:
    """A copy in which each of the node's requests has the node's limits, after its own."""
    shape = shapes.narrowed(d.Node, node)
    if node.get(_KEY) is None or shapes.inside(shape, _KEY) is None:
        return node
    local = dict.fromkeys(_LOCALS.get(node["type"], ()))
    is_sound = deferral.check_limits(node[_KEY], f"{path}.{_KEY}", local, expands=expands)
    rest = {key: value for key, value in node.items() if key != _KEY}
    return _with_limits(shape, rest, _listed(node[_KEY])) if is_sound else rest


def disagreements(placed: Sequence[Placed]) -> Iterator[Problem]:
    first: dict[str, Placed] = {}
    held = {(each.name, each.key) for path, each in placed if path == _KEY and each.concurrency}
    told = set[tuple[str, str]]()
    for path, limit in placed:
        where, earlier = first.setdefault(limit.name, (path, limit))
        if not earlier.terms(0).agrees_with(limit.terms(0)):
            fault = f"has other numbers for {limit.name!r} than `{where}` has; make them the same"
        elif path != _KEY and (limit.name, limit.key) in held:
            fault = (
                f"needs a place in {limit.name!r}, as its own run does, so they would wait for "
                "each other for ever; give one of them another limit"
            )
        else:
            continue
        if (limit.name, fault) not in told:
            told.add((limit.name, fault))
            yield Problem(INVALID, path, fault)


def _with_limits(shape: Any, raw: Any, limits: list[Any]) -> Any:
    if shape is Request and isinstance(raw, Mapping):
        return {**raw, _KEY: [*_listed(raw.get(_KEY)), *limits]}
    if isinstance(raw, list):
        return [_with_limits(shapes.inside(shape, 0), each, limits) for each in raw]
    if isinstance(raw, dict) and shapes.is_document(shape):
        return {k: _with_limits(shapes.inside(shape, k), v, limits) for k, v in raw.items()}
    return raw


def _listed(raw: Any) -> list[Any]:
    return [] if raw is None else raw if isinstance(raw, list) else [raw]
