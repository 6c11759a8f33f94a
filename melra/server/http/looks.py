"""One route of the JSON API, and reading its query."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from melra.errors import Refused
from melra.shown import Json


class Look(NamedTuple):
    """`GET /api/PATH` calls `view(scope, *ids, **query)` on a thread. The query's values are text.

    `scope` is a `ViewerScope`, and the ids are the parts of the path that are in braces.
    """

    path: str
    view: Callable[..., Json]
    parameters: Sequence[str] = ()
    is_for_operator: bool = False  # `melra serve` then has no such route


class Act(NamedTuple):
    """`POST /api/PATH` calls `perform(*ids, body)`, one at a time. Only the operator has these."""

    path: str
    perform: Callable[..., Json]
    body: Any  # its type, for msgspec


def whole_number(name: str, text: str, least: int, most: int) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 20 and least <= int(text) <= most):
        raise invalid_query(f"{name} must be a whole number from {least} to {most:,}")
    return int(text)


def invalid_query(message: str) -> Refused:
    return Refused("query_invalid", message)
