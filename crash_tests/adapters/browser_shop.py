"""A page whose every control posts to the server, which outlives the engine and keeps count.

`POST /EFFECT` lands the effect, however often it is asked to, and `GET /EFFECT` says if it has.
"""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

from crash_tests.world import provider
from crash_tests.world.ledger import Entry

_POLL_SECONDS = 0.01
_PAGE = """<!doctype html><link rel=icon href="data:,">
<script>const land = (control) => fetch("/" + control.id, {method: "POST"})</script>
<button id=pay onclick=land(this)>Pay</button>
<button id=ship onclick=land(this)>Ship</button>
<input id=note oninput=land(this)>
<form method=post action=/order><button id=order>Order</button></form>"""


class Shop(HTTPServer):
    """A thread for each connection, since a browser opens some that it never uses."""

    def __init__(self, ledger):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.ledger = ledger
        self.address = f"http://127.0.0.1:{self.server_port}"
        self._handlers = []
        threading.Thread(target=self.serve_forever, args=(_POLL_SECONDS,), daemon=True).start()

    def let_requests_land(self):
        """Returns once every connection that was made before now has been dealt with."""
        provider.let_requests_land(self.address)
        for handler in list(self._handlers):
            handler.join()

    def process_request(self, request, client):
        def handle():
            with request, suppress(ConnectionError):  # its client has been killed
                self.finish_request(request, client)

        self._handlers.append(handler := threading.Thread(target=handle, daemon=True))
        handler.start()

    def server_close(self):
        self.shutdown()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/":
            self._reply("text/html", _PAGE)
        else:
            landed = self.path[1:] in self.server.ledger.count(Entry.LANDED)
            self._reply("application/json", json.dumps({"landed": landed}))

    def do_POST(self):
        self.server.ledger.add(Entry.LANDED, self.path[1:])
        self._reply("text/html", "Done")

    def log_message(self, *args):
        pass

    def _reply(self, kind, body):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())
