"""A directory of users on loopback. As many do, it would take the same user twice.

It refuses an address with no @, answers every fourth upload with a 429, and hangs up on user 6
after creating her.
"""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer


class Directory(HTTPServer):
    def __init__(self, retry_after: int = 1) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.retry_after = retry_after
        self.users: list[dict[str, str]] = []
        self.ledger: list[str] = []  # every upload, and what became of it


class Handler(BaseHTTPRequestHandler):
    server: Directory

    def do_GET(self) -> None:
        is_known = any(self.path == f"/users/{user['id']}" for user in self.server.users)
        self.reply(200 if is_known else 404, {})

    def do_POST(self) -> None:
        user = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        ledger = self.server.ledger
        if len(ledger) % 4 == 3:
            ledger.append(f"{user['id']} told to wait")
            self.reply(429, {"error": "too many requests"})
        elif "@" not in user["email"]:
            ledger.append(f"{user['id']} refused")
            self.reply(422, {"error": "that is no email address"})
        else:
            ledger.append(f"{user['id']} created")
            self.server.users.append(user)
            if user["id"] != "6":
                self.reply(201, user)

    def reply(self, status: int, body: dict[str, str]) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        if status == 429:
            self.send_header("Retry-After", str(self.server.retry_after))
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *args: object) -> None:
        pass
