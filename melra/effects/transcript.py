"""What one attempt has logged, and its traceback, within bounds."""

from collections import deque
from collections.abc import Callable
from functools import partial

from melra import clock
from melra.core.events import NOTE, TRACEBACK, Line, Speaker
from melra.evidence.quotations import CUT, Values

# So much of an attempt's beginning is kept, and as much of its end.
KEPT_CHARS = 500_000
MAX_PART_CHARS, MAX_PARTS = 16_000, 200  # a part is a message, or a frame of a traceback
_MAX_TRACEBACK_CHARS = 100_000
_CHARS_OF_A_LINE = 100  # besides its text


class Transcript:
    """The beginning is sent as it comes, so that a kill leaves it. The end waits for `finish`."""

    def __init__(
        self,
        speaker: Speaker,
        send: Callable[[Speaker, Line], None],
        conceal: Callable[[str], str],
    ) -> None:
        self.speaker, self._send, self._conceal = speaker, partial(send, speaker), conceal
        self.kept_chars = KEPT_CHARS
        self.unrecorded: Values | None = None  # hidden values, which no reader could find
        self._sent_chars = self._held_chars = self._dropped = 0
        self._held: deque[Line] = deque()

    def log(self, level: str, logger: str, parts: list[str]) -> None:
        line = self._line(self._storable(level), self._storable(logger), parts)
        if self._sent_chars < self.kept_chars:
            self._sent_chars += _size(line)
            self._send(line)
            return
        self._held.append(line)
        self._held_chars += _size(line)
        while self._held_chars > self.kept_chars and self._take():
            self._dropped += 1

    def finish(self, traceback: list[str] | None) -> None:
        """It may be called again, for an attempt that has run on past its timeout."""
        dropped, self._dropped = self._dropped, 0
        if dropped:
            self._send(Line(clock.now(), NOTE, "", f"{dropped:,} of its lines are left out here"))
        for line in filter(None, [self._take() for _ in range(len(self._held))]):
            self._send(line)
        if traceback:
            self._send(self._line(TRACEBACK, "", traceback))

    def _take(self) -> Line | None:
        try:
            line = self._held.popleft()
        except IndexError:  # Another of its threads was quicker.
            return None
        self._held_chars -= _size(line)
        return line

    def _line(self, level: str, logger: str, parts: list[str]) -> Line:
        """The last parts say most. Each is cut at its end, since a value is known by its start."""
        kept = deque(map(self._storable, parts[-MAX_PARTS:]))
        while sum(map(len, kept)) > min(self.kept_chars, _MAX_TRACEBACK_CHARS) and len(kept) > 1:
            kept.popleft()
        text = (f"{CUT}\n" * (len(kept) < len(parts)) + "".join(kept)).removesuffix("\n")
        hidden = self.unrecorded.quoted_in(text) if self.unrecorded else ()
        return Line(clock.now(), level, logger, text, tuple(hidden))

    def _storable(self, text: str) -> str:
        text = self._conceal(text)
        cut = text if len(text) <= MAX_PART_CHARS else f"{text[:MAX_PART_CHARS]}{CUT}\n"
        return cut.encode(errors="backslashreplace").decode()


def _size(line: Line) -> int:
    return _CHARS_OF_A_LINE + len(line.logger) + len(line.text)
