"""Lines that are kept below the cursor, and give way to whatever else is written.

rich's `Live` leaves the cursor after its lines and erases upwards, so it wipes out anything that
it did not print itself. Here the cursor stays where other output has left it. Each drawing is one
write and each erasure needs no count, so threads and signal handlers can do both without a lock.
"""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from melra.cli.text import stderr_is_terminal

_DOWN = "\x1bD"  # it scrolls at the bottom, and unlike a newline it keeps the column
_SAVE, _RESTORE = "\x1b7", "\x1b8"
# From the cursor to the end of the screen. It steps aside first: in the top left corner, tmux
# would take that for clearing the screen, and keep what was there in its history.
ERASE = f"\x1b[K{_SAVE}\x1b[C\x1b[J{_RESTORE}"
_STDERR = 2


def can_be_shown() -> bool:
    return stderr_is_terminal() and os.environ.get("TERM", "dumb") not in ("dumb", "unknown", "")


class Footer:
    def __init__(self) -> None:
        self._was_drawn = False
        self._lines: Sequence[str] = ()

    def draw(self, lines: Sequence[str]) -> None:
        """The lines must fit the screen."""
        self._was_drawn, self._lines = True, lines
        room = f"{_DOWN * len(lines)}\x1b[{len(lines)}A"
        self._write("\r\n".join([f"{ERASE}{room}{_SAVE}", *lines]) + _RESTORE)

    def redraw(self) -> None:
        """After whole lines have been written in its place."""
        if lines := self._lines:
            self.draw(lines)

    def erase(self) -> None:
        self._lines = ()
        self._write(self.erasure())

    def erasure(self) -> str:
        """What to write first, for whoever writes to the terminal directly."""
        return ERASE if self._was_drawn and _is_in_foreground() else ""

    @contextmanager
    def giving_way(self) -> Iterator[None]:
        """It changes the stream itself, since loggers that were set up earlier hold on to it."""
        stream, write = sys.stderr, sys.stderr.write

        def erase_and_write(text: str) -> int:
            write(self.erasure() + text if text and isinstance(text, str) else text)
            return len(text)

        vars(stream)["write"] = erase_and_write
        try:
            yield
        finally:
            del vars(stream)["write"]
            self.erase()

    def _write(self, text: str) -> None:
        # A terminal that has gone must not stop a run.
        with suppress(OSError):
            if text and _is_in_foreground():
                os.write(_STDERR, text.encode(sys.stderr.encoding, "replace"))


def on_lending_the_terminal(notify: Callable[[], None]) -> None:
    """Calls `notify` before this process starts a program that can write to the terminal."""

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "subprocess.Popen":
            # The event does not say where the output goes. Popen's locals do: -1 is "inherited".
            popen = sys._getframe(1).f_locals
            if {popen.get("c2pwrite", -1), popen.get("errwrite", -1)} & {-1, 1, _STDERR}:
                notify()
        elif event in ("os.system", "builtins.breakpoint"):
            notify()

    sys.addaudithook(audit)


def _is_in_foreground() -> bool:
    try:
        return os.tcgetpgrp(_STDERR) == os.getpgrp()
    except OSError:  # It is not the controlling terminal, so there is no job control to respect.
        return True
