"""The fields that a result can have, so that planning can refuse any other.

A layout is an object's fields, a list of its items' layouts, or None where anything may be. A list
with one layout has any number of such items.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, TypeAlias

from melra.evidence.inexact import INEXACT

Layout: TypeAlias = "Mapping[str, Layout] | list[Layout] | None"


class Fields(dict[str, Layout]):
    """All that an object can have. Any other mapping gives only some of its fields."""


def _fields(names: str, **nested: Layout) -> Fields:
    return Fields(dict.fromkeys(names.split()), **nested)


_OUTPUT = "exitCode signal stdout stderr truncated sandboxRefusal keptIn"
_PAGE = (
    "success error inconclusive url title status text truncated captcha elements settled tabs "
    "dialogs popups blocked unanswered discardedDownloads newSession sandboxed untrusted"
)
_ARTIFACT = "path size sha256"
_GESTURE = "success x y element elements untrusted"
_MEMORIES = _fields("memories truncated")

# By kind and action. They include the fields that only a failure has.
RESULTS: dict[str, dict[str, Fields]] = {
    "file": {
        "list": _fields("path truncated", entries=[_fields("name type")]),
        "read": _fields("path content encoding size sha256"),
        "stat": _fields("path exists type size modifiedAt"),
        "hash": _fields("path size sha256"),
        "write": _fields("path written size sha256"),
        "move": _fields("path moved destination"),
        "mkdir": _fields("path created"),
        "delete": _fields("path deleted"),
        "snapshot": _fields("path exists saved"),
        "restore": _fields("path restored exists"),
    },
    "terminal": {
        "run": _fields(f"{_OUTPUT} timedOut success"),
        "start": _fields("jobId started pid sandboxNote"),
        "status": _fields(f"jobId running {_OUTPUT}"),
        "output": _fields(f"jobId running {_OUTPUT}"),
        "send": _fields("jobId sent"),
        "stop": _fields("jobId stopped"),
    },
    "http": {
        "request": _fields(
            "success status statusText headers content bytes truncated url method credentials json"
        )
    },
    "python": {"call": _fields("value")},
    "system": {
        "info": _fields(
            "platform release architecture hostname cpuCount totalMemoryBytes freeMemoryBytes"
        )
    },
    "memory": {
        "put": _fields("stored id expiresAt redacted evicted"),
        "search": _MEMORIES,
        "list": _MEMORIES,
        "delete": _fields("deleted count"),
        "clear": _fields("cleared"),
    },
    "browser": {
        **dict.fromkeys(("navigate", "back", "forward", "reload", "wait"), _fields(_PAGE)),
        **dict.fromkeys(("tabs", "tab_new", "tab_switch", "close"), _fields(_PAGE)),
        **dict.fromkeys(("click", "press"), _fields(_PAGE)),
        **dict.fromkeys(("type", "fill_form", "select"), _fields(f"{_PAGE} verbatim")),
        "inspect": _fields(f"{_PAGE} elementsTruncated"),
        "scroll": _fields(f"{_PAGE} scroll"),
        "screenshot": _fields(f"{_PAGE} {_ARTIFACT}"),
        "upload": _fields(f"{_PAGE} uploaded"),
        "download": _fields(f"{_PAGE} {_ARTIFACT} filename"),
    },
    "computer": {
        "capabilities": _fields(
            "success available platform tested width height actions sources missing"
        ),
        "inspect": _fields("success width height elements text unreadWindows truncated untrusted"),
        "screenshot": _fields(f"success {_ARTIFACT} x y width height elements untrusted"),
        **dict.fromkeys(("click", "move", "key"), _fields(_GESTURE)),
        "drag": _fields(f"{_GESTURE} toX toY"),
        "type": _fields(f"{_GESTURE} characters"),
        "scroll": _fields(f"{_GESTURE} notches"),
    },
}
ANSWER = _fields("value")
_NOTHING = Fields()


@lru_cache(maxsize=256)
def of_operation(kind: str, action: str) -> Layout:
    fields = RESULTS.get(kind, {}).get(action)
    return fields and Fields(fields, **{INEXACT: None})


def of_request(raw: Any) -> Layout:
    """From its JSON, which may have faults."""
    match raw:
        case {"operation": {"kind": str(kind), "action": str(action)}}:
            return of_operation(kind, action)
    return None


def of_node(raw: Any, *, may_stop_short: bool) -> Layout:
    """If it is read after a failure, any request of a list may have been the last to run."""

    def of_list(requests: Any) -> Layout:
        if not isinstance(requests, list):
            return None
        return either(map(of_request, requests if may_stop_short else requests[-1:]))

    match raw:
        case {"type": "operation" | "compensation"}:
            return of_request(raw.get("request"))
        case {"type": "condition"}:
            return either(of_list(raw.get(key, [])) for key in ("whenTrue", "whenFalse"))
        case {"type": "bounded_loop"}:
            return of_list(raw.get("body"))
        case {"type": "for_each"}:
            return Fields(results=[of_list(raw.get("body"))])
        case {"type": "parallel", "branches": [_, *_] as branches}:
            return Fields(results=list(map(of_list, branches)))
        case {"type": "human_input" | "delegation" | "receive"}:
            return ANSWER
        case {"type": "approval" | "sleep" | "checkpoint"}:
            return _NOTHING
    return None


def either(layouts: Iterable[Layout]) -> Layout:
    """Of a value that has one of these."""
    all_of_them = list(layouts)
    if len(all_of_them) == 1:
        return all_of_them[0]
    objects = [each for each in all_of_them if isinstance(each, Fields)]
    if len(objects) < len(all_of_them):
        return None
    return Fields(field for each in objects for field in each.items())


def of_item(layout: Layout, position: int | None = None) -> Layout:
    if not isinstance(layout, list):
        return None
    is_known = position is not None and -len(layout) <= position < len(layout)
    return layout[position or 0] if is_known else either(layout)
