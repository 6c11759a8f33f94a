"""A command in a sandbox, as seen from outside. The other end is `init.py`."""

import marshal
import os
import select
import signal
import socket
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from melra.effects.sandbox.bounds import INIT, INTERPRETER, Bounds
from melra.effects.spawning import NotStarted, spawn

_START_SECONDS = 30
# Something that was to be covered may have just gone. And a Ctrl-C that is meant for us also
# strikes a child that has not yet left our session.
RETRIES = 4
_MAX_COMPLAINT_BYTES = 500


class NotSetUp(NotStarted):
    """The sandbox ended before it could start anything."""


def confine(
    wrapper: Callable[[Bounds], Sequence[str]],
    bounds: Bounds,
    argv: Sequence[str],
    cwd: Path,
    env: Mapping[str, str],
    inherited: Sequence[int],
) -> "Confined":
    orders = _encoded(argv, cwd, env, inherited, bounds)
    for _ in range(RETRIES):
        with suppress(NotSetUp):
            return Confined(wrapper(bounds), orders, inherited)
    return Confined(wrapper(bounds), orders, inherited)


class Confined:
    """It stands in for a `Popen`. The sandbox itself gets none of the command's environment."""

    def __init__(self, wrapper: Sequence[str], orders: bytes, inherited: Sequence[int]) -> None:
        self._channel, theirs = socket.socketpair()
        self.returncode: int | None = None
        with theirs:
            init = [str(INTERPRETER), "-I", "-S", "-B", str(INIT), str(theirs.fileno())]
            try:
                self._outer = spawn([*wrapper, *init], Path("/"), {}, [*inherited, theirs.fileno()])
            except NotStarted:
                self._channel.close()
                raise
        outer = self._outer
        self.pid, self.stdin, self.stdout, self.stderr = (
            outer.pid,
            outer.stdin,
            outer.stdout,
            outer.stderr,
        )
        try:
            self._start(orders)
        except BaseException:
            self.close()
            raise

    def poll(self) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def wait(self, timeout: float | None = None) -> int:
        if self.returncode is None:
            watching = select.poll()
            watching.register(self._channel, select.POLLIN)
            if not watching.poll(None if timeout is None else timeout * 1000):
                raise subprocess.TimeoutExpired("sandbox", timeout or 0)
            # Nothing but SIGKILL silences init.
            self.returncode = int(self._line() or -signal.SIGKILL)
            self._channel.close()
            # The command may have stopped it. It ends once everything inside has.
            self._outer.send_signal(signal.SIGCONT)
            self._outer.wait()
        return self.returncode

    def close(self) -> None:
        """For one whose pipes nobody else has taken over."""
        with self._outer, self._channel, suppress(ProcessLookupError):
            if self.returncode is None:
                os.killpg(self.pid, signal.SIGKILL)

    def _start(self, orders: bytes) -> None:
        self._channel.settimeout(_START_SECONDS)
        with suppress(ConnectionError):
            self._channel.sendall(orders)
        if not self._line():
            assert self.stderr is not None
            raise NotSetUp(f"its sandbox could not be set up ({complaint(self.stderr)})")
        # From here on, silence proves nothing.
        if error := int(self._line() or 0):
            raise NotStarted(os.strerror(error))

    def _line(self) -> bytes:
        line = b""
        with suppress(ConnectionError):
            while (byte := self._channel.recv(1)) not in b"\n":
                line += byte
        return line


def complaint(stderr: IO[bytes]) -> str:
    return " ".join((stderr.read(_MAX_COMPLAINT_BYTES) or b"").decode(errors="replace").split())


def _encoded(
    argv: Sequence[str], cwd: Path, env: Mapping[str, str], held: Sequence[int], bounds: Bounds
) -> bytes:
    """As bytes, since init has no locale."""
    encode = os.fsencode
    variables = {encode(name): encode(value) for name, value in env.items()}
    writable = [*map(encode, bounds.writable)]
    return marshal.dumps(([*map(encode, argv)], encode(cwd), variables, [*held], writable))
