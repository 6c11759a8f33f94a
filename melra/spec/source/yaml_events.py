"""The events of a YAML 1.2 parser: granit-parser, through pyrs-yaml."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from pyrs_yaml import YAML, YamlParseError

from melra.spec.source.lines import Token

# Its `line` and `column` count from 0, and an anchor has a number in place of its name.
Event = dict[str, Any]

# What people write and the parser stops at. By its message: what to replace there, and with what.
_MENDS = {
    "cannot start with '-'": ("-", "'-'"),
    "comments must be separated": ("#", " #"),
    "indentation in multiline quoted|tab cannot be used as indentation": ("", " " * 16),
    "too many consecutive comments": (r"#.*+(?:\n[ \t\n]*+#.*+)*+", ""),
}
_MAX_REREAD_CHARS = 20_000_000
# The parser gives a | or > text a line break that the file lacks. These blanks, which count
# nowhere else, show which text that is.
_END = " \t" * 32
_KINDS = {"mapping_start": "object", "sequence_start": "list", "scalar": "scalar", "alias": "alias"}
_KINDS |= {"mapping_end": "end", "sequence_end": "end"}


def events(text: str) -> Iterator[Event]:
    """Raises YamlParseError on coming to a slip."""
    end = _END if text.rpartition("\n")[2].strip(" \t") else ""
    given = reread = 0
    errors: dict[int, YamlParseError] = {}  # the first after each event is nearest to the slip
    while True:
        stream: Any = YAML().load_stream(io.BytesIO((text + end).encode()))
        try:
            for event in islice(stream, given, None):
                given += 1
                if end and event["style"] in ("literal", "folded"):
                    event["value"] = event["value"].removesuffix(f"{end}\n").removesuffix(end)
                yield event
            return
        except YamlParseError as error:
            errors.setdefault(given, error)
            if reread > _MAX_REREAD_CHARS:
                raise errors[given] from None
            text = _mended(text, error)
            reread += len(text)


def _mended(text: str, error: YamlParseError) -> str:
    for said, (old, new) in _MENDS.items():
        place = re.search(rf"(?:{said}).* at char (\d+)", str(error))
        if found := place and re.compile(old).match(text, int(place[1])):
            return text[: found.start()] + new + "\n" * found[0].count("\n") + text[found.end() :]
    raise error


def is_merge(key: Event) -> bool:
    return key["value"] == "<<" and key["style"] == "plain" and not key["tag"]


def tokens(text: str) -> Iterator[Token]:
    """They stop where the text stops being YAML."""
    with suppress(YamlParseError):
        for event in events(text):
            kind: Any = "merge" if is_merge(event) else _KINDS.get(event["type"])
            if kind:
                yield Token(kind, event["line"] + 1, event["value"] or "", event["anchor"])
