"""The first process in a sandbox. It is run as a script, outside our package.

It starts the command, and tells the engine how that went: a sandbox's own exit code cannot tell
"never started" or "killed" from a command's. It also holds the attempt's trace, which a command
that had it could rewrite to say that it never began. When it ends, Linux ends all the rest.
"""

import marshal
import os
import sys
from signal import SIG_IGN, SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGXFSZ, signal

_PR_SET_DUMPABLE = 4
_STOPS = (SIGHUP, SIGINT, SIGTERM)


def main(channel: int) -> None:
    for number in _STOPS:
        signal(number, SIG_IGN)
    with open(channel, "rb", closefd=False) as orders:
        argv, cwd, env, held, writable = marshal.load(orders)
    if sys.platform == "linux":
        _harden(writable)
    for descriptor in (channel, *held):
        os.set_inheritable(descriptor, False)
    os.write(channel, b"starting\n")
    try:
        os.chdir(cwd)
        command = os.posix_spawn(argv[0], argv, env, setsigdef=(*_STOPS, SIGPIPE, SIGXFSZ))
    except OSError as error:
        os.write(channel, b"%d\n" % (error.errno or 1))
        return
    os.closerange(0, 3)
    _tell(channel, 0)
    while (ended := os.wait())[0] != command:
        pass
    _tell(channel, os.waitstatus_to_exitcode(ended[1]))


def _harden(writable: list[bytes]) -> None:
    import ctypes

    # Otherwise the command could reach our descriptors through /proc.
    if ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0):
        sys.exit("prctl failed")
    sys.path.append(os.path.dirname(__file__))
    __import__("landlock").restrict(writable)


def _tell(channel: int, number: int) -> None:
    try:  # noqa: SIM105 (importing contextlib would add to every command's start)
        os.write(channel, b"%d\n" % number)
    except OSError:
        pass  # The engine has died. The command goes on, as it would with no sandbox.


if __name__ == "__main__":
    main(int(sys.argv[1]))
