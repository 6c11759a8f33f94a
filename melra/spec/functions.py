"""The functions that an expression may call: JMESPath's, and `from_json()`."""

from functools import lru_cache
from typing import Any

import jmespath
import msgspec
from jmespath import functions

from melra.document import MAX_PATH_CHARS
from melra.evidence.inexact import Guarded, whole
from melra.spec.shapes import children
from melra.spec.source.limits import MAX_DEPTH

Joins = dict[str, set[tuple[int, int]]]  # where each part of a joined text starts and ends


class _Functions(functions.Functions):
    def call_function(self, function_name: str, resolved_args: Any) -> Any:
        for each in resolved_args:
            # The others read an object's fields one at a time, or pass it on as it is.
            if function_name == "to_string" or (
                isinstance(each, Guarded) and function_name != "not_null"
            ):
                whole(each)
        return super().call_function(function_name, resolved_args)

    @functions.signature({"types": ["string"]})
    def _func_from_json(self, text: str) -> Any:
        return _from_json(text)


class JoinRecorder(_Functions):
    """Notes how each text that is short enough to be a path was joined."""

    def __init__(self) -> None:
        self.joins: Joins = {}

    def call_function(self, function_name: str, resolved_args: Any) -> Any:
        result = super().call_function(function_name, resolved_args)
        if function_name == "join" and len(result) <= MAX_PATH_CHARS:
            separator, parts = resolved_args
            spans, offset = set(), 0
            for part in parts:
                inner = {(0, len(part)), *self.joins.get(part, ())}
                spans |= {(offset + start, offset + end) for start, end in inner}
                offset += len(part) + len(separator)
            self.joins.setdefault(result, set()).update(spans)
        return result


# Each item of a for_each may parse the same long text.
@lru_cache(maxsize=4)
def _from_json(text: str) -> Any:
    value = msgspec.json.decode(text.removeprefix("\ufeff"))
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        if not (level := [inner for each in level for _, inner in children(each)]):
            return value
    raise RecursionError


OPTIONS = jmespath.Options(custom_functions=_Functions())
_TABLE: dict[str, Any] = _Functions.FUNCTION_TABLE
SIGNATURES = {name: entry["signature"] for name, entry in _TABLE.items()}
