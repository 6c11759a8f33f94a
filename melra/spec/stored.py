"""How templates and a node's own expressions are kept in a plan, where the core sees only bytes."""

import json
from typing import Any, NamedTuple

_TEMPLATE = b"$"  # no request begins with it
_LISTS = ("whenTrue", "whenFalse", "branches", "body")
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


class NodeExpressions(NamedTuple):
    when: str | None
    items: str | None
    template: dict[str, Any] | None  # the node as written, if its own fields have expressions
    # For a for_each
    table: dict[str, Any] | None = None
    key: str | None = None
    ids: list[str | None] | None = None  # these two are of each request in its body
    whens: list[str | None] | None = None


NO_EXPRESSIONS = NodeExpressions(None, None, None)


def encode_template(raw: dict[str, Any]) -> bytes:
    return _TEMPLATE + _encode(raw)


def is_template(request: bytes) -> bool:
    return request.startswith(_TEMPLATE)


def as_written(request: bytes) -> dict[str, Any]:
    """The JSON of a request, whether it is resolved or still a template."""
    return dict(json.loads(request.removeprefix(_TEMPLATE)))


def encode_expressions(expressions: NodeExpressions) -> bytes | None:
    if expressions == NO_EXPRESSIONS:
        return None
    # A run is known by these bytes, and format 1 has only the first three.
    return _encode(expressions if any(expressions[3:]) else expressions[:3])


def decode_expressions(stored: bytes) -> NodeExpressions:
    return NodeExpressions(*json.loads(stored))


def without_requests(node: dict[str, Any], stand_in: dict[str, Any]) -> dict[str, Any]:
    """A copy that is still a valid node. Its requests are resolved one by one, later."""
    stand_ins = {key: [stand_in] for key in _LISTS} | {
        "branches": [[stand_in]],
        "request": stand_in,
    }
    return {key: stand_ins.get(key, item) for key, item in node.items()}


def _encode(value: Any) -> bytes:
    return _ENCODER.encode(value).encode()
