"""From a file's bytes to plain JSON values, refusing whatever could be misread."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from melra.errors import InvalidDocument, Problem, UsageError
from melra.spec.shapes import children, join

MAX_DOCUMENT_BYTES = 128 * 1024 * 1024
MAX_DEPTH = 64
_MAX_INTEGER = 2**63
_MAX_PROBLEMS = 100
_SURROGATE = re.compile(r"[\ud800-\udfff]")


class _WithRepeats(dict[str, Any]):
    """An object in which keys appeared twice. The parser does not know its path; the walk does."""

    repeated: list[str]


def load_file(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return load(file, str(path))
    except OSError as error:
        message = f"cannot be read: {error.strerror}. Check the path"
        raise InvalidDocument(str(path), [Problem("file_unreadable", "", message)]) from None


def load(file: BinaryIO, source: str) -> Any:
    data = file.read(MAX_DOCUMENT_BYTES + 1)
    if len(data) > MAX_DOCUMENT_BYTES:
        message = f"is over {MAX_DOCUMENT_BYTES >> 20} MiB; keep large content in files of its own"
        raise InvalidDocument(source, [Problem("document_too_large", "", message)])
    return parse(data, source)


def parse(data: bytes | str, source: str) -> Any:
    """Bytes may be UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""
    where = ""
    try:
        value = json.loads(data, object_pairs_hook=_noting_repeats)
        problems = list(islice(_unusable(value, ()), _MAX_PROBLEMS))
    except json.JSONDecodeError as error:
        where, message = f"line {error.lineno}, column {error.colno}", _explain(error)
    except UnicodeError:
        message = "holds something that is not Unicode text; save it as UTF-8"
    except RecursionError:
        message = f"is nested more than {MAX_DEPTH} levels deep"
    except ValueError:
        message = "holds a number that is too long"
    else:
        if problems:
            raise InvalidDocument(source, problems)
        return value
    raise InvalidDocument(source, [Problem("json_invalid", where, message)])


def _noting_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    merged = dict(pairs)
    if len(merged) == len(pairs):
        return merged
    noted = _WithRepeats(merged)
    noted.repeated = [key for key, times in Counter(key for key, _ in pairs).items() if times > 1]
    return noted


def _unusable(value: Any, keys: tuple[str | int, ...]) -> Iterator[Problem]:
    def problem(message: str, *more: str) -> Problem:
        return Problem("json_invalid", reduce(join, (*keys, *more), ""), message)

    if len(keys) >= MAX_DEPTH:
        raise RecursionError
    if isinstance(value, dict) and not all(map(_is_text, value)):
        yield problem("has a key with half of a surrogate pair, which is not Unicode text")
    elif isinstance(value, dict | list):
        for key in value.repeated if isinstance(value, _WithRepeats) else ():
            yield problem("appears twice in one object; keep one", key)
        for place, item in children(value):
            yield from _unusable(item, (*keys, place))
    elif isinstance(value, str) and not _is_text(value):
        yield problem("holds half of a surrogate pair, which is not Unicode text")
    elif isinstance(value, float) and not math.isfinite(value):
        yield problem("is NaN or an infinite number, which JSON does not have")
    elif isinstance(value, int) and abs(value) >= _MAX_INTEGER:
        yield problem("is an integer of over 63 bits; write it as a string")


def _is_text(text: str) -> bool:
    """JSON can spell half of a surrogate pair, which nothing can store."""
    return text.isascii() or _SURROGATE.search(text) is None


def _explain(error: json.JSONDecodeError) -> str:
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
    return f"this is not JSON ({error.msg})"


def as_json(document: object, what: str) -> Any:
    """A document that was built in Python, held to the same limits as one from a file."""
    try:
        text = json.dumps(dict(document) if isinstance(document, Mapping) else document)
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError("document_invalid", f"{what} must be plain JSON data: {error}") from None
    return parse(text, what)
