"""From a step's `for`, `key`, `concurrency` and `rate` to those of a for_each."""

import re

from melra.spec import durations, templates
from melra.spec.definition import MAX_ITEMS
from melra.spec.shapes import join
from melra.spec.steps.parts import BadStep, Field, Part, Step, literal
from melra.spec.written import as_text_where_wanted

_RATE = re.compile(r"([1-9][0-9]{0,8}) ?/ ?([0-9.]*) ?(\w+)")
_UNITS = {"sec": "s", "second": "s", "min": "m", "minute": "m", "hour": "h", "day": "d"}


def add_items(node: Part, step: Step) -> None:
    source, key = step.fields["for"], step.get("key")
    if isinstance(source.value, dict):
        rest = dict(source.value)
        if "key" in rest:
            key = Field(as_text_where_wanted(str, rest.pop("key")), join(source.path, "key"))
        if set(rest) == {"items"}:
            source = Field(rest["items"], join(source.path, "items"))
        else:
            node.put("table", Field(rest, source.path))
    if "table" not in node.data:
        node.put("items", source, _expression_for(source))
    if key and re.match(r"\$\{\{|item\.", str(key.value)):
        raise BadStep(key.path, "must be the bare name of a column or a field, as in `key: id`")
    node.put("key", key)
    node.data |= {"finish": True, "maxItems": MAX_ITEMS, "concurrency": 1}
    for name in ("concurrency", "finish"):
        node.put(name, step.get(name))


def add_rate(request: Part, rate: Field, title: str, step_id: str) -> None:
    """As a limit, so that it holds for all runs of the definition together."""
    found = _RATE.fullmatch(str(rate.value).strip())
    span = found and durations.milliseconds(f"{found[2] or 1}{_UNITS.get(found[3], found[3])}")
    if not (found and span):
        raise BadStep(rate.path, "must be a number for each span of time, as in 5/s or 100/15m")
    name = re.sub(r"[^\w.:]+", "-", f"{title[:100]}:{step_id[:99]}").lstrip("-.:")
    given = request.data.get("limit") or []
    others = given if isinstance(given, list) else [given]
    request.data["limit"] = [*others, {"name": name, "rate": int(found[1]), "perMs": span}]
    request.origins[join("limit", len(others))] = rate
    request.origins.setdefault("limit", rate)
    if isinstance(given, dict):
        request.origins["limit[0]"] = request.origins["limit"]


def _expression_for(source: Field) -> str:
    if isinstance(source.value, str):
        if re.fullmatch(r"(?!inputs\.|steps\.)[\w./-]+\.(csv|tsv|jsonl|txt)", source.value):
            raise BadStep(source.path, f"is a file; say what kind, as in {{csv: {source.value}}}")
        return source.value
    if not isinstance(source.value, list):
        raise BadStep(source.path, "must be an expression, a list, or such as {csv: users.csv}")
    if templates.has_opening(source.value):
        raise BadStep(source.path, "takes no ${{ }} in a list; write one expression: [a, b]")
    return literal(_plain(source.value))


def _plain(items: list[object]) -> list[object]:
    """A number such as `3.10` or `007` would not survive as one."""
    return [getattr(item, "spelling", item) for item in items]
