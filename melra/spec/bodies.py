"""What only a `for_each` has: its table, and the `id` and `when` of each request in its body."""

import re
from typing import Any

from melra.effects.file.table_model import Table
from melra.spec import layouts
from melra.spec.definition import NODE_ID
from melra.spec.references import SIBLINGS, Locals
from melra.spec.written import as_text_where_wanted

OWN_KEYS = ("id", "when")


def requests_of(node: Any) -> list[Any]:
    match node:
        case {"type": "for_each", "body": list(body)}:
            return body
    return []


def own(node: Any, key: str) -> list[str | None]:
    """Of each request, or else nothing."""
    found = [each.get(key) if isinstance(each, dict) else None for each in requests_of(node)]
    texts = [None if each is None else str(as_text_where_wanted(str, each)) for each in found]
    return texts if any(each is not None for each in texts) else []


def without_own(request: Any) -> Any:
    if not isinstance(request, dict) or request.keys().isdisjoint(OWN_KEYS):
        return request
    return {key: value for key, value in request.items() if key not in OWN_KEYS}


def locals_at(node: Any, position: int) -> Locals:
    """What can be read in an item, by what comes after that many of its requests."""
    earlier = zip(own(node, "id")[:position], requests_of(node), strict=False)
    siblings = {name: layouts.of_request(request) for name, request in earlier if name}
    return {"item": None, "index": None} | ({SIBLINGS: siblings} if siblings else {})


def position_of(node: Any, name: Any) -> int | None:
    names = own(node, "id")
    return names.index(name) if isinstance(name, str) and name in names else None


def fault_of_id(name: str, position: int, node: Any, nodes: Any) -> str | None:
    if not re.fullmatch(NODE_ID, name):
        return "must be letters, digits and `_`; after the first, also `-` and `.`"
    # A request that shares the id of its own node hides that from the rest of its item.
    is_taken = (name in nodes and name != node.get("id")) or position_of(node, name) != position
    return f"{name!r} is the id of something else too; rename one of them" if is_taken else None


def reading_of(table: Table) -> dict[str, Any]:
    """The request by which the policy judges it."""
    action = "list" if table.glob else "read"
    operation = {"kind": "file", "action": action, "path": table.path}
    return {"goal": "Read the items", "operation": operation}
