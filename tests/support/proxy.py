"""A loopback proxy in front of PostgreSQL, which cuts connections when it is told to."""

import selectors
import socket
import threading
from contextlib import suppress
from enum import StrEnum

# What a client sends to commit: the call whole, a bind of it once prepared, or a COMMIT.
_COMMITS = (b'{"heads":', b"COMMIT\0")


class Cut(StrEnum):
    REQUEST = "the commit never arrives"
    REPLY = "the commit lands, and its answer is lost"
    LATE = "the commit is held, and arrives after its sender has given up"


class Proxy:
    def __init__(self, server_port):
        self._server_port = server_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.is_blocked = False
        self.cuts = 0  # of commits
        self.refusals = 0
        self.sent = None  # set it to a bytearray, to record what clients send
        self._armed = None
        self._lock = threading.Lock()
        self._clients, self._held = set(), []
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.block()
        for server, _ in self._held:
            server.close()

    def cut_all(self):
        for client in list(self._clients):
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def block(self):
        """Cuts every connection, and refuses new ones."""
        self.is_blocked = True
        self.cut_all()

    def unblock(self):
        self.is_blocked = False

    def cut_next_commit(self, how, holding=b""):
        """The next one whose bytes hold those, such as an event's type."""
        self._armed = (how, holding)

    def deliver_held_commits(self):
        """Returns once the server has answered each."""
        with self._lock:
            held, self._held = self._held, []
        for server, data in held:
            with server, suppress(OSError):
                server.sendall(data)
                server.recv(65536)

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        self._clients.add(client)
        with client, suppress(OSError):
            if self.is_blocked:
                self.refusals += 1
            else:
                server = socket.create_connection(("127.0.0.1", self._server_port))
                with server:
                    self._relay(client, server)
        self._clients.discard(client)

    def _relay(self, client, server):
        with selectors.DefaultSelector() as selector:
            for side, other in ((client, server), (server, client)):
                side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                selector.register(side, selectors.EVENT_READ, other)
            while True:
                for ready, _ in selector.select():
                    data = ready.fileobj.recv(1 << 20)
                    if not data or (ready.fileobj is client and self._cuts(data, server)):
                        return
                    ready.data.sendall(data)

    def _cuts(self, data, server):
        with self._lock:
            if self.sent is not None:
                self.sent += data
            how, holding = self._armed or (None, b"")
            if how is None or holding not in data or not any(each in data for each in _COMMITS):
                return False
            self._armed = None
            if how is Cut.LATE:
                self._held.append((server.dup(), data))
        if how is Cut.REPLY:
            server.sendall(data)
            server.recv(65536)
        self.cuts += 1
        return True
