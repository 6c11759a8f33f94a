"""Ctrl-C and SIGTERM: the first stops gently, and the second at once."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from melra.engine.interruption import STOP_GRACE_SECONDS, Interruption

_STOPPING = (
    f"\nmelra: stopping. Running changes get {STOP_GRACE_SECONDS} s to end, and are then stopped, "
    "which leaves them in doubt. Press Ctrl-C again to stop them now.\n"
).encode()
_STOPPING_PROGRAM = (
    b"\nmelra: stopping once the running steps end; press Ctrl-C again to stop now, which leaves "
    b"them in doubt.\n"
)

_Handlers = dict[signal.Signals, Any]
_replaced: list[_Handlers] = []
_forking = threading.local()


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
        if number == signal.SIGHUP:
            # A lost terminal asks for nothing to be stopped, and may say so more than once.
            interruption.drain()
            return
        if not interruption.requested:
            say(_STOPPING_PROGRAM if is_program and waits_for_steps else _STOPPING)
        elif is_program or interruption.grace_is_over:
            say(b"")
            # Nothing else stops a step that is running on a thread. The log is ready for it.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        interruption.request()

    # Under nohup a hang-up is ignored, and must stay so.
    numbers = [signal.SIGINT, signal.SIGTERM]
    numbers += [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN else []
    previous = {number: signal.signal(number, handle) for number in numbers}
    _replaced.append(previous)
    try:
        yield
    finally:
        _replaced.pop()
        _install(previous)


def _install(handlers: _Handlers) -> None:
    for number, handler in handlers.items():
        signal.signal(number, handler)


# A step's forked child must get the program's own handlers: with ours, a pool's workers would
# outlast its SIGTERM, and the pool would wait for them. Signals are held back until it has.


def _before_fork() -> None:
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _replaced[0]) if _replaced else None


def _after_fork() -> None:
    if _forking.mask is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _after_fork_in_child() -> None:
    if _replaced:
        # One that a step has installed since is the program's own already.
        _install({n: each for n, each in _replaced[0].items() if _is_ours(signal.getsignal(n))})
    _after_fork()


def _is_ours(handler: object) -> bool:
    return getattr(handler, "__module__", None) == __name__


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child
)
