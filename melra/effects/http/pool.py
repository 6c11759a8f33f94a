"""Connections that are kept between requests.

Only a request that may be sent twice is given one. A server may close an idle connection at any
moment, as when it restarts, and a request that crosses with that sees just what it would see if
the server had done the work and died. Nothing tells the two apart:

- Looking first, or reusing only what was busy just now, narrows the race but leaves it.
- TCP acknowledges what the server's kernel has received, and not what its program has read.
- `Expect: 100-continue` holds back only the body, and a server may act on the head alone.
- A probe that is false does not show that the request will never land.

So any other change gets a new connection, which is kept afterwards for the reads that follow.
"""

import os
import ssl
import threading
import time
from typing import NamedTuple

import httpcore

from melra.loops import start_thread
from melra.policy.model import Policy

MAX_IDLE = 64
# Both are short, since some servers attend to one connection at a time, and names move.
IDLE_SECONDS, LIFE_SECONDS = 1.0, 10.0


class Route(NamedTuple):
    """A connection serves only the policy that allowed its address, and its own TLS settings."""

    host: str
    port: int
    tls: ssl.SSLContext | None
    policy: Policy

    @property
    def origin(self) -> tuple[str, int]:
        return self.host, self.port


class Connection:
    def __init__(self, route: Route, stream: httpcore.NetworkStream) -> None:
        self.route, self.stream = route, stream
        self.opened_at = self.used_at = time.monotonic()


class Pool:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[Connection] = []  # the longest idle first
        self._sweeper: tuple[threading.Thread, threading.Event] | None = None

    def take(self, route: Route, *, may_reuse: bool) -> Connection | None:
        """If it gives none, it closes one to that server, whose place the new one takes."""
        with self._lock:
            origin = route.origin
            found = next((c for c in reversed(self._idle) if c.route.origin == origin), None)
            if found is None:
                return None
            self._idle.remove(found)
        # An idle connection has nothing to read, unless the server has hung up.
        if may_reuse and found.route == route and not found.stream.get_extra_info("is_readable"):
            return found
        found.stream.close()
        return None

    def give_back(self, connection: Connection) -> None:
        connection.used_at = now = time.monotonic()
        if now - connection.opened_at > LIFE_SECONDS:
            connection.stream.close()
            return
        with self._lock:
            self._idle.append(connection)
            if len(self._idle) > MAX_IDLE:
                self._idle.pop(0).stream.close()
            if self._sweeper is None:
                stop = threading.Event()
                self._sweeper = start_thread(lambda: self._sweep(stop), "melra-http"), stop

    def close(self) -> None:
        """It can still be used afterwards, as by another engine."""
        with self._lock:
            sweeper, self._sweeper = self._sweeper, None
            self._close_idle()
        if sweeper:
            thread, stop = sweeper
            stop.set()
            thread.join()

    def leave_to_the_parent(self) -> None:
        """Closing a child's copy of a socket sends nothing."""
        self._lock, self._sweeper = threading.Lock(), None
        self._close_idle()

    def _close_idle(self, for_seconds: float = 0) -> None:
        while self._idle and time.monotonic() - self._idle[0].used_at >= for_seconds:
            self._idle.pop(0).stream.close()

    def _sweep(self, stop: threading.Event) -> None:
        while not stop.wait(IDLE_SECONDS / 4):
            with self._lock:
                self._close_idle(IDLE_SECONDS)
                if not (self._idle or stop.is_set()):
                    self._sweeper = None
                    return


POOL = Pool()
os.register_at_fork(after_in_child=POOL.leave_to_the_parent)
