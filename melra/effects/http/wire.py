"""A connection's bytes. Every wait is short, so that the caller's thread can be told to stop."""

import socket
import time
from contextlib import suppress
from itertools import chain

import httpcore

from melra.core.values import Fault
from melra.effects.http.framing import Body
from melra.effects.patience import Patience

_POLL_SECONDS = 0.05
# An empty socket takes this much without waiting.
_SMALL_BYTES, _SMALL_SECONDS = 8192, 1.0
_READ_BYTES = 65_536


class GivenUp(Exception):
    def __init__(self, fault: Fault) -> None:
        self.fault = fault


class Watch:
    """Asks for a reason to stop, no more often than is useful."""

    def __init__(self, patience: Patience, seconds: float) -> None:
        self._patience = patience
        self.pause = min(_POLL_SECONDS, seconds)
        self._next = time.monotonic() + self.pause

    def check(self) -> None:
        if (now := time.monotonic()) >= self._next:
            self._next = now + self.pause
            if fault := self._patience():
                raise GivenUp(fault)


def write(stream: httpcore.NetworkStream, head: bytes, body: Body, watch: Watch) -> bool:
    """False if the server hung up first. It may still have answered, as with a 413."""
    try:
        if isinstance(body, bytes) and len(head) + len(body) <= _SMALL_BYTES:
            stream.write(head + body, _SMALL_SECONDS)
        else:
            # The stream's own `write` does not say how far it got before a timeout.
            raw: socket.socket = stream.get_extra_info("socket")
            raw.settimeout(watch.pause)
            for piece in chain([head], [body] if isinstance(body, bytes) else body):
                _write_all(raw, memoryview(piece), watch)
    except httpcore.WriteError:
        return False
    return True


def receive(stream: httpcore.NetworkStream, watch: Watch) -> bytes:
    while True:
        watch.check()
        with suppress(httpcore.ReadTimeout):
            return stream.read(_READ_BYTES, watch.pause)


def _write_all(raw: socket.socket, left: memoryview, watch: Watch) -> None:
    while left:
        watch.check()
        try:
            left = left[raw.send(left) :]
        except TimeoutError:
            continue
        except OSError as error:
            raise httpcore.WriteError(error) from None
