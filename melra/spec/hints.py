"""Remedies for expressions, above all for the habits that people bring from other tools."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from jmespath.exceptions import JMESPathError

from melra.evidence.inexact import InexactField
from melra.evidence.lookup import BODY_KEYS, type_of
from melra.spec.suggestions import nearest, suggest

_AFTER = "list that one in `after`, and give it `onFailure: continue`"
_FUNCTIONS = {
    "success": "A node already runs only if its `dependsOn` completed",
    "always": f"To run however a node ended, {_AFTER}",
    "failure": f"To run after a node failed, test nodes.ID.status == 'failed', {_AFTER}",
    "tojson": "Use to_string()",
    "strip": "Use trim()",
    "splitlines": "Use lines()",
    "format": "Put ${{ }} in the text itself, or use join()",
}
_AS_INPUT = "Declare it under `inputs`, and give it when the run is planned"
_ROOTS = {
    "env": _AS_INPUT,
    "vars": _AS_INPUT,
    "matrix": "Use a for_each node, and read `item`",
    "github": "If the text is meant for another tool, write $${{ for a literal ${{",
}
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`""")
# The first that matches applies.
_SLIPS = {
    r"\.(\d+)\b(?!-)": "has a dot before a number; an item of a list is read as [{0}]",
    r"(?<!\d)\.(\w+(?:-\w+)+|\d\w*|\w*[^\x00-\x7f]\w*)": (
        'needs double quotes around that name, as in ."{0}"'
    ),
    r"[\w\]]\[''\]": 'has a name in brackets; write a.b, or a."b-c" for a name with a dash',
    r"[+/%]|\s[-*]\s": "is not JMESPath, which has no arithmetic; use sum([a, b]) or join()",
    r"\s\?\s": "is not JMESPath, which has no ?:; write condition && 'yes' || 'no'",
    r"\b(?:and|or|not)\b|[^=!<>]=[^=]|[=!]==": "is not JMESPath, which writes ==, &&, || and !",
    r"(?<![\w\[:-])-?\d": "has a bare number; a number goes in backticks, as in inputs.count > `5`",
}


def for_syntax(text: str, error: JMESPathError) -> str:
    if not text:
        return "is empty; write an expression, such as inputs.name"
    unquoted = _QUOTED.sub("''", text)
    for pattern, remedy in _SLIPS.items():
        if found := re.search(pattern, unquoted):
            return remedy.format(*found.groups())
    column = getattr(error, "lex_position", getattr(error, "lexer_position", len(text)))
    if column >= len(text):
        return "stops short; finish it, or close its brackets"
    return f"is not JMESPath, from character {column + 1} on; check it from there"


def for_function(name: str, known: Collection[str]) -> str:
    if name.lower() in _FUNCTIONS or nearest(name, known):
        return _FUNCTIONS.get(name.lower()) or suggest(name, known)
    return f"{suggest(name, known)}. {_ROOTS['github']}"


def for_root(path: tuple[str, ...], known: Collection[str]) -> str:
    root, *rest = path
    if not rest and not nearest(root, known):
        return f"{suggest(root, known)}. Text goes in single quotes: '{root}'"
    return _ROOTS.get(root) or suggest(root, known)


def for_gap(path: tuple[str, ...], context: Any) -> str | None:
    """Where a path leaves the data, if it does."""
    for depth, name in enumerate(path):
        holder = path[:depth]
        if not isinstance(context, Mapping):
            remedy = _for_no_object(holder, context)
            return f"{_dotted(holder)} is {type_of(context)}, so it has no {name}; {remedy}"
        if name not in context:
            return f"{_dotted(holder)} has no {name}. {_for_no_key(holder, name, context)}"
        try:
            context = context[name]
        except InexactField:
            return None
    return None


def for_json(path: tuple[str, ...]) -> str:
    return f"To read JSON, write from_json({_dotted(path)})"


def _for_no_object(holder: tuple[str, ...], value: Any) -> str:
    if isinstance(value, str):
        return "if it is JSON, parse it with from_json()"
    if isinstance(value, list):
        return f"read an item with [0], each with [*], or count with length({_dotted(holder)})"
    return "give a fallback with ||, or guard the node with `when`"


def _for_no_key(holder: tuple[str, ...], name: str, value: Mapping[str, Any]) -> str:
    is_result = holder == ("previous",) or (holder[0] == "nodes" and len(holder) == 3)
    if not is_result:
        # These keys are the user's data, and errors are shown to people who may not see that.
        respelled = next((key for key in value if key.lower() == name.lower()), None)
        return (
            f"Did you mean {respelled!r}?" if respelled else "Check it, or add a fallback with ||"
        )
    text = next((key for key in BODY_KEYS if key in value), None)
    if name == "json" and "statusText" in value:
        return "The reply is not JSON; its text is in `content`"
    if name in ("json", "body") and text:
        return for_json((*holder, text))
    return suggest(name, value) if value else "It is empty"


def _dotted(path: tuple[str, ...]) -> str:
    return ".".join(
        name if name.isascii() and name.isidentifier() else f'"{name}"' for name in path
    )
