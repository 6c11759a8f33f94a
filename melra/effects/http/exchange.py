"""One request and its reply, within a deadline, knowing for certain whether anything was sent."""

import os
import socket
import ssl
import threading
import zlib
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import httpcore
import httpx

from melra.core.values import Fault
from melra.effects.adapter import NoResult
from melra.effects.http.bodies import read
from melra.effects.patience import TIMED_OUT, Patience, within
from melra.errors import MelraError
from melra.loops import in_thread

_POLL_SECONDS = 0.05
_TROUBLES = (
    httpcore.NetworkError,
    httpcore.TimeoutException,
    httpcore.ProtocolError,
    OSError,
    zlib.error,
)


@dataclass(frozen=True)
class Reply:
    status: int
    reason: bytes
    headers: list[tuple[bytes, bytes]]
    body: bytes  # at most one byte over the limit


class Exchange:
    """It runs on a thread of its own, since nothing can interrupt the resolving of a name."""

    def __init__(
        self, network: httpcore.NetworkBackend, before_sending: Callable[[], None]
    ) -> None:
        self._network = network
        self._before_sending = before_sending
        self._gate = threading.Lock()
        self._sent = False
        self._given_up = False
        self._socket: socket.socket | None = None

    def complete(
        self,
        request: httpx.Request,
        limit_bytes: int,
        timeout_ms: int,
        reason_to_stop: Patience,
    ) -> Reply:
        late = Fault(TIMED_OUT, f"there was no whole reply within its timeoutMs of {timeout_ms}")
        patience = within(timeout_ms / 1000, late, reason_to_stop)
        running = in_thread(lambda: self._converse(request, limit_bytes, timeout_ms / 1000))
        fault = None
        try:
            while not (fault or wait([running], min(_POLL_SECONDS, timeout_ms / 1000)).done):
                fault = patience()
            if fault is None:
                return running.result()
        except MelraError as error:
            fault = Fault.of(error)
        except httpcore.TimeoutException:
            fault = late
        except _TROUBLES as error:
            fault = self._fault_of(error, request.url.netloc.decode())
        finally:
            self._give_up()
        raise NoResult(fault, no_effect=not self._sent)

    def _converse(self, request: httpx.Request, limit_bytes: int, seconds: float) -> Reply:
        url = request.url
        timeouts = dict.fromkeys(("connect", "read", "write"), seconds)
        trusted = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
        tls = _tls(*trusted) if url.scheme == "https" else None
        # With no reuse, a connection that the server has closed meanwhile cannot cause doubt.
        with (
            httpcore.ConnectionPool(tls, network_backend=self._network) as pool,
            pool.stream(
                request.method,
                httpcore.URL(
                    scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path
                ),
                headers=request.headers.raw,
                content=request.content or None,
                extensions={"timeout": timeouts, "trace": self._trace},
            ) as response,
        ):
            body = read(response.iter_stream(), httpx.Headers(response.headers), limit_bytes)
            return Reply(
                response.status, response.extensions["reason_phrase"], response.headers, body
            )

    def _trace(self, event: str, details: dict[str, Any]) -> None:
        if event.endswith("connect_tcp.complete"):
            with self._gate:
                if not self._given_up and (raw := details["return_value"].get_extra_info("socket")):
                    # A duplicate, since TLS takes the original over.
                    self._socket = raw.dup()
        elif event.endswith("send_request_headers.started"):
            with self._gate:
                if self._given_up:
                    # After a WriteError, httpcore would go on to wait for a reply.
                    raise httpcore.ConnectError("it was given up before it was sent")
                self._before_sending()
                self._sent = True

    def _give_up(self) -> None:
        """From here on nothing more leaves, so `_sent` is final."""
        with self._gate:
            self._given_up = True
            if self._socket:
                with self._socket, suppress(OSError):
                    self._socket.shutdown(socket.SHUT_RDWR)

    def _fault_of(self, error: Exception, host: str) -> Fault:
        if not self._sent:
            return Fault("http_not_sent", f"cannot reach {host}, so nothing was sent: {error}")
        # The parser's own words can quote the reply, and with it an echoed credential.
        how = error if isinstance(error, httpcore.NetworkError) else "it was cut short or malformed"
        return Fault(
            "http_reply_lost", f"the request was sent, but {host} gave no whole reply: {how}"
        )


@cache
def _tls(file: str | None, folder: str | None) -> ssl.SSLContext:
    """httpx reads the two variables itself; they are given here to key the cache."""
    try:
        return httpx.create_ssl_context()
    except OSError as error:
        message = f"no certificates can be read from {file or folder} ({error}); mend SSL_CERT_FILE"
        raise MelraError("http_not_sent", message) from None
