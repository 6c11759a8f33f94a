"""Commands' lines as text, and showing them on stderr for as long as a run is being driven."""

import re
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from melra.api.lookup import short
from melra.api.output.lines import Lines, Printed, Source, source_at
from melra.cli.footer import Footer
from melra.cli.text import printable, remark, stderr_is_terminal, to_stderr
from melra.core.events import NOTE
from melra.effects.terminal.spools import Spool, Tail, watching
from melra.errors import MelraError
from melra.log.journal import Journal
from melra.log.stream import Stream
from melra.shown import timestamp

_LOOK_SECONDS = 0.02
# Of a flood. More would keep us, or a terminal, busy long after the command has ended.
_BYTES_AT_A_LOOK, _BYTES_AT_A_LOOK_ON_A_TERMINAL = 2_000_000, 250_000
# Each holds a descriptor, and they pile up if nothing reads our stderr.
_MAX_COMMANDS = 512
_MAX_NAME_CHARS = 60
_COLOURS = re.compile(r"\x1b\[[0-9;]*[mK]")


def as_text(printed: Printed) -> str:
    """Each line begins with its source's name, so that none can pass for a line of ours."""
    name, attempt = printable(printed.source.name), printed.source.attempt
    name = name if len(name) <= _MAX_NAME_CHARS else f"{name[:_MAX_NAME_CHARS]}..."
    name += f" (attempt {attempt})" * (attempt > 1) + " (check)" * printed.source.is_check
    if printed.stream == NOTE:
        return f"melra: {name}: {printable(printed.text)}"
    text = _COLOURS.sub("", printed.text)
    if line := printed.logged:
        text = f"{timestamp(line.at)} {line.level} {line.logger}: {text}"
    if not text.replace("\n", "").replace("\t", "").isprintable():
        text = printable(text, multiline=True)
    return f"{name} | " + text.replace("\n", f"\n{name} | ")


@dataclass
class _Command:
    spool: Spool
    tail: Tail
    lines: Lines | None = None


class LiveOutput:
    """It has a thread of its own, so a slow or stuck stderr holds up no task."""

    def __init__(self, journal: Journal, stream: Stream, footer: Footer) -> None:
        self._journal, self._stream, self._footer = journal, stream, footer
        self._most_bytes = (
            _BYTES_AT_A_LOOK_ON_A_TERMINAL if stderr_is_terminal() else _BYTES_AT_A_LOOK
        )
        self._commands: deque[_Command] = deque()
        self._unshown: list[str] = []
        self._has_work = threading.Event()

    @contextmanager
    def showing(self) -> Iterator[None]:
        over = threading.Event()

        def keep_looking() -> None:
            while self._has_work.wait() and not over.wait(_LOOK_SECONDS):
                self._has_work.clear()
                self._look(is_last=False)
                if self._commands or over.is_set():
                    self._has_work.set()

        thread = threading.Thread(target=keep_looking, name="melra output", daemon=True)
        thread.start()
        try:
            with watching(self._follow):
                yield
        finally:
            over.set()
            self._has_work.set()
            thread.join()
            self._look(is_last=True)

    def _follow(self, spool: Spool) -> None:
        if len(self._commands) >= _MAX_COMMANDS:
            self._unshown.append(spool.task_id)
        elif tail := spool.tail():
            self._commands.append(_Command(spool, tail))
            self._has_work.set()

    def _look(self, *, is_last: bool) -> None:
        for command in self._commands.copy():
            has_ended = is_last or not command.tail.is_being_written
            news = self._news(command, has_ended=has_ended)
            if shown := [as_text(each.redacted()) for each in news]:
                to_stderr("\n".join(shown))
                self._footer.redraw()
            if has_ended:
                command.tail.close()
                self._commands.remove(command)
        if is_last and (count := len(self._unshown)):
            self._unshown.clear()
            remark(
                f"stderr was not read in time for {count:,} of the commands; "
                f"`melra workflow logs {self._stream.id}` has their output"
            )

    def _news(self, command: _Command, *, has_ended: bool) -> Iterator[Printed]:
        if pieces := command.tail.read(self._most_bytes):
            command.lines = command.lines or Lines(self._source_of(command.spool))
            yield from command.lines.add(pieces)
        if has_ended and command.lines:
            yield from command.lines.end()

    def _source_of(self, spool: Spool) -> Source:
        journal, task_id = self._journal, spool.task_id
        with journal.lock:
            state = self._stream.state
            if (task := state.tasks.get(task_id)) and task.place:
                return source_at(state, task.place, task_id, spool.number)
        # It is a child's, or of a history that has just ended.
        with suppress(MelraError), journal.read() as reader:
            if (row := reader.task(task_id)) and (place := journal.task_alone(reader, row).place):
                return Source(task_id, spool.number, f"{short(row.stream)} {place.node}")
        return Source(task_id, spool.number, short(task_id))
