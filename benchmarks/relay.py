"""A TCP relay on loopback that holds back each reply, as a server across a network would."""

import select
import socket
import threading
import time
from collections import deque
from contextlib import suppress


class Relay:
    """One thread, which sleeps until there is something to pass on. Give clients its `port`."""

    def __init__(self, server_port, delay_seconds):
        self._server_port, self._delay_seconds = server_port, delay_seconds
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.busy_seconds = 0  # of the processor, once it has stopped
        self._routes = {}  # where each socket's bytes go, and after how long
        self._held = deque()  # when, where and what
        self._stopped, self._stop = socket.socketpair()
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *error):
        self._stop.close()
        self._thread.join()
        for each in (self._listener, self._stopped, *self._routes):
            each.close()

    def _run(self):
        while True:
            timeout = max(0, self._held[0][0] - time.monotonic()) if self._held else None
            # Not epoll, which rounds a timeout up to a whole millisecond.
            sources = [self._listener, self._stopped, *self._routes]
            for source in select.select(sources, [], [], timeout)[0]:
                if source is self._stopped:
                    self.busy_seconds = time.thread_time()
                    return
                if source is self._listener:
                    self._connect()
                else:
                    self._receive(source)
            while self._held and self._held[0][0] <= time.monotonic():
                _send(*self._held.popleft()[1:])

    def _connect(self):
        client, _ = self._listener.accept()
        server = socket.create_connection(("127.0.0.1", self._server_port))
        for each in (client, server):
            each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._routes |= {client: (server, 0), server: (client, self._delay_seconds)}

    def _receive(self, source):
        (target, delay), data = self._routes[source], b""
        with suppress(ConnectionError):
            data = source.recv(1 << 16)
        if not data:
            del self._routes[source]
            source.close()
        if delay:
            self._held.append((time.monotonic() + delay, target, data))
        else:
            _send(target, data)


def _send(target, data):
    """No data means that the other end has closed."""
    with suppress(OSError):
        if data:
            target.sendall(data)
        else:
            target.shutdown(socket.SHUT_RDWR)
