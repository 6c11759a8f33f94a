"""A for_each's items: reading its table, and matching a second reading with the first."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from msgspec import json
from msgspec.structs import replace

from melra.core import commands as cmd
from melra.core.batches import name_of
from melra.core.machines.task import TaskStatus
from melra.core.plan import ForEach
from melra.core.state import Node
from melra.core.values import Fault, Ruling
from melra.effects.file.table_model import Table
from melra.effects.file.tables import read_table
from melra.engine.prepared import PreparedRequest, decide
from melra.engine.runtime import Runtime
from melra.errors import MelraError
from melra.evidence.redaction import scrub
from melra.policy.model import Policy
from melra.spec.bodies import reading_of
from melra.spec.request import read_request
from melra.spec.suggestions import suggest


class Item(NamedTuple):
    line: int  # 0 unless it is from a file
    value: bytes
    key: str

    @property
    def identity(self) -> str | bytes:
        return self.key or self.value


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


def preparation(node: Node, read: Callable[[], list[Item]]) -> list[cmd.Command]:
    assert isinstance(node.plan, ForEach)
    try:
        plan = _merged(node, node.plan, read()) if node.lanes else _with_items(node.plan, read())
    except MelraError as error:
        return [cmd.FailNode(node.id, Fault(error.code, scrub(error.message)))]
    return [cmd.PrepareNode(node.id, plan)]


def _with_items(plan: ForEach, items: list[Item]) -> ForEach:
    if len(items) > plan.max_items:
        counts = f"there are {len(items):,}, and maxItems is {plan.max_items:,}"
        raise MelraError("expression_failed", f"items: {counts}; raise maxItems, or give fewer")
    lines, values, keys = zip(*items, strict=True) if items else ((), (), ())
    return replace(plan, items=values, keys=keys * any(keys), lines=lines * any(lines))


def _merged(node: Node, plan: ForEach, reading: list[Item]) -> ForEach:
    """Each item keeps its lane. One that has not landed becomes what the table now has for it."""
    fresh, before = dict(zip(_identities(reading), reading, strict=True)), list(_items_in(plan))
    items, were_dropped = before[: len(node.lanes)], set(plan.dropped)
    # Of equal rows with no key, those that are still there stand for those that have landed.
    lanes = sorted(node.lanes, key=lambda at: (not _has_landed(node, at), at in were_dropped))
    dropped, lost = [], []
    for index, identity in zip(lanes, _identities([items[at] for at in lanes]), strict=True):
        has_ended = node.lanes[index].status is TaskStatus.VERIFIED_SUCCESS
        has_landed, now = _has_landed(node, index), fresh.get(identity)
        if has_landed and now is None:
            lost.append(index)
        # One that ended with nothing done needs a new lane, if it is back or has changed.
        is_stale = index in were_dropped or now is None or now.value != items[index].value
        if (has_ended and not has_landed and is_stale) or (not has_ended and now is None):
            dropped.append(index)
        elif fresh.pop(identity, None) and now and not has_ended:
            items[index] = now
    not_begun = {item.identity for item in before[len(items) :]}
    new = (item for item in fresh.values() if item.identity not in not_begun)
    if lost and (suspect := next(new, None)):
        raise _may_be_a_repeat(plan, lost[0], suspect)
    return replace(_with_items(plan, [*items, *fresh.values()]), dropped=tuple(sorted(dropped)))


def _key_of(row: Any, key: str, place: str) -> str:
    value = row.get(key) if isinstance(row, dict) else None
    if isinstance(value, str | int) and str(value).strip():
        return str(value)
    if isinstance(row, dict) and key not in row:
        raise MelraError("item_key_invalid", f"{place} has no {key!r}. {suggest(key, row)}")
    message = f"{place} needs text or a whole number as its {key!r}; give it one, or remove it"
    raise MelraError("item_key_invalid", message)


def _items_in(plan: ForEach) -> Iterator[Item]:
    for index, value in enumerate(plan.items):
        line, key = plan.lines[index] if plan.lines else 0, plan.keys[index] if plan.keys else ""
        yield Item(line, value, key)


def _identities(items: list[Item]) -> Iterator[tuple[str | bytes, int]]:
    seen = Counter[str | bytes]()
    for item in items:
        seen[item.identity] += 1
        yield item.identity, seen[item.identity]


def _has_landed(node: Node, index: int) -> bool:
    """In whole or in part. A lane that has a task here holds a change that fell short."""
    lane = node.lanes[index]
    return bool(lane.last_success or lane.task_id)


def _may_be_a_repeat(plan: ForEach, gone: int, new: Item) -> MelraError:
    what = "its key" if plan.keys else "it"
    return MelraError(
        "table_changed",
        f"the row that was {name_of(plan, gone, exact=False)} has landed, and is no longer there "
        f"as it was. {f'Line {new.line}' if new.line else 'Another item'} is new, and could be the "
        f"same, so nothing was sent. Put {what} back as it was, and retry",
    )
