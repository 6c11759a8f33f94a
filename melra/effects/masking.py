"""Taking secrets out of a reply or a command's output, in the forms that they are echoed in.

A command's supervisor loads this if it has any to hide, so it imports nothing of ours.
"""

import codecs
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator

_HIDDEN = "[redacted]"  # as in `evidence/redaction.py`
_ESCAPED = "surrogateescape"
# An escape has at most eight characters, and a charset takes at most four bytes for each.
_MAX_BYTES_PER_BYTE = 32
# The base64 of anything shorter would turn up by chance, and so would a shorter line, such as `},`.
_MIN_BYTES_FOR_BASE64, _MIN_CHARS_FOR_A_LINE = 8, 4
_OWN_ESCAPES = {" ": r"\+", '"': "&quot;", "&": "&amp;", "'": "&apos;", "<": "&lt;", ">": "&gt;"}
_OWN_ESCAPES |= {"\n": r"\\{1,2}n", "\r": r"\\{1,2}r", "\t": r"\\{1,2}t"}
_FIRST_LINE = re.compile(r"[^\r\n]*[\r\n]")
# Encoders wrap base64 at 60, 64 or 76 digits. A text's end is matched backwards, in one pass.
_WRAP = re.compile(r"\r?\n|(?:\\r)?\\n")
_WRAPPED_BACKWARDS = re.compile(r"[A-Za-z0-9+/]*(?:[\r\n]{1,2}[A-Za-z0-9+/]{60,})+")


class Mask:
    def __init__(self, values: Iterable[str]) -> None:
        values = list(values)
        self._base64 = {form for value in values for form in _in_base64(value)}
        forms = {form for value in values for form in _forms_of(value) if form} | self._base64
        self._forms = {form: _longest_word(form) for form in sorted(forms, key=len, reverse=True)}
        self._multiline = {form: line[0] for form in forms if (line := _FIRST_LINE.match(form))}
        # Reading this much past a limit is enough to recognise an echo that straddles it.
        longest = max((len(form.encode(errors=_ESCAPED)) for form in forms), default=0)
        self.margin_bytes = _MAX_BYTES_PER_BYTE * longest

    def apply(self, text: str, end: int | None = None) -> str:
        """The text up to `end`. An echo that begins before there is hidden whole."""
        return self.split(text, len(text) if end is None else end)[0]

    def split(self, text: str, end: int) -> tuple[str, str]:
        """As `apply`, with the rest of the text."""
        pieces, at = [], 0
        for echo in self._echoes(text):
            if echo.start() >= end:
                break
            pieces += [text[at : echo.start()], _HIDDEN]
            at = echo.end()
        return "".join([*pieces, text[at:end]]), text[max(at, end) :]

    def finds(self, text: str) -> bool:
        return any(self._echoes(text))

    def settled(self, text: str) -> int:
        """How much of a text that goes on can be masked without seeing what follows."""
        end = max(text.rfind("\n") + 1, text.rfind("\r") + 1, len(text) - self.margin_bytes)
        if self._base64 and (wrapped := _WRAPPED_BACKWARDS.match(text[-self.margin_bytes :][::-1])):
            end = min(end, len(text) - wrapped.end())
        for form, first_line in self._multiline.items():
            at = text.find(first_line, max(0, len(text) - len(form) + 1))
            while at >= 0 and not form.startswith(text[at:]):
                at = text.find(first_line, at + 1)
            end = min(end, at) if at >= 0 else end
        return end

    def _echoes(self, text: str) -> Iterable[re.Match[str]]:
        # Letters and digits are never escaped, so a plain search rules most forms out quickly.
        unwrapped = _WRAP.sub("", text) if self._base64 else text
        suspects = [form for form, word in self._forms.items() if word in text or word in unwrapped]
        return re.finditer("|".join(map(self._pattern, suspects)), text) if suspects else ()

    def _pattern(self, form: str) -> str:
        between = f"(?:{_WRAP.pattern})?" if form in self._base64 else ""
        return between.join(map(_spellings, form))


class PipeMask:
    """Masks bytes as they come. It holds back only what may be the start of an echo."""

    def __init__(self) -> None:
        self.has_masked = False
        self._values: set[str] = set()
        self._mask = Mask(())
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors=_ESCAPED)
        self._held = ""

    def hide(self, values: Iterable[str]) -> None:
        self._values.update(values)
        self._mask = Mask(self._values)

    def apply(self, data: bytes) -> bytes:
        """No data means that the pipe has ended."""
        text = self._held + self._decoder.decode(data, final=not data)
        end = self._mask.settled(text) if data else len(text)
        masked, self._held = self._mask.split(text, end) if end else ("", text)
        self.has_masked |= masked + self._held != text
        return masked.encode(errors=_ESCAPED)


def _forms_of(value: str) -> Iterator[str]:
    # A program may trim it, end its lines as a terminal does, or read its bytes as Latin-1.
    core = value.strip() or value
    yield from (core, core.replace("\n", "\r\n"), core.encode(errors=_ESCAPED).decode("latin-1"))
    lines = map(str.strip, value.splitlines())
    yield from (line for line in lines if len(line) >= _MIN_CHARS_FOR_A_LINE)


def _longest_word(form: str) -> str:
    return max(re.split("[^A-Za-z0-9]", form), key=len)


def _spellings(character: str) -> str:
    """As it is, or escaped for JSON, a URL or HTML. Encoders differ in which they escape."""
    if character.isascii() and character.isalnum():
        return character
    code, units = ord(character), character.encode("utf-16-be", "surrogatepass").hex(" ", 2)
    in_json = "".join(rf"\\{{1,2}}u{unit}" for unit in units.split())
    in_bytes = "".join(rf"(?:%|%25|\\x){byte:02x}" for byte in character.encode(errors=_ESCAPED))
    ways = [
        f"(?i:{in_json}|{in_bytes}|&#0?{code};|&#x{code:x};)",
        _OWN_ESCAPES.get(character),
        rf"\\{{0,3}}{re.escape(character)}",
    ]
    return f"(?:{'|'.join(filter(None, ways))})"


def _in_base64(value: str) -> Iterator[str]:
    """The digits that the value alone decides, for each place that it can take in a longer text."""
    data = value.encode(errors=_ESCAPED)
    for before in range(3) if len(data) >= _MIN_BYTES_FOR_BASE64 else ():
        digits = b64encode(bytes(before) + data).decode()
        yield digits[-(-before * 4 // 3) : (before + len(data)) * 4 // 3]
