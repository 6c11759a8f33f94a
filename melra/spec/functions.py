"""The functions that an expression may call: JMESPath's, and a few of our own for text."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

import jmespath
import msgspec
from jmespath import functions, visitor

from melra.document import MAX_PATH_CHARS
from melra.evidence.inexact import Guarded, guarded_json, whole
from melra.spec import durations
from melra.spec.shapes import children
from melra.spec.source.limits import MAX_DEPTH

Joins = dict[str, set[tuple[int, int]]]  # where each part of a joined text starts and ends
_LINE_END = re.compile(r"[\r\n]+")


class NotADuration(Exception):
    pass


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

    @functions.signature({"types": ["string"]})
    def _func_trim(self, text: str) -> str:
        return text.removeprefix("\ufeff").strip()

    @functions.signature({"types": ["string"]}, {"types": ["string"]})
    def _func_split(self, text: str, separator: str) -> list[str]:
        return text.split(separator) if text and separator else list(text)

    @functions.signature({"types": ["string"]})
    def _func_lines(self, text: str) -> list[str]:
        # Not splitlines(), which also breaks at a form feed or U+2028 inside a line.
        return [line for line in _LINE_END.split(text.removeprefix("\ufeff")) if line]

    @functions.signature({"types": ["string"]})
    def _func_milliseconds(self, text: str) -> int:
        if (duration := durations.milliseconds(text)) is None:
            raise NotADuration
        return duration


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


@lru_cache(maxsize=4)
def _from_masked_json(text: str) -> Any:
    return guarded_json(_from_json(text))


class _Interpreter(visitor.TreeInterpreter):
    def visit_function_expression(self, node: Any, value: Any) -> Any:
        """A masked field cannot be read, but from_json() can take the rest of what is in it."""
        if node["value"] == "from_json" and (text := self._masked_text(node["children"][0], value)):
            with suppress(msgspec.DecodeError):
                return _from_masked_json(text)
        return super().visit_function_expression(node, value)

    def _masked_text(self, node: Any, value: Any) -> str | None:
        *steps, last = node["children"] if node["type"] == "subexpression" else [node]
        for step in steps:
            value = self.visit(step, value)
        is_field = last["type"] == "field" and isinstance(value, Guarded)
        return value.masked_text(last["value"]) if is_field else None


_FUNCTIONS = _Functions()


def search(tree: Any, context: Any, using: _Functions = _FUNCTIONS) -> Any:
    return _Interpreter(jmespath.Options(custom_functions=using)).visit(tree, context)


_TABLE: dict[str, Any] = _Functions.FUNCTION_TABLE
SIGNATURES = {name: entry["signature"] for name, entry in _TABLE.items()}
