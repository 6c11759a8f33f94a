"""Editing JSON, JSONC and JSON5. What is added is plain JSON, which all three accept."""

import json
import re
from dataclasses import dataclass
from typing import Any

from melra.agents.formats.editor import Keys, Span, line_at, line_before, splice, with_final_newline
from melra.agents.formats.json_syntax import Dialect, parse, skip_gap

_USUAL_INDENT = "  "
# Controls, JavaScript's line ends and halves of surrogate pairs, which `json` would leave raw.
_UNSEEN = re.compile(r"[\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_REST_OF_LINE = re.compile(r"[ \t]*(?=\r?\n)")


@dataclass(frozen=True)
class JsonEditor:
    dialect: Dialect

    def load(self, text: str) -> Any:
        return parse(text, self.dialect)[0]

    def line_of(self, text: str, keys: Keys) -> int | None:
        root = parse(text, self.dialect)[1]
        return line_at(text, root.nearest(keys).lead) if root else None

    def put(self, text: str, keys: Keys, value: Any) -> str:
        root = parse(text, self.dialect)[1]
        if root is None:
            return with_final_newline(text) + _render(value, "", _USUAL_INDENT) + "\n"
        step = _step_of(text, root)
        if keys and keys[-1] not in (parent := root.at(keys[:-1])).children:
            return self._append(text, parent, keys[-1], value, step)
        old = root.at(keys)
        return splice(text, old.start, old.end, _render(value, _margin(text, old.lead), step))

    def _append(self, text: str, parent: Span, key: str | int, value: Any, step: str | None) -> str:
        label = f"{_render(key)}: " if isinstance(key, str) else ""
        if not parent.children:
            if step is None:
                return splice(text, parent.end - 1, parent.end - 1, label + _render(value))
            margin = _margin(text, parent.lead) + step
            return _add_line(text, parent, margin + label + _render(value, margin, step))

        last = parent.last
        margin = line_before(text, last.lead)
        if margin.strip():
            return splice(text, last.end, last.end, f", {label}{_render(value)}")
        line = margin + label + _render(value, margin, step)
        if text[skip_gap(text, last.end, self.dialect)] == ",":
            return _add_line(text, parent, line + ",")
        return splice(_add_line(text, parent, line), last.end, last.end, ",")


def _add_line(text: str, parent: Span, line: str) -> str:
    """Last in the container, and so after any comment about the member before."""
    closing = parent.end - 1
    content_end = len(text[:closing].rstrip())
    if rest := _REST_OF_LINE.match(text, content_end):
        line_end = text.index("\n", rest.end()) + 1
        return splice(text, line_end, line_end, line + "\n")
    return splice(text, content_end, closing, f"\n{line}\n{_margin(text, parent.lead)}")


def _step_of(text: str, root: Span) -> str | None:
    """One level of the file's indentation. None if it is all on one line."""
    if not root.children:
        return _USUAL_INDENT
    before = line_before(text, root.first.lead)
    if before.strip():
        return _USUAL_INDENT if "\n" in text[root.start : root.end] else None
    return before.removeprefix(_margin(text, root.start))


def _margin(text: str, index: int) -> str:
    before = line_before(text, index)
    return before[: len(before) - len(before.lstrip(" \t"))]


def _render(value: Any, margin: str = "", step: str | None = None) -> str:
    if step is None or not value or not isinstance(value, dict):
        text = json.dumps(value, ensure_ascii=False)
        return _UNSEEN.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
    inner = margin + step
    members = (
        f"{inner}{_render(key)}: {_render(each, inner, step)}" for key, each in value.items()
    )
    return "{\n" + ",\n".join(members) + f"\n{margin}}}"
