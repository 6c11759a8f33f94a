"""Expressions: JMESPath with a few more functions, and its traps turned into messages."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import msgspec
from jmespath import exceptions
from jmespath.parser import ParsedResult

from melra.evidence.inexact import InexactField, whole
from melra.evidence.lookup import type_of
from melra.spec import durations, hints, syntax
from melra.spec.functions import JoinRecorder, Joins, NotADuration, search
from melra.spec.source.limits import MAX_DEPTH
from melra.spec.syntax import Path

MAX_EXPRESSION_CHARS = 2_000
# Each `[@, @]` in a chain doubles the value, so a short expression could outgrow any memory.
MAX_COPIES = 1_000
_MAX_QUOTED_CHARS = 200


class BadExpression(Exception):
    def __init__(self, text: str, fault: str) -> None:
        shown = text if len(text) <= _MAX_QUOTED_CHARS else f"{text[:_MAX_QUOTED_CHARS]}..."
        if "steps." in text:
            fault = fault.replace("nodes.", "steps.")
        # A name may be written with an escape that no encoding can hold.
        super().__init__(f"`{shown}` {fault}".encode(errors="backslashreplace").decode())


@dataclass(frozen=True)
class Expression:
    text: str
    paths: tuple[Path, ...]
    whole_path: Path | None
    filter_paths: tuple[Path, ...]
    equalities: tuple[tuple[Path, Any], ...]
    _parsed: ParsedResult

    @property
    def tree(self) -> syntax.Tree:
        return syntax.tree_of(self._parsed)

    def evaluate(self, context: Mapping[str, Any]) -> Any:
        """No message quotes a value, which may be secret."""
        try:
            value = whole(search(self.tree, context))
        except InexactField as inexact:
            fault = f"reads a field that is not exact: {inexact.message}"
        except exceptions.JMESPathTypeError as error:
            fault = self._wrong_argument(error, context)
        except NotADuration:
            fault = f"is not a duration; {durations.HOW}"
        except TypeError:
            fault = (
                "mixes types, such as a number and a string; "
                "convert one with to_number() or to_string()"
            )
        except msgspec.DecodeError as error:
            fault = f"gives from_json() text that is not JSON ({error}); check where it comes from"
        except RecursionError:
            fault = f"meets nesting over {MAX_DEPTH} levels deep; flatten it"
        except (ValueError, ArithmeticError):
            fault = "meets a number that is too large, or a list that merge() cannot take"
        else:
            if not isinstance(value, float) or math.isfinite(value):
                return value
            fault = "is not a finite number; check what it reads"
        raise BadExpression(self.text, fault)

    def require(self, context: Mapping[str, Any]) -> Any:
        """JMESPath gives null for a mistyped path, and nothing should be dispatched on that."""
        if (value := self.evaluate(context)) is not None:
            return value
        remedy = self._gap(context) or "give it a fallback with ||, or guard the node with `when`"
        raise BadExpression(self.text, f"is null: {remedy}")

    def joins(self, context: Mapping[str, Any]) -> Joins:
        """What it joins on the way to its value. Call it only once it has given one."""
        recorder = JoinRecorder()
        if "join" in self.text:
            search(self.tree, context, recorder)
        return recorder.joins

    def _wrong_argument(
        self, error: exceptions.JMESPathTypeError, context: Mapping[str, Any]
    ) -> str:
        wanted = " or ".join(error.expected_types).replace("array", "list").replace("-", " of ")
        remedy = error.current_value is None and self._gap(context)
        remedy = remedy or "Convert it, as with to_string(), to_number() or from_json()"
        given = f"passes {type_of(error.current_value)} to {error.function_name}()"
        return f"{given}, which takes the type {wanted}. {remedy}"

    def _gap(self, context: Mapping[str, Any]) -> str | None:
        return next(filter(None, (hints.for_gap(path, context) for path in self.paths)), None)


@lru_cache(maxsize=1024)
def parse(text: str) -> Expression:
    text = text.strip()
    if len(text) > MAX_EXPRESSION_CHARS:
        raise BadExpression(text, f"is over {MAX_EXPRESSION_CHARS:,} characters; shorten it")
    try:
        is_word = text.lower() in syntax.WORDS
        return _checked(text, syntax.Parser().parse(f"`{text.lower()}`" if is_word else text))
    except exceptions.JMESPathError as error:
        raise BadExpression(text, hints.for_syntax(text, error)) from None
    except RecursionError:
        raise BadExpression(text, "is nested too deeply; simplify it") from None


def _checked(text: str, parsed: ParsedResult) -> Expression:
    tree = syntax.tree_of(parsed)
    if fault := next(syntax.faults(tree), None):
        raise BadExpression(text, fault)
    if "steps" in text:
        syntax.read_steps_as_nodes(tree)
    if path := syntax.whole_path(tree):  # Most are, and then there is nothing more to find.
        return Expression(text, (path,), path, (), (), parsed)
    if syntax.growth(tree) > MAX_COPIES:
        raise BadExpression(text, f"could copy a value over {MAX_COPIES:,} times; simplify it")
    paths = tuple(dict.fromkeys(syntax.paths(tree)))
    in_filters, equalities = tuple(syntax.filter_paths(tree)), tuple(syntax.equalities(tree))
    return Expression(text, paths, None, in_filters, equalities, parsed)
