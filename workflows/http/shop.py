"""A shop's API on loopback, for the examples beside it. It keeps a ledger of every change.

It has no way to ship to Atlantis.
"""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4


class Shop(ThreadingHTTPServer):
    def __init__(self, token: str) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.token = token
        self.records: dict[str, dict] = {}
        self.ledger: list[str] = []


class Handler(BaseHTTPRequestHandler):
    server: Shop

    def parse_request(self) -> bool:
        if not super().parse_request():
            return False
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        is_known = self.headers["Authorization"] == f"Bearer {self.server.token}"
        if not is_known:
            self.reply(401, {})
        return is_known

    def do_GET(self) -> None:
        record = self.server.records.get(self.path)
        self.reply(200 if record else 404, record or {})

    def do_POST(self) -> None:
        fields = json.loads(self.body)
        if fields.get("to") == "Atlantis":
            self.reply(422, {"error": "nobody delivers there"})
            return
        record = {"id": uuid4().hex[:8], **fields, "state": "confirmed"}
        self.server.records[f"{self.path}/{record['id']}"] = record
        self.server.ledger.append(f"POST {self.path} {json.dumps(fields)}")
        self.reply(201, record)

    def do_DELETE(self) -> None:
        if self.server.records.pop(self.path, None) is None:
            self.reply(404, {})
            return
        self.server.ledger.append(f"DELETE {self.path}")
        self.reply(200, {})

    def reply(self, status: int, body: dict) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass
