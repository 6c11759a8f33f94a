"""Expressions: JMESPath with `from_json()`, and its traps turned into messages."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, cast

import jmespath
import msgspec
from jmespath import exceptions, functions

MAX_EXPRESSION_CHARS = 2_000
# Each `[@, @]` in a chain doubles the value, so a short expression could outgrow any memory.
_MAX_GROWTH = 100_000
_MAX_KEYS_SHOWN = 12
_NEEDS_QUOTES = re.compile(r"(?<!\d)\.(\w+(?:-\w+)+|\d\w*|\w*[^\x00-\x7f]\w*)")
_WORDS = ("true", "false", "null")
# In these, only the first part reads the context. The rest reads what that gave.
_CHAINS = frozenset(
    {"subexpression", "index_expression", "pipe", "flatten"}
    | {"projection", "value_projection", "filter_projection"}
)

Path = tuple[str, ...]
_Tree = dict[str, Any]


class BadExpression(Exception):
    def __init__(self, text: str, fault: str) -> None:
        super().__init__(f"`{text[:200]}` {fault}")


@dataclass(frozen=True)
class Expression:
    text: str
    paths: tuple[Path, ...]  # what it reads from its context, as far as plain names go
    _parsed: Any

    def evaluate(self, context: Mapping[str, Any]) -> Any:
        try:
            value = self._parsed.search(context, _options())
        except exceptions.JMESPathTypeError as error:
            # Its own message quotes the value, which may be secret.
            wanted = " or ".join(error.expected_types)
            fault = f"gives {error.function_name}() {_article(error.actual_type)}, not {wanted}"
        except TypeError:
            fault = "mixes a number and a string; convert one with to_number() or to_string()"
        except msgspec.DecodeError as error:
            fault = f"gives from_json() text that is not JSON ({error})"
        except (ValueError, ArithmeticError, RecursionError) as error:
            fault = f"cannot be evaluated ({type(error).__name__})"
        else:
            if not isinstance(value, float) or math.isfinite(value):
                return value
            fault = "is not a finite number"
        raise BadExpression(self.text, fault)

    def require(self, context: Mapping[str, Any]) -> Any:
        """JMESPath gives null for a mistyped path, and nothing should be dispatched on that."""
        if (value := self.evaluate(context)) is not None:
            return value
        gaps = (_first_gap(path, context) for path in self.paths)
        gap = next(filter(None, gaps), "give it a fallback with ||, or guard the node with `when`")
        raise BadExpression(self.text, f"is null: {gap}")


@lru_cache(maxsize=1024)
def parse(text: str) -> Expression:
    text = text.strip()
    if len(text) > MAX_EXPRESSION_CHARS:
        raise BadExpression(text, f"is over {MAX_EXPRESSION_CHARS:,} characters; shorten it")
    try:
        parsed = jmespath.compile(f"`{text.lower()}`" if text.lower() in _WORDS else text)
        tree = cast(_Tree, parsed.parsed)
        if fault := next(_faults(tree), None):
            raise BadExpression(text, fault)
        if _growth(tree) > _MAX_GROWTH:
            raise BadExpression(text, f"could copy a value over {_MAX_GROWTH:,} times; simplify it")
        return Expression(text, tuple(dict.fromkeys(_paths(tree))), parsed)
    except exceptions.JMESPathError as error:
        raise BadExpression(text, _explain(text, error)) from None
    except (RecursionError, ValueError):
        raise BadExpression(text, "is nested too deeply, or has too long a number") from None


def type_of(value: Any) -> str:
    """With its article, for a message."""
    names = {bool: "boolean", str: "string", list: "list", dict: "object", type(None): "null"}
    return _article(
        next((name for kind, name in names.items() if isinstance(value, kind)), "number")
    )


def _article(name: str) -> str:
    return name if name == "null" else f"{'an' if name[0] in 'aeiou' else 'a'} {name}"


# Each item of a for_each may parse the same long text.
_from_json = lru_cache(maxsize=4)(msgspec.json.decode)


class _Functions(functions.Functions):
    @functions.signature({"types": ["string"]})
    def _func_from_json(self, text: str) -> Any:
        return _from_json(text.removeprefix("\ufeff"))


@cache
def _options() -> jmespath.Options:
    return jmespath.Options(custom_functions=_Functions())


def _parts(tree: _Tree) -> list[_Tree]:
    return [part for part in tree["children"] if isinstance(part, dict)]


def _faults(tree: _Tree) -> Iterator[str]:
    if tree["type"] == "function_expression":
        table: dict[str, Any] = _Functions.FUNCTION_TABLE
        if (name := tree["value"]) not in table:
            yield f"calls {name}(), which does not exist. There are: {', '.join(table)}"
            return
        wanted, given = table[name]["signature"], len(tree["children"])
        if given < len(wanted) or (given > len(wanted) and not wanted[-1].get("variadic")):
            yield f"gives {name}() {given} arguments, and it takes {len(wanted)}"
    for index, part in enumerate(_parts(tree)):
        is_operand = tree["type"] not in _CHAINS or index == 0
        if is_operand and part["type"] == "field" and (word := part["value"]).lower() in _WORDS:
            yield f"reads {word} as a name; a value goes in backticks, as `{word.lower()}`"
        yield from _faults(part)


def _growth(tree: _Tree) -> int:
    parts = [_growth(part) for part in _parts(tree)]
    return math.prod(parts) if tree["type"] in _CHAINS else max(1, sum(parts))


def _paths(tree: _Tree) -> Iterator[Path]:
    if tree["type"] in ("current", "identity"):
        yield ()
    elif path := _leading_names(tree)[0]:
        yield path
    elif tree["type"] != "expref":
        for part in _parts(tree)[: 1 if tree["type"] in _CHAINS else None]:
            yield from _paths(part)


def _leading_names(tree: _Tree) -> tuple[Path, bool]:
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


def _first_gap(path: Path, context: Any) -> str | None:
    for depth, name in enumerate(path):
        holder = ".".join(path[:depth])
        if not isinstance(context, Mapping):
            hint = "; parse it with from_json()" * isinstance(context, str)
            return f"{holder} is {type_of(context)}, so it has no {name}{hint}"
        if name not in context:
            hint = f". A body is read with from_json({holder}.content)" * (name == "json")
            known = ", ".join(list(context)[:_MAX_KEYS_SHOWN]) or "nothing"
            return f"{holder} has no {name}; it has {known}{hint}"
        context = context[name]
    return None


def _explain(text: str, error: exceptions.JMESPathError) -> str:
    if not text:
        return "is empty; write an expression, such as inputs.name"
    if name := _NEEDS_QUOTES.search(text):
        return f'needs double quotes around that name, as in ."{name[1]}"'
    if getattr(error, "token_type", "") == "NUMBER":
        return "has a bare number; a number goes in backticks, as in inputs.count > `5`"
    if re.search(r"\b(and|or|not)\b|[^=!<>]=[^=]", text):
        return "is not JMESPath, which writes ==, &&, || and !"
    column = getattr(error, "lex_position", getattr(error, "lexer_position", len(text)))
    return f"is not JMESPath, from character {column + 1} on"
