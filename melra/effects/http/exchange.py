"""One request and its reply, within a deadline, knowing for certain whether anything was sent."""

import os
import ssl
import zlib
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import httpcore
import httpx

from melra.core.values import Fault
from melra.effects.adapter import NoResult
from melra.effects.http.bodies import read
from melra.effects.http.framing import Malformed, Request, Response
from melra.effects.http.pool import POOL, Connection, Route
from melra.effects.http.wire import GivenUp, Watch, receive, write
from melra.effects.patience import TIMED_OUT, Patience, within
from melra.errors import MelraError
from melra.loops import in_thread
from melra.policy.model import Policy

_BROKEN = (httpcore.NetworkError, Malformed)
_TROUBLES = (*_BROKEN, OSError, zlib.error)
_LOOPBACK = ("127.0.0.1", "::1")


class Reply(NamedTuple):
    status: int
    reason: bytes
    fields: list[tuple[str, str]]
    headers: dict[str, str]
    body: bytes  # at most one byte over the limit


class Exchange:
    """Only the caller's thread sends, so nothing leaves once it has returned."""

    def __init__(
        self,
        network: httpcore.NetworkBackend,
        policy: Policy,
        before_sending: Callable[[], None],
        timeout_ms: int,
        reason_to_stop: Patience,
    ) -> None:
        self._network, self._policy = network, policy
        self._before_sending = before_sending
        self._seconds = timeout_ms / 1000
        lack = f"there was no whole reply within its timeoutMs of {timeout_ms}"
        self._late = Fault(TIMED_OUT, lack)
        self._watch = Watch(within(self._seconds, self._late, reason_to_stop), self._seconds)
        self._sent = False

    def complete(
        self, url: httpx.URL, request: Request, limit_bytes: int, *, may_repeat: bool
    ) -> Reply:
        try:
            route, head = self._route(url), request.head()
            if kept := POOL.take(route, may_reuse=may_repeat):
                with suppress(*_BROKEN):
                    return self._converse(kept, request, head, limit_bytes)
            connection = Connection(route, self._connect(route))
            return self._converse(connection, request, head, limit_bytes)
        except GivenUp as given_up:
            fault = given_up.fault
        except MelraError as error:
            fault = Fault.of(error)
        except httpcore.TimeoutException:
            fault = self._late
        except _TROUBLES as error:
            fault = self._fault_of(error, url.netloc.decode())
        raise NoResult(fault, no_effect=not self._sent)

    def _route(self, url: httpx.URL) -> Route:
        tls = None
        if url.scheme == "https":
            tls = _tls(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
        return Route(url.raw_host.decode(), url.port or (443 if tls else 80), tls, self._policy)

    def _connect(self, route: Route) -> httpcore.NetworkStream:
        if route.host in _LOOPBACK and route.tls is None:
            # A thread would cost more than the connection does.
            with suppress(httpcore.ConnectTimeout):
                return self._open(route, self._watch.pause)
        # Nothing can interrupt the resolving of a name.
        opening = in_thread(lambda: self._open(route, self._seconds))
        try:
            while not wait([opening], self._watch.pause).done:
                self._watch.check()
        except BaseException:
            opening.add_done_callback(_close_unused)
            raise
        return opening.result()

    def _open(self, route: Route, seconds: float) -> httpcore.NetworkStream:
        stream = self._network.connect_tcp(route.host, route.port, seconds)
        return stream.start_tls(route.tls, route.host, seconds) if route.tls else stream

    def _converse(
        self, connection: Connection, request: Request, head: bytes, limit_bytes: int
    ) -> Reply:
        stream, watch, is_usable = connection.stream, self._watch, False
        try:
            watch.check()
            if not self._sent:
                self._before_sending()
                self._sent = True
            is_written = write(stream, head, request.body, watch)
            response = Response(lambda: receive(stream, watch), request.method)
            body = read(response.body(), response.headers, limit_bytes)
            is_usable = is_written and response.leaves_connection_usable
            return Reply(response.status, response.reason, response.fields, response.headers, body)
        finally:
            if is_usable:
                POOL.give_back(connection)
            else:
                stream.close()

    def _fault_of(self, error: Exception, host: str) -> Fault:
        if not self._sent:
            return Fault("http_not_sent", f"cannot reach {host}, so nothing was sent: {error}")
        how = error if isinstance(error, httpcore.NetworkError) else "it was cut short or malformed"
        return Fault(
            "http_reply_lost", f"the request was sent, but {host} gave no whole reply: {how}"
        )


def _close_unused(opening: Future[httpcore.NetworkStream]) -> None:
    if not opening.exception():
        opening.result().close()


@cache
def _tls(file: str | None, folder: str | None) -> ssl.SSLContext:
    """httpx reads the two variables itself; they are given here to key the cache."""
    try:
        context = httpx.create_ssl_context()
    except OSError as error:
        message = f"no certificates can be read from {file or folder} ({error}); mend SSL_CERT_FILE"
        raise MelraError("http_not_sent", message) from None
    context.set_alpn_protocols(["http/1.1"])
    return context
