"""A command's output, in bounded memory. The supervisor loads this: it imports nothing of ours."""

import codecs

from .spool import STDERR, STDOUT, Writer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..masking import PipeMask

WAS_MASKED = "was masked"
MAX_OUTPUT_CHARS = 32_000_000
MAX_OUTPUT_BYTES = 32_000_000  # since a character may take four
_ESCAPED = "surrogateescape"
_TO_A_FILE = "have the command write it to a file"

Kept = tuple[str, str | None, bool]  # the text, why it is not what was printed, and if it was cut


class Capture:
    """Keeps the start of a pipe's text, or with `keep_end` its end.

    Secrets are masked first, so none reaches the spool, or is cut in two by a limit.
    """

    def __init__(
        self, limit_chars: int, *, keep_end: bool, spool: Writer | None = None, stream: int = STDOUT
    ) -> None:
        self._spool, self._stream = spool, stream
        self._mask: PipeMask | None = None
        self._truncated = False
        self._limit_chars = limit_chars
        self._keep_end = keep_end
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors=_ESCAPED)
        self._pieces: list[str] = []
        self._chars = 0
        self._room_bytes = MAX_OUTPUT_BYTES

    def hide(self, secrets: tuple[str, ...]) -> None:
        if secrets:
            from ..masking import PipeMask  # It needs `re`, which is slow to load.

            self._mask = self._mask or PipeMask()
            self._mask.hide(secrets)

    def add(self, data: bytes) -> None:
        """No data means that the pipe has ended."""
        shown = self._mask.apply(data) if self._mask else data
        if shown and self._spool:
            self._spool.add(self._stream, shown)
        self._keep(shown, has_ended=not data)

    def _keep(self, data: bytes, *, has_ended: bool) -> None:
        if self._truncated and not self._keep_end:
            return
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
        elif self._mask and self._mask.has_masked:
            flaw = WAS_MASKED
        return text, flaw, self._truncated

    def _text(self) -> str:
        return clip("".join(self._pieces), self._limit_chars, keep_end=self._keep_end)


def captures(
    kept_chars: tuple[int, int],
    secrets: tuple[str, ...],
    spool: Writer | None,
    *,
    is_job: bool = False,
) -> tuple[Capture, Capture]:
    # An error is explained at the end of stderr, and a job's news is at the end of both.
    stdout = Capture(kept_chars[0], keep_end=is_job, spool=spool, stream=STDOUT)
    stderr = Capture(kept_chars[1], keep_end=True, spool=spool, stream=STDERR)
    stdout.hide(secrets)
    stderr.hide(secrets)
    return stdout, stderr


def clip(text: str, limit_chars: int, *, keep_end: bool) -> str:
    start = max(0, len(text) - limit_chars) if keep_end else 0
    return text[start : start + limit_chars]


def cut_at(limit_chars: int, *, keep_end: bool) -> str:
    remedy = "raise maxOutputChars, or " if limit_chars < MAX_OUTPUT_CHARS else ""
    remedy += _TO_A_FILE
    return f"was cut to its {'last' if keep_end else 'first'} {limit_chars:,} characters; {remedy}"
