"""`melra worker --metrics`: two pages, for whoever can reach the port. It needs no extra."""

import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http import HTTPStatus
from socketserver import ThreadingTCPServer

from prometheus_client import MetricsHandler

from melra import notices
from melra.api.metrics import Metrics
from melra.errors import ConfigurationError
from melra.evidence.redaction import scrub

_STOP_WITHIN_SECONDS, _SILENCE_SECONDS = 0.05, 30


@contextmanager
def serving_metrics(host: str, port: int) -> Iterator[Metrics]:
    with closing(Metrics()) as metrics, _listening(host, port, metrics) as server:
        name, wait = "melra metrics", (_STOP_WITHIN_SECONDS,)
        threading.Thread(target=server.serve_forever, args=wait, name=name, daemon=True).start()
        try:
            shown = f"[{host}]" if ":" in host else host
            metrics.url = f"http://{shown}:{server.server_address[1]}/metrics"
            yield metrics
        finally:
            server.shutdown()


def _listening(host: str, port: int, metrics: Metrics) -> ThreadingTCPServer:
    class Handler(MetricsHandler):
        registry, timeout = metrics.registry, _SILENCE_SECONDS

        def do_GET(self) -> None:
            match self.path.partition("?")[0]:
                case "/metrics":
                    super().do_GET()
                case "/health":
                    trouble = metrics.trouble()
                    status = HTTPStatus.SERVICE_UNAVAILABLE if trouble else HTTPStatus.OK
                    self._answer(status, trouble or "ok")
                case _:
                    self._answer(HTTPStatus.NOT_FOUND, "ask for /metrics or /health")

        def do_HEAD(self) -> None:
            self.do_GET()  # The connection is closed after it, so a body confuses no client.

        def _answer(self, status: HTTPStatus, text: str) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(f"{text}\n".encode())

    class Server(ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        allow_reuse_address = daemon_threads = True

        def handle_error(self, request: object, client_address: object) -> None:
            if not isinstance(error := sys.exception(), OSError):  # as when a scraper gives up
                notices.error(f"the metrics could not be served: {scrub(repr(error))}")

    try:
        return Server((host, port), Handler)
    except (OSError, TypeError) as error:
        message = f"--metrics cannot listen on port {port} of {host} ({error}); choose another"
        raise ConfigurationError("port_unavailable", message) from None
