"""Reading JSON, and naming the slips that people make in it."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from melra.core.values import is_text
from melra.errors import InvalidDocument, Problem
from melra.spec import written
from melra.spec.shapes import children, path_of
from melra.spec.source.limits import MAX_DEPTH, MAX_PROBLEMS, TOO_DEEP
from melra.spec.source.lines import Token, path_at_end, with_lines

_INVALID = "json_invalid"
_HOLDERS = frozenset({dict, list})
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+(?:"|\\?\Z)|[\n{}\[\]]|[^\s{}\[\],:"]+', re.DOTALL)


class _WithRepeats(dict[str, Any]):
    """An object in which keys appeared twice. The parser does not know its path; the walk does."""

    repeated: list[str]


def read(text: str, source: str, *, is_document: bool = True) -> Any:
    try:
        value = json.loads(
            text,
            object_pairs_hook=_noting_repeats,
            parse_int=written.integer if is_document else None,
            parse_float=written.real if is_document else None,
        )
        problems = list(islice(_unusable(value, ()), MAX_PROBLEMS)) if _is_suspect(value) else []
    except json.JSONDecodeError as error:
        problem = _slip(error, could_be_yaml=is_document)
    except RecursionError:
        problem = Problem(_INVALID, "", TOO_DEEP, _line_too_deep(text))
    except ValueError:
        problem = Problem(_INVALID, "", "holds a number that is too long; write it as a string")
    else:
        if problems:
            raise InvalidDocument(source, with_lines(problems, tokens(text)))
        return value
    raise InvalidDocument(source, [problem])


def tokens(text: str) -> Iterator[Token]:
    """They stop at the limit of depth, or where a string is broken."""
    line, depth = 1, 0
    for match in _TOKEN.finditer(text):
        if (found := match[0]) == "\n":
            line += 1
        elif found in ("}", "]"):
            depth -= 1
            yield Token("end", line)
        elif found in ("{", "["):
            yield Token("object" if found == "{" else "list", line)
            if (depth := depth + 1) > MAX_DEPTH:
                return
        elif "\\" not in found and (found[0] != '"' or found.endswith('"', 1)):
            yield Token("scalar", line, found.strip('"'))
        else:
            try:
                yield Token("scalar", line, _escaping_halves(json.loads(found)))
            except ValueError:
                return


def _escaping_halves(text: str) -> str:
    """A key may end up in a message, which has to be printed."""
    return text.encode(errors="backslashreplace").decode()


def _slip(error: json.JSONDecodeError, *, could_be_yaml: bool) -> Problem:
    before = error.doc[: error.pos]
    # How deep the parser goes before it gives up depends on the version of Python.
    if line := _line_too_deep(before):
        return Problem(_INVALID, "", TOO_DEEP, line)
    message = f"{_explain(error, could_be_yaml=could_be_yaml)} (column {error.colno})"
    return Problem(_INVALID, path_at_end(tokens(before)), message, error.lineno)


def _line_too_deep(text: str) -> int | None:
    depth = 0
    for token in tokens(text):
        if depth >= MAX_DEPTH and token.kind != "end":
            return token.line
        depth += {"object": 1, "list": 1, "end": -1}.get(token.kind, 0)
    return None


def _noting_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    merged = dict(pairs)
    if len(merged) == len(pairs):
        return merged
    noted = _WithRepeats(merged)
    noted.repeated = [key for key, times in Counter(key for key, _ in pairs).items() if times > 1]
    return noted


def _is_suspect(value: Any) -> bool:
    """Whether `_unusable` could find anything. It takes a tenth of the time."""
    level = [value]
    for _ in range(MAX_DEPTH):
        if not level:
            return written.in_range_as_json(value) is None
        if _WithRepeats in map(type, level):
            break
        level = [
            item
            for each in level
            if type(each) in _HOLDERS
            for item in (each.values() if type(each) is dict else each)
        ]
    return True


def _unusable(value: Any, keys: tuple[str | int, ...]) -> Iterator[Problem]:
    def problem(message: str, *more: str) -> Problem:
        return Problem(_INVALID, path_of((*keys, *more)), message)

    if len(keys) >= MAX_DEPTH:
        raise RecursionError
    if isinstance(value, dict) and not all(map(is_text, value)):
        yield problem("has a key with half of a surrogate pair, which is not Unicode text")
    elif isinstance(value, dict | list):
        for key in value.repeated if isinstance(value, _WithRepeats) else ():
            yield problem("appears twice in one object; keep one", key)
        for place, item in children(value):
            yield from _unusable(item, (*keys, place))
    elif isinstance(value, str) and not is_text(value):
        yield problem("holds half of a surrogate pair, which is not Unicode text")
    elif type(value) in (int, float) and (fault := written.out_of_range(value)):
        yield problem(fault)


def _explain(error: json.JSONDecodeError, *, could_be_yaml: bool) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :].lstrip()
    if not before and not after:
        return "it is empty"
    if "escape" in error.msg:
        return r"a backslash in a string is written twice, as \\"
    if "control character" in error.msg:
        return r"a string takes \n for a line break and \t for a tab, and ends with a quote"
    if not after or "Unterminated" in error.msg:
        return "it ends too soon; close what is open, or check that the file is whole"
    if not (found := error.doc[error.pos]).isprintable():
        return f"there is an invisible character here, U+{ord(found):04X}; remove it"
    if after.startswith(("//", "/*", "#")):
        return "JSON has no comments; remove this one"
    if "trailing comma" in error.msg or (before.endswith(",") and after.startswith(("}", "]"))):
        return "JSON allows no comma before a closing bracket; remove it"
    if after.startswith(("'", "\u201c")):
        return 'JSON strings take straight double quotes (")'
    if after.startswith("```"):
        return "this is a Markdown fence; remove it, and the one at the end"
    if after.startswith(("True", "False", "None")):
        return "JSON spells these true, false and null"
    if "delimiter" in error.msg:
        return f"a {'comma' if ',' in error.msg else 'colon'} is missing before this; add it"
    otherwise = ", or name a YAML file .yaml" if could_be_yaml else ""
    return f"this is not JSON ({error.msg}); put text in double quotes{otherwise}"
