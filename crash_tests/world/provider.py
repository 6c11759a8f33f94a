"""A loopback HTTP service that outlives the engine. What it has taken is in the ledger.

`POST /EFFECT` lands the effect, however often it is asked to, and `GET /EFFECT` says if it has.
An effect named `throttled` is first answered by a 429, and one named `conflict` lands with a 409.
"""

import json
import threading
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

from tests.support.documents import request

CREATED = 201
_POLL_SECONDS = 0.01


def post(address, effect, *, probed=False):
    url = f"{address}/{effect}"
    accepted = {"type": "result_equals", "path": "status", "value": CREATED}
    probe = {"type": "http_resource_matches", "url": url, "path": "json.landed", "value": True}
    operation = {"kind": "http", "action": "request", "method": "POST", "url": url}
    return request(operation, accepted, goal=effect, reconciliation=[probe] * probed)


def result_of_post(effect):
    """As much of it as any workflow reads."""
    return {"success": True, "status": CREATED, "content": json.dumps({"id": f"id-{effect}"})}


@contextmanager
def serving(land, has_landed):
    """Gives its address. It takes one request at a time, in the order in which they connected."""
    to_throttle = {"throttled"}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            if (effect := self.path[1:]) in to_throttle:
                to_throttle.remove(effect)
                self._reply(429, "")
                return
            land(effect)
            self._reply(409 if effect == "conflict" else CREATED, result_of_post(effect)["content"])

        def do_GET(self):
            self._reply(200, json.dumps({"landed": has_landed(self.path[1:])}))

        def handle(self):
            with suppress(ConnectionError):  # its client has been killed
                super().handle()

        def log_message(self, *args):
            pass

        def _reply(self, status, body):
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Retry-After", "0")
            self.end_headers()
            self.wfile.write(body.encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(_POLL_SECONDS,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def let_requests_land(address):
    """Returns once every request that was sent before now has been dealt with."""
    connection = HTTPConnection(urlsplit(address).netloc)
    connection.request("GET", "/")
    connection.getresponse().read()
    connection.close()
