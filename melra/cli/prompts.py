"""Reading what a person types."""

import sys
import termios
from collections.abc import Callable

from melra.cli.session import Session


def read_line(session: Session, prompt: str) -> str | None:
    """None at the end of input."""
    # A key pressed before the question was shown is not an answer to it.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    session.screen.say((prompt, "bold"), end="")
    if line := sys.stdin.buffer.readline():
        return line.decode(errors="replace").rstrip("\r\n")
    session.screen.say()
    return None


def confirm(
    session: Session, question: str, read: Callable[[Session, str], str | None] = read_line
) -> bool:
    while True:
        reply = (read(session, f"{question} [y/N] ") or "").strip().lower()
        if reply in ("", "n", "no", "y", "yes"):
            return reply.startswith("y")
        session.screen.say(("Type y or n.", "red"))
