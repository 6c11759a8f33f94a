"""From a file's bytes to plain JSON values, refusing whatever could be misread.

`load_file` and `loaded` read documents that people write, in JSON or YAML. Their numbers remember
how they were written, and `validate` decides whether each is a number or text. `parse` and
`as_json` read data, which is JSON only and has no shape to wait for.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from melra.errors import InvalidDocument, Problem, UsageError
from melra.spec.source import json_reader
from melra.spec.source.limits import MAX_DOCUMENT_BYTES
from melra.spec.source.lines import with_lines

# JSON with a slip in it counts too, so that the slip is named and not read as some other YAML.
_MEANT_AS_JSON = re.compile(r"""\s*+(\Z|/[/*]|```|\[|\{\s*+(\Z|["'\u201c}/#]))""")


def load_file(path: Path) -> Any:
    return _values(_read_file(path), str(path))


def parse(data: bytes | str, source: str) -> Any:
    text = data if isinstance(data, str) else _decode(data, source)
    return json_reader.read(text, source, is_document=False)


def as_json(document: object, what: str) -> Any:
    """A document that was built in Python, held to the same limits as one from a file."""
    try:
        text = json.dumps(dict(document) if isinstance(document, Mapping) else document)
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError("document_invalid", f"{what} must be plain JSON data: {error}") from None
    return parse(text, what)


@contextmanager
def located(path: Path) -> Iterator[None]:
    """Gives the problems of this file their lines. It is read again only if it has problems."""
    # A pipe has nothing more to give, and opening it again would wait for ever.
    with _adding_lines(str(path), lambda: _read_file(path) if path.is_file() else ""):
        yield


@contextmanager
def loaded(file: BinaryIO, source: str) -> Iterator[Any]:
    """`load_file` and `located` together, for a stream that can be read only once."""
    text = _read(file, source)
    raw = _values(text, source)
    with _adding_lines(source, lambda: text):
        yield raw


@contextmanager
def _adding_lines(source: str, read_again: Callable[[], str]) -> Iterator[None]:
    try:
        yield
    except InvalidDocument as invalid:
        if invalid.source != source or all(problem.line for problem in invalid.problems):
            raise
        problems = list(invalid.problems)
        with suppress(InvalidDocument, OSError):  # the file has gone, but its problems stand
            text = read_again()
            problems = with_lines(problems, _reader(text, source).tokens(text))
        raise InvalidDocument(source, sorted(problems, key=lambda each: each.line or 0)) from None


def _values(text: str, source: str) -> Any:
    return _reader(text, source).read(text, source)


def _reader(text: str, source: str) -> Any:
    name = source.lower()
    if not name.endswith((".yaml", ".yml")) and (
        name.endswith(".json") or _MEANT_AS_JSON.match(text)
    ):
        return json_reader
    from melra.spec.source import yaml_reader

    return yaml_reader


def _read_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return _read(file, str(path))
    except OSError as error:
        message = f"cannot be read: {error.strerror}. Check the path"
        raise InvalidDocument(str(path), [Problem("file_unreadable", "", message)]) from None


def _read(file: BinaryIO, source: str) -> str:
    data = file.read(MAX_DOCUMENT_BYTES + 1)
    if len(data) > MAX_DOCUMENT_BYTES:
        message = f"is over {MAX_DOCUMENT_BYTES >> 20} MiB; keep large content in files of its own"
        raise InvalidDocument(source, [Problem("document_too_large", "", message)])
    return _decode(data, source)


def _decode(data: bytes, source: str) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte-order mark. YAML has JSON's rule for it."""
    encoding = json.detect_encoding(data)
    try:
        return _tidy(data.decode(encoding))
    except UnicodeDecodeError as error:
        line = _tidy(error.object[: error.start].decode(encoding, "replace")).count("\n") + 1
        message = "holds something that is not Unicode text; save it as UTF-8"
        raise InvalidDocument(source, [Problem("encoding_invalid", "", message, line)]) from None


def _tidy(text: str) -> str:
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
