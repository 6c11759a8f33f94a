"""A real server on loopback that keeps every request, and misbehaves as it is told to."""

import json
import socket
import struct
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.documents import request


class Provider(ThreadingHTTPServer):
    """`routes` maps "METHOD /path" to a function of the `Call`. Anything else gets a 404."""

    request_queue_size = 64

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Call)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.routes, self.calls, self.connections = {}, [], 0
        self.reads_requests = True
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def on(self, route, *behaviours):
        """Each behaviour serves one request, and the last all the rest. Returns the URL."""
        self.routes[route] = list(behaviours)
        return self.url + route.split()[1]

    def count(self, method):
        return sum(call.command == method for call in self.calls)

    def verify_request(self, connection, address):
        self.connections += 1
        return self.reads_requests

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


class Call(BaseHTTPRequestHandler):
    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.calls.append(self)
        behaviours = self.server.routes.get(f"{self.command} {self.path.partition('?')[0]}")
        behaviours = behaviours or [reply(404)]
        with suppress(OSError):
            (behaviours.pop(0) if len(behaviours) > 1 else behaviours[0])(self)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = serve

    def log_message(self, *args):
        pass


def reply(status=200, body=b"", headers=None, reason=None):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()

    def behave(call):
        call.send_response(status, reason)
        for name, value in {"Content-Length": len(data), **(headers or {})}.items():
            call.send_header(name, value)
        call.end_headers()
        call.wfile.write(data)

    return behave


def raw(data):
    return lambda call: call.wfile.write(data)


def hang_up(call):
    pass


def reset(call):
    call.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    socket.close(call.connection.detach())


def stall(call):
    call.server.closing.wait()


def endless(head, piece, pause_seconds=0):
    def behave(call):
        call.wfile.write(head)
        while not call.server.closing.wait(pause_seconds):
            call.wfile.write(piece)

    return behave


def closed_port():
    with socket.create_server(("127.0.0.1", 0)) as bound:
        return f"http://127.0.0.1:{bound.getsockname()[1]}"


def equals(path, value):
    return {"type": "result_equals", "path": path, "value": value}


def probe(url, path="json.state", value="paid", **fields):
    return {"type": "http_resource_matches", "url": url, "path": path, "value": value, **fields}


def http(method, url, *evidence, fields=None, **more):
    operation = {"kind": "http", "action": "request", "method": method, "url": url}
    return request(operation | (fields or {}), *evidence, **more)


def get(url, *evidence, **fields):
    return http("GET", url, *evidence, fields=fields, budget={"maxRetries": 0})


def post(url, *evidence, reconciliation=(), **fields):
    evidence = evidence or [equals("success", True)]
    return http("POST", url, *evidence, fields=fields, reconciliation=list(reconciliation))
