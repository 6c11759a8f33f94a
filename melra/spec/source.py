"""From a file's bytes to plain JSON values, refusing whatever could be misread."""

import json
import math
from collections import Counter
from pathlib import Path
from typing import Any, BinaryIO

from melra.errors import InvalidDocument, Problem

MAX_DOCUMENT_BYTES = 128 * 1024 * 1024
MAX_DEPTH = 64
_MAX_INTEGER = 2**63


class _Unusable(ValueError):
    pass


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
        value = json.loads(data, object_pairs_hook=_without_duplicates)
        _check_values(value, 1)
    except json.JSONDecodeError as error:
        where, message = f"line {error.lineno}, column {error.colno}", _explain(error)
    except UnicodeError:
        message = "holds something that is not Unicode text; save it as UTF-8"
    except RecursionError:
        message = f"is nested more than {MAX_DEPTH} levels deep"
    except ValueError as error:
        message = str(error) if isinstance(error, _Unusable) else "holds a number that is too long"
    else:
        return value
    raise InvalidDocument(source, [Problem("json_invalid", where, message)])


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    merged = dict(pairs)
    if len(merged) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        owner = f" with the id {merged['id']!r}" if isinstance(merged.get("id"), str) else ""
        raise _Unusable(f"the key {key!r} appears twice in one object{owner}; keep one")
    return merged


def _check_values(value: Any, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise RecursionError
    if isinstance(value, str):
        value.encode()  # JSON can spell half of a surrogate pair, which nothing can store
    elif isinstance(value, dict | list):
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            _check_values(item, depth + 1)
    elif isinstance(value, float) and not math.isfinite(value):
        raise _Unusable("holds NaN or an infinite number, which JSON does not have")
    elif isinstance(value, int) and abs(value) >= _MAX_INTEGER:
        raise _Unusable("holds an integer of over 63 bits; write it as a string")


def _explain(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :].lstrip()
    if not before and not after:
        return "it is empty"
    if after.startswith(("//", "/*", "#")):
        return "JSON has no comments; remove this one"
    if "trailing comma" in error.msg or (before.endswith(",") and after.startswith(("}", "]"))):
        return "JSON allows no comma before a closing bracket; remove it"
    if after.startswith(("'", "\u201c")):
        return 'JSON strings take straight double quotes (")'
    return f"this is not JSON ({error.msg})"
