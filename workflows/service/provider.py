"""A stand-in for a payment provider. It counts its calls.

It answers every fourth charge with a 429, and declines cards that start with `bad`. It has no
idempotency key: the same request twice is two charges.
"""

import json
import sys
import threading
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Reply = tuple[int, dict[str, Any]]


class Provider(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, host: str = "127.0.0.1", port: int = 0) -> None:
        super().__init__((host, port), Handler)
        self.url = f"http://{host}:{self.server_port}"
        self.lock = threading.Lock()
        self.charges: list[dict[str, Any]] = []
        self.void: set[str] = set()
        self.calls: Counter[str] = Counter()

    def charge(self, request: dict[str, Any]) -> Reply:
        with self.lock:
            self.calls["charges"] += 1
            if request["reference"] in self.void:
                return 409, {"error": "the reference is void"}
            if self.calls["charges"] % 4 == 0:
                self.calls["throttled"] += 1
                return 429, {"error": "too many requests"}
            if request["card"].startswith("bad"):
                return 402, {"error": "the card was declined"}
            self.charges.append({**request, "id": f"ch_{len(self.charges) + 1}"})
            return 200, {"charge": self.charges[-1]["id"]}

    def find_or_void(self, request: dict[str, Any]) -> Reply:
        """It is a fence because no charge can come between the search and the voiding."""
        with self.lock:
            self.calls["checks"] += 1
            self.void.add(reference := request["reference"])
            found = (each["id"] for each in self.charges if each["reference"] == reference)
            return 200, {"charge": next(found, None)}


class Handler(BaseHTTPRequestHandler):
    server: Provider

    def do_POST(self) -> None:
        # A worker may be killed at any point of its request.
        with suppress(ConnectionError, json.JSONDecodeError):
            request = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            act = self.server.charge if self.path == "/charges" else self.server.find_or_void
            status, reply = act(request)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


if __name__ == "__main__":
    Provider(sys.argv[1], int(sys.argv[2])).serve_forever()
