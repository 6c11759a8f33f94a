"""From the bytes that one attempt prints to whole lines, with a name to show them under."""

import codecs
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from melra.api.views.places import lane_name, place_name
from melra.core.events import NOTE, Line
from melra.core.state import State
from melra.core.values import Place
from melra.effects.terminal.spool import STDERR, STDOUT, Piece
from melra.evidence.redaction import scrub

STREAMS = {STDOUT: "stdout", STDERR: "stderr"}
LOG = "log"
_MAX_HELD_CHARS = 65_536
# Redacting more at a time would hold up this process's other threads.
_BYTES_AT_A_TIME = 32_768
# A progress meter returns to the start of its line, and each of its states is a line here.
_IDLE_RETURNS = re.compile(r"\r(?<![^\r\n]\r)")


class Source(NamedTuple):
    """A run's body has no task and no node."""

    task_id: str | None
    attempt: int
    node_id: str | None
    item: str | None = None
    is_check: bool = False

    @property
    def name(self) -> str:
        return place_name(self.node_id, self.item) if self.node_id else "(workflow)"


class Printed(NamedTuple):
    source: Source
    stream: str  # one of `STREAMS`, `LOG` or `TRACEBACK`, or `NOTE` for a remark of ours
    text: str  # one line or more, without the last one's end
    logged: Line | None = None  # for `LOG`

    def redacted(self) -> "Printed":
        return self._replace(text=scrub(self.text))


def source_at(state: State, place: Place, task_id: str, attempt: int) -> Source:
    return Source(task_id, attempt, place.node, lane_name(state, place, exact=True))


class Lines:
    def __init__(self, source: Source) -> None:
        self.source = source
        self._splitters = {stream: _Splitter() for stream in STREAMS}

    def add(self, pieces: Iterable[Piece]) -> Iterator[Printed]:
        for lost, stream, data in pieces:
            if lost:
                yield from self.end()
                yield self.note(f"{lost:,} bytes of its output are left out here")
            for start in range(0, len(data), _BYTES_AT_A_TIME):
                if text := self._splitters[stream].add(data[start : start + _BYTES_AT_A_TIME]):
                    yield Printed(self.source, STREAMS[stream], text.removesuffix("\n"))

    def end(self) -> Iterator[Printed]:
        """The lines that were never ended."""
        for stream, splitter in self._splitters.items():
            if text := splitter.end():
                yield Printed(self.source, STREAMS[stream], text)

    def note(self, text: str) -> Printed:
        return Printed(self.source, NOTE, text)


class _Splitter:
    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._held = ""
        self._is_after_return = False

    def add(self, data: bytes) -> str:
        """The lines that are now whole, each with a newline, or as much of one as can be held."""
        if not (text := _IDLE_RETURNS.sub("", self._held + self._decoder.decode(data))):
            return ""
        text = text.removeprefix("\n") if self._is_after_return else text
        self._is_after_return = text.endswith("\r")
        whole, end, self._held = text.replace("\r\n", "\n").replace("\r", "\n").rpartition("\n")
        return whole + end + (self._take_held() if len(self._held) > _MAX_HELD_CHARS else "")

    def end(self) -> str:
        return self._take_held() + self._decoder.decode(b"", final=True)

    def _take_held(self) -> str:
        held, self._held = self._held, ""
        return held
