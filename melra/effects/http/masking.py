"""Taking credentials out of a reply, in the forms that servers echo them in."""

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator

from melra.evidence.redaction import HIDDEN

# An escape has at most eight characters, and a charset takes at most four bytes for each.
_MAX_BYTES_PER_CHARACTER = 32
# The base64 of anything shorter would turn up by chance.
_MIN_CHARS_FOR_BASE64 = 8
_OWN_ESCAPES = {" ": r"\+", '"': "&quot;", "&": "&amp;", "'": "&apos;", "<": "&lt;", ">": "&gt;"}


class Mask:
    def __init__(self, values: Iterable[str]) -> None:
        forms = {form for value in values for form in (value, *_in_base64(value))}
        self._forms = sorted(forms, key=len, reverse=True)
        # Reading this much past a limit is enough to recognise an echo that straddles it.
        self.margin_bytes = _MAX_BYTES_PER_CHARACTER * max(map(len, forms), default=0)

    def apply(self, text: str, end: int | None = None) -> str:
        """The text up to `end`. An echo that begins before there is hidden whole."""
        pieces, at = [], 0
        for echo in self._echoes(text):
            if end is not None and echo.start() >= end:
                break
            pieces += [text[at : echo.start()], HIDDEN]
            at = echo.end()
        return "".join([*pieces, text[at:end]])

    def finds(self, text: str) -> bool:
        return any(self._echoes(text))

    def _echoes(self, text: str) -> Iterable[re.Match[str]]:
        # Letters and digits are never escaped, so a plain search rules most forms out quickly.
        suspects = [form for form in self._forms if _longest_word(form) in text]
        pattern = "|".join("".join(map(_spellings, form)) for form in suspects)
        return re.finditer(pattern, text) if suspects else ()


def _longest_word(form: str) -> str:
    return max(re.split("[^A-Za-z0-9]", form), key=len)


def _spellings(character: str) -> str:
    """As it is, or escaped for JSON, a URL or HTML. Encoders differ in which they escape."""
    if character.isalnum():
        return character
    code = ord(character)
    ways = [
        rf"(?i:\\{{1,2}}u{code:04x}|%(?:25)?{code:02x}|&#0?{code};|&#x{code:x};)",
        _OWN_ESCAPES.get(character),
        rf"\\{{0,3}}{re.escape(character)}",
    ]
    return f"(?:{'|'.join(filter(None, ways))})"


def _in_base64(value: str) -> Iterator[str]:
    """The digits that the value alone decides, for each place that it can take in a longer text."""
    for before in range(3) if len(value) >= _MIN_CHARS_FOR_BASE64 else ():
        digits = b64encode(bytes(before) + value.encode()).decode()
        yield digits[-(-before * 4 // 3) : (before + len(value)) * 4 // 3]
