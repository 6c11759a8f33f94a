"""A command's output, in bounded memory. The supervisor loads this: it imports nothing of ours."""

import codecs

MAX_OUTPUT_CHARS = 32_000_000
MAX_OUTPUT_BYTES = 32_000_000  # since a character may take four
_ESCAPED = "surrogateescape"
_TO_A_FILE = "have the command write it to a file"

Kept = tuple[str, str | None, bool]  # the text, why it is not what was printed, and if it was cut


class Capture:
    """Keeps the start of a pipe's text, or with `keep_end` its end."""

    def __init__(self, limit_chars: int, *, keep_end: bool) -> None:
        self._truncated = False
        self._limit_chars = limit_chars
        self._keep_end = keep_end
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors=_ESCAPED)
        self._pieces: list[str] = []
        self._chars = 0
        self._room_bytes = MAX_OUTPUT_BYTES

    def add(self, data: bytes) -> None:
        """No data means that the pipe has ended."""
        if self._truncated and not self._keep_end:
            return
        has_ended = not data
        if not self._keep_end:
            self._truncated = len(data) > self._room_bytes
            data = data[: self._room_bytes]
            self._room_bytes -= len(data)
        self._pieces.append(piece := self._decoder.decode(data, final=has_ended))
        self._chars += len(piece)
        self._truncated |= self._chars > self._limit_chars
        if self._chars > 2 * self._limit_chars:
            self._pieces, self._chars = [self._text()], self._limit_chars

    def kept(self) -> Kept:
        printed, flaw = self._text(), None
        text = printed.encode(errors=_ESCAPED).decode(errors="replace")
        if self._truncated and not self._room_bytes and self._chars <= self._limit_chars:
            flaw = f"was cut to its first {MAX_OUTPUT_BYTES:,} bytes; {_TO_A_FILE}"
        elif self._truncated:
            flaw = cut_at(self._limit_chars, keep_end=self._keep_end)
        elif text != printed:
            flaw = "is not UTF-8; have the command write it to a file, or encode it"
        return text, flaw, self._truncated

    def _text(self) -> str:
        return clip("".join(self._pieces), self._limit_chars, keep_end=self._keep_end)


def clip(text: str, limit_chars: int, *, keep_end: bool) -> str:
    start = max(0, len(text) - limit_chars) if keep_end else 0
    return text[start : start + limit_chars]


def cut_at(limit_chars: int, *, keep_end: bool) -> str:
    remedy = "raise maxOutputChars, or " if limit_chars < MAX_OUTPUT_CHARS else ""
    remedy += _TO_A_FILE
    return f"was cut to its {'last' if keep_end else 'first'} {limit_chars:,} characters; {remedy}"
