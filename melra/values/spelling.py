"""A stored value as Python would write it, for whoever approves. Only secrets are left out."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from melra.values import codec, libraries
from melra.values.codec import CONTENT, MISSHAPEN, SHOWN, TAG, Tree
from melra.values.plain import as_plain
from melra.values.scalars import BUILT_IN_TAGS, SPELLED_OUT

_WIDTH = 72
# Laying a value out takes forty times as long as writing it on one line.
_MAX_CHARS_LAID_OUT = 100_000
# Python may refuse to write a longer integer in decimal.
_MAX_HEX_DIGITS = 500


def spelled(tree: Tree) -> Any:
    """None of the user's code runs. Text keeps its lines, since a person may have to read it."""
    if isinstance(tree, str) and "\n" in tree:
        return '"""' + tree.replace("\\", "\\\\").replace("\t", "\\t") + '"""'
    if codec.is_plain(tree) and len(text := repr(tree)) > _MAX_CHARS_LAID_OUT:
        return text
    from rich.pretty import pretty_repr

    try:
        return pretty_repr(_printable(tree), max_width=_WIDTH)
    except MISSHAPEN:
        return codec.masked(tree)


@dataclass(repr=False, eq=False)
class _Call:
    """rich prints it as a call, under the name of its class."""

    arguments: list[tuple[str | None, Any]]

    def __rich_repr__(self) -> Iterator[tuple[str | None, Any]]:
        return iter(self.arguments)


def _printable(tree: Tree) -> Any:
    if isinstance(tree, list):
        return [_printable(item) for item in tree]
    if not isinstance(tree, dict):
        return tree
    if TAG not in tree:
        return {key: _printable(item) for key, item in tree.items()}
    tag = tree[TAG]
    if tag == "int" and len(tree[CONTENT]) > _MAX_HEX_DIGITS:
        return _call("int", [(None, tree[CONTENT]), (None, 16)])
    if tag in SPELLED_OUT or tag in BUILT_IN_TAGS:
        return codec.decode(tree, None, "it")
    if tag in libraries.BY_TAG:
        return _call(tree["class"], [(None, as_plain(tree))])
    content = _printable(tree[CONTENT])
    if tag == "tuple":
        return tuple(content)
    if tag != "object":
        return _call(tag.removeprefix("codec "), [(None, content)])
    if SHOWN in tree:
        return _call(tree["class"], [(None, each) for each in content.values()])
    named = isinstance(content, dict) and all(map(str.isidentifier, content))
    return _call(tree["class"], list(content.items()) if named else [(None, content)])


def _call(name: str, arguments: list[tuple[str | None, Any]]) -> Any:
    return type(name, (_Call,), {})(arguments)
