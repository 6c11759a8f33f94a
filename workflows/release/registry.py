"""A package registry on loopback. It wants its token, and a version such as 1.4.0."""

import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from secrets import token_hex


class Registry(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.token = token_hex()
        self.packages: dict[str, bytes] = {}
        self.ledger: list[str] = []  # every upload, with the status of its reply


class Handler(BaseHTTPRequestHandler):
    server: Registry

    def do_GET(self) -> None:
        self.reply(200 if self.path in self.server.packages else 404)

    def do_PUT(self) -> None:
        package = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Authorization"] != f"Bearer {self.server.token}":
            self.reply(401, error="that is not the token")
        elif not re.fullmatch(r"/\w+/\d+\.\d+\.\d+", self.path):
            self.reply(422, error="a version is three numbers, as in 1.4.0")
        elif self.path in self.server.packages:
            self.reply(409, error="that version is taken")
        else:
            self.server.packages[self.path] = package
            self.reply(201)

    def reply(self, status: int, **body: str) -> None:
        if self.command == "PUT":
            self.server.ledger.append(f"PUT {self.path} {status}")
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *args: object) -> None:
        pass
