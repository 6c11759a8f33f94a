"""Editing YAML. PyYAML says where each value is, and only that much text is replaced.

Loading and dumping would lay the whole file out again, even with a library that keeps comments.
"""

import math
import re
from collections.abc import Iterator
from typing import Any

import yaml

from melra.agents.formats.editor import (
    Keys,
    Malformed,
    Span,
    line_at,
    line_before,
    splice,
    with_final_newline,
)

MAX_VALUES = 500_000

_USUAL_STEP = 2
_PLAIN = re.compile(r"[A-Za-z_/][A-Za-z0-9_/.-]*")
_NOT_TEXT = {"true", "false", "null", "yes", "no", "on", "off", "y", "n"}


class _Loader(yaml.SafeLoader):
    """It keeps an app's own tags, and what only looks like a date, as something to compare."""

    def construct_opaque(self, node: yaml.Node) -> tuple[str, str]:
        return node.tag, yaml.serialize(node)


for _tag in (None, "tag:yaml.org,2002:timestamp", "tag:yaml.org,2002:value"):
    _Loader.add_constructor(_tag, _Loader.construct_opaque)


class YamlEditor:
    def load(self, text: str) -> Any:
        try:
            loader = _Loader(text)
            if (root := loader.get_single_node()) is None:
                return None
            _check(root)
            return loader.construct_document(root)
        except yaml.MarkedYAMLError as error:
            why = ", ".join(filter(None, (error.context, error.problem)))
            mark = error.problem_mark
            line = line_at(text, min(mark.index, len(text.rstrip()))) if mark else None
            raise Malformed(why, line) from None
        except yaml.reader.ReaderError as error:
            raise Malformed("there is a control character", line_at(text, error.position)) from None
        except (ValueError, KeyError, IndexError) as error:
            raise Malformed(f"a value does not fit its type ({error})", None) from None

    def line_of(self, text: str, keys: Keys) -> int | None:
        root = _spans(text)
        return line_at(text, root.nearest(keys).lead) if root else None

    def put(self, text: str, keys: Keys, value: Any) -> str:
        root = _spans(text)
        if root is None:
            return with_final_newline(text) + _block(value, 0, _USUAL_STEP)
        step = _step_of(text, root)
        if not keys or not (root.children or root.is_block):
            whole = {keys[0]: value} if keys else value
            return _insert(splice(text, root.start, root.end, ""), root.start, 0, whole, step)
        parent, key = root.at(keys[:-1]), keys[-1]
        if key in parent.children:
            return _replace(text, parent, key, value, step)
        addition = {key: value} if isinstance(key, str) else [value]
        if parent.is_block:
            column = _column_of(text, parent)
            end = _after_comments(text, parent.end, column if parent is root else max(column, 1))
            return _insert(text, end, column, addition, step)
        if parent.children:
            return splice(text, parent.last.end, parent.last.end, f", {_flow(addition)[1:-1]}")
        return _replace(text, root.at(keys[:-2]), keys[-2], addition, step)


def _replace(text: str, parent: Span, key: str | int, value: Any, step: int) -> str:
    old = parent.children[key]
    end = len(text[: old.end].rstrip())  # a block scalar ends after its line breaks
    if parent.is_block and isinstance(key, str):
        start = text.index(":", old.lead) + 1
        if value and isinstance(value, dict | list):
            column = _column_of(text, parent) + step
            return _insert(splice(text, start, end, ""), start, column, value, step)
        if old.is_block or old.start == old.end:
            return splice(text, start, end, f" {_flow(value)}")
    return splice(text, old.start, end, _flow(value))


def _insert(text: str, after: int, column: int, value: Any, step: int) -> str:
    """As a block, at the next start of a line."""
    at = _next_line(text, after)
    return with_final_newline(text[:at]) + _block(value, column, step) + text[at:]


def _next_line(text: str, index: int) -> int:
    if index == 0 or text[index - 1] == "\n":
        return index
    return text.find("\n", index) + 1 or len(text)


def _after_comments(text: str, index: int, column: int) -> int:
    """Comments that are indented like a block belong to it, and not to what is added."""
    comments = re.compile(rf"(?:(?:[ \t\r]*\n)* {{{column},}}#.*(?:\n|\Z))*")
    found = comments.match(text, _next_line(text, index))
    return found.end() if found else index


def _column_of(text: str, block: Span) -> int:
    is_list = 0 in block.children
    lead = text.rindex("-", 0, block.first.lead) if is_list else block.first.lead
    return len(line_before(text, lead))


def _step_of(text: str, root: Span) -> int:
    nested = (each for each in root.children.values() if each.is_block and 0 not in each.children)
    steps = (_column_of(text, each) - _column_of(text, root) for each in nested)
    return next(steps, _USUAL_STEP)


def _block(value: Any, column: int, step: int) -> str:
    margin, lines = " " * column, []
    if isinstance(value, list):
        for item in value:
            is_nested = item and isinstance(item, dict)
            body = _block(item, column + 2, step).lstrip(" ") if is_nested else _flow(item) + "\n"
            lines.append(f"{margin}- {body}")
    else:
        for key, item in value.items():
            is_nested = item and isinstance(item, dict | list)
            body = "\n" + _block(item, column + step, step) if is_nested else f" {_flow(item)}\n"
            lines.append(f"{margin}{_flow(key)}:{body}")
    return "".join(lines)


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    if not isinstance(value, str):
        return str(value).lower()
    # Whatever YAML 1.1 or 1.2 might take for something else is quoted.
    if _PLAIN.fullmatch(value) and value.lower() not in _NOT_TEXT:
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=math.inf).rstrip("\n")


def _spans(text: str) -> Span | None:
    """From events, because a composed alias has the place of its anchor and not its own."""
    events = yaml.parse(text, yaml.SafeLoader)
    first = next((each for each in events if isinstance(each, yaml.NodeEvent)), None)
    return _span(first, events) if first else None


def _span(event: Any, events: Iterator[Any]) -> Span:
    span = Span(event.start_mark.index, event.end_mark.index, lead=event.start_mark.index)
    if not isinstance(event, yaml.CollectionStartEvent):
        return span
    span.is_block = not event.flow_style
    while not isinstance(inner := next(events), yaml.CollectionEndEvent):
        child = _span(inner, events)
        key: str | int = len(span.children)
        if isinstance(event, yaml.MappingStartEvent):
            key = inner.value if isinstance(inner, yaml.ScalarEvent) else f"\0{child.start}"
            lead, child = child.start, _span(next(events), events)
            child.lead = lead
        span.children[key] = child
    closing: Any = inner.end_mark
    span.end = span.last.end if span.is_block else closing.index
    return span


def _check(root: yaml.Node) -> None:
    """PyYAML lets a repeated key pass, and aliases grow without limit."""
    waiting, count = [root], 0
    while waiting:
        node = waiting.pop()
        if (count := count + 1) + len(waiting) > MAX_VALUES:
            why = f"with its aliases it holds over {MAX_VALUES:,} values"
            raise Malformed(why, node.start_mark.line + 1)
        if isinstance(node, yaml.SequenceNode):
            waiting += node.value
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                    if (key.tag, key.value) in seen:
                        why = f"the key {key.value!r:.60} appears twice"
                        raise Malformed(why, key.start_mark.line + 1)
                    seen.add((key.tag, key.value))
                waiting.append(value)
