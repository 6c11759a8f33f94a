"""A small payment provider on loopback, for the billing example.

It declines cards that start with `bad`, and hangs up on those that start with `flaky` after it has
charged them. A lookup of a reference that it has not seen voids that reference. That is what makes
"not charged" a promise: a request that is still on its way can no longer land.
"""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Provider(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lock = threading.Lock()
        self.charges: list[dict[str, str]] = []
        self.void: set[str] = set()


class Handler(BaseHTTPRequestHandler):
    server: Provider

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with self.server.lock:
            status, reply = self.look_up(body) if self.path == "/lookup" else self.charge(body)
        if not (self.path == "/charge" and body["card"].startswith("flaky")):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    def charge(self, body: dict[str, str]) -> tuple[int, dict[str, str]]:
        if body["reference"] in self.server.void:
            return 409, {}
        if body["card"].startswith("bad"):
            return 402, {}
        self.server.charges.append({**body, "id": f"ch_{len(self.server.charges) + 1}"})
        return 200, self.server.charges[-1]

    def look_up(self, body: dict[str, str]) -> tuple[int, dict[str, str]]:
        for charge in self.server.charges:
            if charge["reference"] == body["reference"]:
                return 200, charge
        self.server.void.add(body["reference"])
        return 200, {}

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def serving() -> Iterator[Provider]:
    with Provider() as provider:
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        try:
            yield provider
        finally:
            provider.shutdown()
