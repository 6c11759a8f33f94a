"""An expression's syntax tree: what it reads, and what is wrong with it whatever the data."""

import json
import math
from collections.abc import Iterator
from typing import Any, ClassVar, cast

from jmespath import parser

from melra.spec import hints
from melra.spec.functions import SIGNATURES

WORDS = ("true", "false", "null")
# In these, only the first part reads the context. The rest reads what that gave.
_CHAINS = frozenset(
    {"subexpression", "index_expression", "pipe", "flatten"}
    | {"projection", "value_projection", "filter_projection"}
)

Path = tuple[str, ...]
Tree = dict[str, Any]


class Parser(parser.Parser):
    """JMESPath reads `!a.b` as `(!a).b`, which is always null. This reads it as `!(a.b)`."""

    BINDING_POWER: ClassVar[dict[str, int]] = {
        **parser.Parser.BINDING_POWER,
        "not": parser.Parser.BINDING_POWER["eq"] + 1,
    }
    # The base class's is shared with any other user of jmespath in this process.
    _CACHE: ClassVar[dict[str, Any]] = {}


def tree_of(parsed: parser.ParsedResult) -> Tree:
    return cast(Tree, parsed.parsed)


def read_steps_as_nodes(tree: Tree) -> None:
    """`steps` is the short form's name for `nodes`."""
    if tree["type"] == "field" and tree["value"] == "steps":
        tree["value"] = "nodes"
    for part in _outer_parts(tree):
        read_steps_as_nodes(part)


def faults(tree: Tree) -> Iterator[str]:
    kind = tree["type"]
    if kind == "function_expression":
        yield from _faults_of_call(tree["value"], _parts(tree))
    elif kind == "expref":
        yield "has a stray &; `and` is written &&"
    elif kind == "field" and (word := tree["value"]).lower() in WORDS:
        yield f"reads {word} as a name; a value goes in backticks, as `{word.lower()}`"
    elif kind == "slice" and tree["children"][2] == 0:
        yield "has a slice with a step of 0; leave the step out"
    elif kind == "literal" and not _is_json(tree["value"]):
        yield "has a value that JSON cannot hold; write a finite number, or Unicode text"
    for index, part in enumerate(_parts(tree)):
        if part["type"] == "expref" and kind == "function_expression":
            yield from faults(_parts(part)[0])
        elif not (part["type"] == "field" and kind in _CHAINS and index):
            yield from faults(part)


def growth(tree: Tree) -> int:
    """At most how many copies of a value it can make."""
    parts = [growth(part) for part in _parts(tree)]
    if tree["type"] in _CHAINS:
        return math.prod(parts)
    if tree["type"] in ("comparator", "and_expression", "or_expression"):
        return max(parts)
    # Text within text has its backslashes doubled.
    escapes = tree["type"] == "function_expression" and tree["value"] == "to_string"
    return max(1, sum(parts)) * (2 if escapes else 1)


def paths(tree: Tree) -> Iterator[Path]:
    """What it reads from its context, as far as plain names go."""
    if tree["type"] in ("current", "identity"):
        yield ()
    elif path := _leading_names(tree)[0]:
        yield path
    else:
        for part in _outer_parts(tree):
            yield from paths(part)


def whole_path(tree: Tree) -> Path | None:
    """If it is plain names and nothing else."""
    path, is_whole = _leading_names(tree)
    return path if is_whole else None


def filter_paths(tree: Tree) -> Iterator[Path]:
    """What its filters read from each element that they test."""
    if tree["type"] == "filter_projection":
        yield from paths(tree["children"][2])
    for part in _parts(tree):
        yield from filter_paths(part)


def equalities(tree: Tree) -> Iterator[tuple[Path, Any]]:
    """Each path in its context that `==` or `!=` sets against a literal, with that literal."""
    if tree["type"] == "comparator" and tree["value"] in ("eq", "ne"):
        for one, other in (tree["children"], tree["children"][::-1]):
            if (path := whole_path(one)) and other["type"] == "literal":
                yield path, other["value"]
    for part in _outer_parts(tree):
        yield from equalities(part)


def _faults_of_call(name: str, arguments: list[Tree]) -> Iterator[str]:
    if (wanted := SIGNATURES.get(name)) is None:
        yield f"calls {name}(), which does not exist. {hints.for_function(name, SIGNATURES)}"
        return
    more = " or more" if wanted[-1].get("variadic") else ""
    if len(arguments) < len(wanted) or (len(arguments) > len(wanted) and not more):
        yield f"gives {name}() {len(arguments)} arguments, and it takes {len(wanted)}{more}"
    for index, argument in enumerate(arguments):
        takes_key = "expref" in wanted[min(index, len(wanted) - 1)]["types"]
        if takes_key != (argument["type"] == "expref"):
            verb = "needs an" if takes_key else "takes no"
            yield f"{verb} & before argument {index + 1} of {name}()"


def _is_json(value: Any) -> bool:
    try:
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except ValueError:
        return False
    return True


def _parts(tree: Tree) -> list[Tree]:
    """A slice's children are numbers."""
    return [] if tree["type"] == "slice" else tree["children"]


def _outer_parts(tree: Tree) -> list[Tree]:
    """Those that read the same context as the whole."""
    if tree["type"] == "expref":
        return []
    return _parts(tree)[:1] if tree["type"] in _CHAINS else _parts(tree)


def _leading_names(tree: Tree) -> tuple[Path, bool]:
    """The plain names that it begins with, and whether it is nothing else."""
    if tree["type"] == "field":
        return (tree["value"],), True
    if tree["type"] not in _CHAINS:
        return (), False
    path: Path = ()
    for part in _parts(tree):
        names, is_whole = _leading_names(part)
        path += names
        if not is_whole or tree["type"] != "subexpression":
            return path, False
    return path, True
