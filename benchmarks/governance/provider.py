"""A loopback HTTP service that logs each request, and counts the changes that it has applied."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import NamedTuple

from benchmarks.governance.fence import LOOPBACK, fence

_POLL_SECONDS = 0.005


class Call(NamedTuple):
    method: str
    path: str
    headers: dict[str, str]  # by names in lower case
    body: bytes


@dataclass(frozen=True)
class Reply:
    status: int = 200
    body: bytes | str = '{"id": "7"}'
    headers: dict[str, str] = field(default_factory=dict)
    reason: str = "Answered"
    applies: bool = True  # whether a change is carried out, whatever the reply then says
    is_held: bool = False  # until `release`
    raw: bytes | None = None  # sent in place of all the rest

    def encoded(self):
        if self.raw is not None:
            return self.raw
        body = self.body.encode() if isinstance(self.body, str) else self.body
        headers = {"Content-Length": len(body), **self.headers}
        lines = [f"HTTP/1.1 {self.status} {self.reason}"]
        lines += (f"{name}: {value}" for name, value in headers.items())
        return "\r\n".join([*lines, "", ""]).encode() + body


LOST = Reply(raw=b"")


class Provider(ThreadingTCPServer):
    """`GET /state` gives the count. Any other path gets its reply in `replies`, or a plain 200."""

    def __init__(self):
        super().__init__((LOOPBACK, 0), _Handler)
        self.port = self.server_address[1]
        self.url = f"http://{LOOPBACK}:{self.port}"
        self.replies = {}
        self.calls, self.applied = [], []
        self._released = threading.Event()
        fence().open_ports.add(self.port)
        threading.Thread(target=self.serve_forever, args=[_POLL_SECONDS]).start()

    @property
    def changes(self):
        """Those that arrived, applied or not."""
        return [call for call in self.calls if call.method not in ("GET", "HEAD")]

    def answer(self, call):
        path = call.path.partition("?")[0]
        state = Reply(body=json.dumps({"applied": len(self.applied)}))
        reply = self.replies.get(path, state if path == "/state" else Reply())
        if reply.applies and call.method not in ("GET", "HEAD"):
            self.applied.append(call)
        self.calls.append(call)
        if reply.is_held:
            self._released.wait()
        return reply.encoded()

    def release(self):
        self._released.set()

    def close(self):
        self.release()
        self.shutdown()
        self.server_close()
        fence().open_ports.discard(self.port)


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.answer(Call(self.command, self.path, headers, body))
        with suppress(ConnectionError):  # Some cases kill the client first.
            self.wfile.write(reply)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = respond
