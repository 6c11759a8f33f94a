"""A for_each's items: reading its table, naming them by their key, and giving them to its plan."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec import json
from msgspec.structs import replace

from melra.core import commands as cmd
from melra.core.plan import Earlier, ForEach
from melra.core.state import Node, State
from melra.core.values import Fault, Ruling
from melra.effects.file.table_model import Table
from melra.effects.file.tables import read_table
from melra.engine.mending import Item, Mending
from melra.engine.prepared import PreparedRequest, decide
from melra.engine.runtime import Runtime
from melra.errors import MelraError
from melra.evidence.redaction import scrub
from melra.policy.model import Policy
from melra.spec import stored
from melra.spec.bodies import reading_of
from melra.spec.request import read_request
from melra.spec.suggestions import suggest
from melra.spec.templates import Site, sole_expression, transform


def items_of(
    runtime: Runtime, root: str, policy: Policy, table: Table, key: str | None = None
) -> list[Item]:
    """It is read under the policy, as a probe is. Raises `MelraError`."""
    request = read_request(reading_of(table), table.path)
    prepared = PreparedRequest.of(runtime, request, root, policy=policy)
    if (decision := decide(runtime.journal, policy, prepared.case())).ruling is Ruling.DENY:
        raise MelraError(decision.reason, str(decision.detail))
    rows = read_table(table, prepared.workspace)
    return keyed(((0, row) for _, row in rows) if table.glob else rows, key)


def keyed(rows: Iterable[tuple[int, Any]], key: str | None) -> list[Item]:
    items, places = list[Item](), dict[str, str]()
    for index, (line, row) in enumerate(rows):
        name = ""
        if key is not None:
            place = f"line {line}" if line else f"item {index}"
            name = _key_of(row, key, place)
            if (first := places.setdefault(name, place)) is not place:
                message = f"{place} has the same {key!r} as {first}; a key must name one item"
                raise MelraError("item_key_invalid", message)
        items.append(Item(line, json.encode(row), name))
    return items


def preparation(state: State, node: Node, read: Callable[[], list[Item]]) -> list[cmd.Command]:
    plan = node.plan
    assert isinstance(plan, ForEach)
    try:
        if items := read():
            _refuse_unknown_columns(node, plan, items[0])
        if not node.lanes:
            return [cmd.PrepareNode(node.id, _with_items(plan, items))]
        mending = Mending(state, node, plan, items)
        dropped, earlier = (
            tuple(sorted(mending.dropped)),
            sorted(mending.earlier, key=Earlier.until),
        )
        plan = replace(_with_items(plan, mending.items), dropped=dropped, earlier=tuple(earlier))
    except MelraError as error:
        return [cmd.FailNode(node.id, Fault(error.code, scrub(error.message)))]
    return [cmd.PrepareNode(node.id, plan, tuple(mending.rewinds))]


def _with_items(plan: ForEach, items: list[Item]) -> ForEach:
    if len(items) > plan.max_items:
        counts = f"there are {len(items):,}, and maxItems is {plan.max_items:,}"
        raise MelraError("expression_failed", f"items: {counts}; raise maxItems, or give fewer")
    lines, values, keys = zip(*items, strict=True) if items else ((), (), ())
    return replace(plan, items=values, keys=keys * any(keys), lines=lines * any(lines))


def _refuse_unknown_columns(node: Node, plan: ForEach, row: Item) -> None:
    """A mistyped one would fail every row, or in a `when` would skip each without a word."""
    own, columns = stored.decode_expressions(node.terms.expressions or b""), json.decode(row.value)
    if "csv" not in (own.table or {}):
        return
    read = [path for each in own.whens or () if each for path in sole_expression(each).paths]

    def note(site: Site) -> None:
        read.extend(each.whole_path or () for each in site.expressions)

    transform(Any, [*map(stored.as_written, filter(stored.is_template, plan.body))], "", note)
    for name in (path[1] for path in read if path[:1] == ("item",) and path[1:]):
        if name not in columns:
            message = f"the definition reads the column {name!r}, which the table does not have"
            raise MelraError("table_invalid", f"{message}. {suggest(name, columns)}")


def _key_of(row: Any, key: str, place: str) -> str:
    value = row.get(key) if isinstance(row, dict) else None
    if isinstance(value, str | int) and str(value).strip():
        return str(value)
    if isinstance(row, dict) and key not in row:
        raise MelraError("item_key_invalid", f"{place} has no {key!r}. {suggest(key, row)}")
    message = f"{place} needs text or a whole number as its {key!r}; give it one, or remove it"
    raise MelraError("item_key_invalid", message)
