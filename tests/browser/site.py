"""A loopback web site that keeps every request, so that effects are counted outside the engine."""

import itertools
import socket
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

# `hit(name)` is a page's effect.
_PRELUDE = """<!doctype html><meta charset=utf-8><link rel=icon href="data:,">
<script>const hit = (name) => fetch("/hit/" + name, {method: "POST"})</script>"""


class Received(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes


class Site(ThreadingHTTPServer):
    """`/hold…` is answered only once `release` is set, and `/drop` never."""

    daemon_threads = False  # so that closing waits for them

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        self.port = self.server_port
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.received = []
        self.replies = {}
        self.release = threading.Event()
        self._numbers = itertools.count()
        self._sockets = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def page(self, html, path=None, **reply):
        return self.serve(path or f"/page{next(self._numbers)}", _PRELUDE + html, **reply)

    def serve(self, path, body="", status=200, headers=None):
        """A body that is neither text nor bytes is streamed, piece by piece."""
        self.replies[path] = (status, {"Content-Type": "text/html", **(headers or {})}, body)
        return self.url + path

    @property
    def hits(self):
        return [each.path[5:] for each in self.received if each.path.startswith("/hit/")]

    @property
    def posts(self):
        return [each for each in self.received if each.method == "POST"]

    @property
    def connections(self):
        return len(self._sockets)

    def has_seen(self, path):
        return any(each.path == path for each in self.received)

    def verify_request(self, request, client_address):
        self._sockets.append(request)
        return True

    def close(self):
        self.release.set()
        self.shutdown()
        # A browser that outlives the site keeps its connections. An answer under way still leaves.
        for each in self._sockets:
            with suppress(OSError):
                socket.socket.shutdown(each, socket.SHUT_RD)  # beneath TLS
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        site, path = self.server, self.path.partition("?")[0]
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        site.received.append(Received(self.command, path, dict(self.headers), sent))
        if path.startswith("/hold"):
            site.release.wait()
        if path == "/drop":
            self._hang_up()
            return
        status, headers, body = site.replies.get(path, (200, {}, "ok"))
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        is_whole = isinstance(body, bytes)
        self.send_header(*(("Content-Length", len(body)) if is_whole else ("Connection", "close")))
        self.end_headers()
        for piece in [body] if is_whole else body:
            self.wfile.write(piece)

    do_POST = do_GET

    def _hang_up(self):
        self.close_connection = True
        if isinstance(self.connection, ssl.SSLSocket):
            self.connection.setblocking(False)
            self.connection.unwrap()  # says goodbye, and does not wait for the other's

    def handle(self):
        with suppress(OSError):
            super().handle()

    def log_message(self, *args):
        pass
