"""Ctrl-C and SIGTERM: the first stops gently, and the second at once."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from melra.engine.options import STOP_GRACE_SECONDS, Interruption

_STOPPING = (
    f"\nmelra: stopping. Running changes get {STOP_GRACE_SECONDS} s to end; press Ctrl-C again to "
    "stop them now, which leaves them in doubt.\n"
).encode()
_STOPPING_PROGRAM = (
    b"\nmelra: stopping once the running steps end; press Ctrl-C again to stop now, which leaves "
    b"them in doubt.\n"
)


class Interrupted(Exception):
    """A person stopped the command. The message says what that has left."""


@contextmanager
def stopping_gently(
    interruption: Interruption,
    *,
    is_program: bool,
    waits_for_steps: bool = True,
    erasure: Callable[[], str] = str,
) -> Iterator[None]:
    """`erasure` gives what clears live progress off the terminal."""

    def say(message: bytes) -> None:
        with suppress(OSError):
            os.write(2, erasure().encode() + message)

    def handle(number: int, frame: object) -> None:
        if not interruption.requested:
            say(_STOPPING_PROGRAM if is_program and waits_for_steps else _STOPPING)
        elif is_program:
            say(b"")
            # Nothing else stops a step that is running on a thread. The log is ready for it.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        interruption.request()

    # Under nohup a hang-up is ignored, and must stay so.
    numbers = [signal.SIGINT, signal.SIGTERM]
    numbers += [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN else []
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
