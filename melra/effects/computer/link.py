"""The engine's end of the driver, a child process that talks to the desktop for one attempt.

Desktop libraries block without a timeout, keep the first display that they saw, and may exit on a
lost connection. In a child, none of that reaches the engine. The child does one small thing for
each order, so input stops when the orders do. When its stdin closes, as it does if the engine is
killed, it lets go of whatever it holds and ends.
"""

import os
import selectors
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from msgspec import Raw, Struct, json

from melra.core.values import Fault
from melra.effects.computer.environment import find_tesseract, for_driver
from melra.effects.computer.screen import Box, Picture, Point, Scene, Screen, Window
from melra.effects.patience import Patience
from melra.effects.programs import NO_WORKSPACE
from melra.evidence.lookup import Result

POLL_SECONDS = 0.02
DRIVER_DIED = "desktop_driver_died"
_LETTING_GO_SECONDS = 3.0  # more than the driver allows itself
_READ_BYTES = 1 << 16
# -P keeps the current directory, which tasks can write to, off the driver's import path.
_COMMAND = (sys.executable, "-P", "-m", "melra.effects.computer.driver")


class Stopped(Exception):
    """The action cannot go on. Whether it had any effect is for its attempt to say."""

    def __init__(self, fault: Fault, partial: Result | None = None) -> None:
        super().__init__(str(fault))
        self.fault = fault
        self.partial = partial


class _Reply(Struct):
    value: Raw
    fault: Fault | None


def pause(patience: Patience, seconds: float = POLL_SECONDS) -> None:
    if fault := patience():
        raise Stopped(fault)
    time.sleep(seconds)


class Driver:
    """Its orders are the methods of `driver.desktop.Desktop`, where they are explained."""

    def __init__(
        self, patience: Patience, workspace: Path = NO_WORKSPACE, locks: tuple[int, ...] = ()
    ) -> None:
        """It inherits `locks`, so they stay held for as long as it could send input."""
        self.patience = patience
        self.workspace = workspace
        self._locks = locks
        self._may_hold_input = False
        self._process = subprocess.Popen(
            _COMMAND,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=for_driver(workspace),
            pass_fds=locks,
            # A signal to the engine's group must leave it alive to let go.
            start_new_session=True,
        )
        assert self._process.stdin
        assert self._process.stdout
        self._orders, self._replies = self._process.stdin, self._process.stdout

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._orders.close()
        if self._may_hold_input:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_LETTING_GO_SECONDS)
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._replies.close()

    def successor(self, patience: Patience) -> "Driver":
        return Driver(patience, self.workspace, self._locks)

    def screen(self) -> Screen:
        return json.decode(self._ask("screen"), type=Screen)

    def picture(self, area: Box | None = None) -> Picture:
        return json.decode(self._ask("picture", area and area.edges), type=Picture)

    def scene(self, *, with_ocr: bool, title: str = "") -> Scene:
        tesseract = find_tesseract(self.workspace) if with_ocr else None
        return json.decode(self._ask("scene", tesseract, title), type=Scene)

    def shortcomings(self) -> dict[str, Fault]:
        return json.decode(self._ask("shortcomings"), type=dict[str, Fault])

    def window_at(self, point: Point) -> Window | None:
        found: Window | None = json.decode(self._ask("window_at", *point), type=Window | None)
        return found

    def focus(self) -> str | None:
        found: str | None = json.decode(self._ask("focus"), type=str | None)
        return found

    def check_input(self, characters: str) -> None:
        self._ask("check_input", characters)

    def move(self, point: Point) -> None:
        self._send("move", *point)

    def click(self, point: Point) -> None:
        self._send("click", *point)

    def button(self, *, down: bool) -> None:
        self._send("button", down)

    def wheel(self, *, down: bool) -> None:
        self._send("wheel", down)

    def key(self, name: str) -> None:
        self._insist("key", name)

    def write(self, text: str) -> None:
        self._insist("write", text)

    def settle(self) -> None:
        self._insist("settle")

    def linger(self) -> None:
        self._ask("linger")

    def _insist(self, order: str, *arguments: Any) -> None:
        while not json.decode(self._send(order, *arguments), type=bool):
            pause(self.patience, POLL_SECONDS / 4)

    def _send(self, order: str, *arguments: Any) -> Raw:
        self._may_hold_input = True
        return self._ask(order, *arguments)

    def _ask(self, order: str, *arguments: Any) -> Raw:
        if fault := self.patience():
            raise Stopped(fault)
        unsent = json.encode([order, *arguments]) + b"\n"
        with suppress(BrokenPipeError):  # the missing reply says so
            while unsent:
                unsent = unsent[self._orders.write(unsent) :]
        reply = json.decode(self._read_line(), type=_Reply)
        if reply.fault:
            raise Stopped(reply.fault)
        return reply.value

    def _read_line(self) -> bytearray:
        line = bytearray()
        with selectors.DefaultSelector() as selector:
            selector.register(self._replies, selectors.EVENT_READ)
            while not line.endswith(b"\n"):
                if selector.select(POLL_SECONDS):
                    if not (chunk := self._replies.read(_READ_BYTES)):
                        message = "the process that drives the desktop ended without an answer"
                        raise Stopped(Fault(DRIVER_DIED, message))
                    line += chunk
                elif fault := self.patience():
                    raise Stopped(fault)
        return line
