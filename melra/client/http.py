"""A server that is already listening, at a URL or on a Unix socket."""

import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from ipaddress import ip_address
from shlex import quote
from typing import Any
from urllib.parse import urlsplit

import httpx2
from mcp.client.streamable_http import streamable_http_client

from melra.client.errors import READ_THE_STATUS, Declined, Disconnected
from melra.errors import MelraError, UsageError

_PATH = "/mcp"
_TOKEN = re.compile(r"[!-~]+")
_TIMEOUT = httpx2.Timeout(None, connect=30)
# With a cap, a cancel could queue behind the long calls that it is meant to stop.
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=20)
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)


class _TurnedAway(httpx2.RequestError):
    """The SDK hands this kind of error to the one call that met it, and would hide the status."""

    def __init__(self, status: int) -> None:
        super().__init__(f"HTTP {status}")
        self.status = status


class HttpRoute:
    def __init__(
        self,
        url: str | None,
        socket: str | os.PathLike[str] | None,
        token: str | None,
        *,
        allow_insecure_http: bool = False,
    ) -> None:
        if (url is None) == (socket is None):
            raise UsageError("client_invalid", "give a URL or a socket, and not both")
        if token is not None and not (isinstance(token, str) and _TOKEN.fullmatch(token)):
            message = "a token is ASCII text with no spaces; look for a newline at its end"
            raise UsageError("token_invalid", message)
        self._token = token
        self._socket = None if socket is None else os.path.abspath(socket)
        self._url = _endpoint("http://localhost" if url is None else url)
        self.name = self.without_secrets(
            self._socket or str(self._url.copy_with(query=None, fragment=None))
        )
        is_local, is_encrypted = _is_loopback(self._url.host), self._url.scheme == "https"
        if not (is_local or is_encrypted or allow_insecure_http):
            message = (
                f"{self.name} is plain HTTP to another machine, so the token and the work could be "
                "read on the way. Use https or a tunnel, or MelraClient(allow_insecure_http=True)"
            )
            raise UsageError("insecure_http", message)
        # A proxy sees nothing inside TLS, and everything otherwise.
        self._may_use_proxy = is_encrypted and not is_local

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        direct = httpx2.AsyncHTTPTransport(uds=self._socket, limits=_LIMITS)
        client = httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {self._token}"} if self._token else {},
            # Given a transport, it takes no proxy from the environment.
            transport=None if self._may_use_proxy else direct,
            timeout=_TIMEOUT,
            limits=_LIMITS,
            max_redirects=0,
            event_hooks={"response": [_raise_if_turned_away]},
        )
        transport = streamable_http_client(
            str(self._url),
            http_client=client,
            max_sse_event_size=None,
            keep_open_on_network_error=True,
            # A server with no sessions has nothing to end, and a silent one would hold up leaving.
            terminate_on_close=False,
        )
        async with client, transport as streams:
            yield streams

    def refuse_if_gone(self) -> None:
        """Another may have taken its place, so each call finds out for itself."""

    def why_lost(self, cause: BaseException | None, call: str | None) -> MelraError:
        if isinstance(cause, _TurnedAway):
            return self._why_turned_away(cause.status)
        if call is not None and not isinstance(cause, _NEVER_SENT):
            message = f"the connection to {self.name} was lost during {call}, {READ_THE_STATUS}"
            return Disconnected("outcome_unknown", message)
        why = self.without_secrets(str(cause or "") or "no answer")
        start = (
            f"melra serve --socket {quote(str(self._socket))}"
            if self._socket
            else "melra serve --http"
        )
        remedy = f"Check the address, and that a server is there: `{start}` starts one"
        message = f"cannot reach {self.name} ({why}), so nothing was done. {remedy}"
        return Disconnected("server_unreachable", message)

    def without_secrets(self, text: str) -> str:
        if self._token is None:
            return text
        return re.sub(rf"(?<![^\W_]){re.escape(self._token)}(?![^\W_])", "[token]", text)

    def _why_turned_away(self, status: int) -> MelraError:
        if status == httpx2.codes.UNAUTHORIZED:
            what = "refused the token" if self._token else "needs a token"
            remedy = "Give the one that `melra serve` printed, or that it has in MELRA_HTTP_TOKEN"
            return Disconnected("unauthorized", f"{self.name} {what}. {remedy}")
        if status == httpx2.codes.FORBIDDEN:
            remedy = "Use the address exactly as `melra serve` printed it"
            return Disconnected("forbidden", f"{self.name} answered HTTP 403. {remedy}")
        if status == 413:
            message = f"that is more than {self.name} takes, so nothing was done; send less at once"
            return Declined("message_too_large", message)
        remedy = "The token is never sent after one, so give the endpoint's own URL"
        return Disconnected("redirect_refused", f"{self.name} answered with a redirect. {remedy}")


async def _raise_if_turned_away(response: httpx2.Response) -> None:
    if response.is_redirect or response.status_code in (401, 403, 413):
        raise _TurnedAway(response.status_code)


def _endpoint(text: str) -> httpx2.URL:
    """The text is never quoted, since it may hold a secret."""
    try:
        url, parts = httpx2.URL(text), urlsplit(text)
        is_valid = url.scheme in ("http", "https") and bool(url.host) and parts.port != 0
    except (httpx2.InvalidURL, TypeError, ValueError):
        is_valid = False
    if not is_valid:
        raise UsageError("url_invalid", f"give a URL such as http://127.0.0.1:7457{_PATH}")
    if url.userinfo:
        raise UsageError("url_invalid", "the URL holds a login; take it out, and give a token")
    return url if parts.path.strip("/") else url.copy_with(raw_path=_PATH.encode())


def _is_loopback(host: str) -> bool:
    """By its spelling. Any other name may resolve to somewhere else the next time."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
