"""Finding where an expression or a predicate reads a field that a result never has."""

from collections.abc import Iterator
from functools import reduce
from typing import TYPE_CHECKING

from melra.evidence import predicates as p
from melra.evidence.lookup import BODY_KEYS
from melra.spec import layouts
from melra.spec.layouts import Fields, Layout, of_item
from melra.spec.request import Request
from melra.spec.suggestions import suggest

if TYPE_CHECKING:  # A lone request has no expressions, and need not load JMESPath.
    from melra.spec.syntax import Tree

_IMPLIED = {p.ExitCode: "exitCode", p.UrlMatches: "url", p.PageContains: "text"}
_REPLY = layouts.of_operation("http", "request")


def in_expression(tree: "Tree", context: Layout) -> list[str]:
    reader = _Reader()
    reader.layout_of(tree, context)
    return reader.faults


def in_evidence(request: Request) -> Iterator[tuple[str, str]]:
    """The place of each fault within the request, and its message."""
    result = layouts.of_operation(request.operation.kind, request.operation.action)
    lists = (request.required_evidence, request.reconciliation)
    for key, predicates in zip(("requiredEvidence", "reconciliation"), lists, strict=True):
        for index, predicate in enumerate(predicates):
            for place, fault in in_predicate(predicate, result):
                yield f"{key}[{index}].{place}", fault


def in_predicate(predicate: p.Predicate, result: Layout) -> Iterator[tuple[str, str]]:
    """The key that has each fault, and its message."""
    match predicate:
        case p.ResultEquals() | p.ResultContains():
            yield from _in_path("path", predicate.path, result)
        case p.ResourceMatches():
            yield from _in_path("path", predicate.path, _REPLY)
            for path in p.RESULT_FIELD.findall(predicate.url):
                yield from _in_path("url", path, result)
        case _ if (name := _IMPLIED.get(type(predicate))) and isinstance(result, Fields):
            if name not in result:
                remedy = f"Use result_equals, with one of: {', '.join(result)}"
                yield "type", f"tests {name!r}, which that result does not have. {remedy}"


def _in_path(place: str, path: str, layout: Layout) -> Iterator[tuple[str, str]]:
    reader, names = _Reader(), path.split(".")
    if names[0] == "json" and isinstance(layout, Fields) and layout.keys() & BODY_KEYS:
        return
    for name in names:
        layout = of_item(layout) if isinstance(layout, list) else reader.field(layout, name)
    yield from ((place, fault) for fault in reader.faults)


class _Reader:
    """Goes through an expression as JMESPath would, with layouts in place of values."""

    def __init__(self) -> None:
        self.faults: list[str] = []

    def field(self, layout: Layout, name: str) -> Layout:
        if isinstance(layout, Fields) and name not in layout:
            remedy = suggest(name, layout) if layout else "That node has only a `status`"
            if name in ("json", "body") and (text := layout.keys() & BODY_KEYS):
                remedy = f"Its text is in {min(text)!r}"
            self.faults.append(f"reads {name!r}, which that result does not have. {remedy}")
        return None if layout is None or isinstance(layout, list) else layout.get(name)

    def layout_of(self, tree: "Tree", given: Layout) -> Layout:
        parts = tree["children"]
        match tree["type"]:
            case "field":
                return self.field(given, tree["value"])
            case "current" | "identity":
                return given
            case "index":
                return of_item(given, tree["value"])
            case "slice":
                return [of_item(given)]
            case "flatten":
                item = of_item(self.layout_of(parts[0], given))
                return [of_item(item) if isinstance(item, list) else item]
            case "subexpression" | "index_expression" | "pipe":
                return reduce(lambda layout, part: self.layout_of(part, layout), parts, given)
            case "projection" | "filter_projection":
                item = of_item(self.layout_of(parts[0], given))
                each, *_ = [self.layout_of(part, item) for part in parts[1:]]
                return [each]
            case "function_expression":
                return self._call(tree["value"], parts, given)
            case "value_projection":
                parts = parts[:1]
        for part in parts:
            self.layout_of(part, given)
        return None

    def _call(self, name: str, arguments: list["Tree"], given: Layout) -> Layout:
        values = [self.layout_of(each, given) for each in arguments if each["type"] != "expref"]
        item = of_item(values[0])
        keys = (each["children"][0] for each in arguments if each["type"] == "expref")
        mapped = [self.layout_of(key, item) for key in keys]
        if name in ("sort_by", "reverse"):
            return [item]
        return mapped if name == "map" else item if name in ("max_by", "min_by") else None
