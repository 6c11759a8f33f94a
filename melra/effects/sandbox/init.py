"""The first process in the sandbox of a read or a job. It is run as a script, outside our package.

It starts the command, and tells the engine how that went: a sandbox's own exit code cannot tell
"never started" or "killed" from a command's. It also holds the attempt's trace, which a command
that had it could rewrite to say that it never began. When it ends, Linux ends all the rest.
"""

import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable, Sequence
else:
    import _signal as signal  # The enums of `signal` take a third of this process's start.

signals = signal

_PR_SET_DUMPABLE = 4
_STOPS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)


def main(channel: int) -> None:
    with open(channel, "rb", closefd=False) as orders:
        argv, cwd, env, held, writable = marshal.load(orders)
    for descriptor in (channel, *held):
        os.set_inheritable(descriptor, False)
    try:
        command = start(argv, cwd, env, writable, lambda: os.write(channel, b"starting\n"))
    except ChildProcessError as error:
        os.write(channel, b"%d\n" % (error.errno or 1))
        return
    os.closerange(0, 3)
    _tell(channel, 0)
    while (ended := os.wait())[0] != command:
        pass
    _tell(channel, os.waitstatus_to_exitcode(ended[1]))


def start(
    argv: list[bytes],
    cwd: bytes,
    env: dict[bytes, bytes],
    writable: list[bytes] | None,
    announce: "Callable[[], object]",
    streams: "Sequence[int]" = (),
) -> int:
    """Gives the command's process id, or raises ChildProcessError.

    `writable` is None outside a sandbox. Without an announcement, nothing was started.
    """
    for number in _STOPS:
        signal.signal(number, signal.SIG_IGN)
    if writable is not None and sys.platform == "linux":
        _harden(writable)
    announce()
    moves = [(os.POSIX_SPAWN_DUP2, stream, place) for place, stream in enumerate(streams)]
    restored = (*_STOPS, signal.SIGPIPE, signal.SIGXFSZ)
    try:
        os.chdir(cwd)
        return os.posix_spawn(argv[0], argv, env, file_actions=moves, setsigdef=restored)
    except OSError as error:
        raise ChildProcessError(error.errno, error.strerror) from error


def _harden(writable: list[bytes]) -> None:
    import ctypes

    # Otherwise the command could reach our memory and our descriptors through /proc.
    if ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0):
        sys.exit("prctl failed")
    sys.path.append(os.path.dirname(__file__))
    __import__("landlock").restrict(writable)


def _tell(channel: int, number: int) -> None:
    try:  # noqa: SIM105 (importing contextlib would add to every command's start)
        os.write(channel, b"%d\n" % number)
    except OSError:
        pass  # The engine has died.


if __name__ == "__main__":
    main(int(sys.argv[1]))
