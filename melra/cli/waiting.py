"""For commands that keep looking, and print to a reader who may go away."""

import select
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from melra.cli.text import silence


def pause(milliseconds: int) -> None:
    """Also notices a reader that has gone, which otherwise only the next line would."""
    poller = select.poll()
    if not sys.stdout.isatty():
        poller.register(sys.stdout, select.POLLERR | select.POLLHUP)
    for _, happened in poller.poll(milliseconds):
        if happened & select.POLLNVAL:  # macOS cannot poll a device
            select.poll().poll(milliseconds)
        else:
            raise BrokenPipeError


@contextmanager
def quitting_on_a_closed_pipe() -> Iterator[None]:
    """A reader such as `head` has had what it wanted."""
    try:
        yield
    except BrokenPipeError:
        silence(sys.stdout)
