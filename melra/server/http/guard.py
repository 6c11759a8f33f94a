"""What every request passes first: its Host, its Origin, and who it is from."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec import json
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from melra.core.values import Caller
from melra.errors import MelraError
from melra.evidence.receipts import Json
from melra.server.http import pages
from melra.server.http.site import Site, is_same
from melra.server.protocol import error_view

MCP_PATH = "/mcp"
_ADMITTED = "melra.admitted"
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    # With no-referrer, a browser sends `Origin: null` with our own forms.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Admitted(NamedTuple):
    caller: Caller
    still_holds: Callable[[], bool]  # for a stream, which may outlast its token


def admitted(scope: Scope) -> Admitted:
    found: Admitted = scope[_ADMITTED]
    return found


def is_api(path: str) -> bool:
    return path == "/api" or path.startswith("/api/")


def json_response(
    document: Json, status: int = 200, headers: dict[str, str] | None = None
) -> Response:
    return Response(json.encode(document), status, headers, "application/json")


def refusal(
    status: int, code: str, message: str, headers: dict[str, str] | None = None
) -> Response:
    return json_response(error_view(MelraError(code, message)), status, headers)


class SameSiteOnly:
    """Any page can make a browser call us, by our address or by a name that it points here."""

    def __init__(self, app: ASGIApp, site: Site) -> None:
        self._app, self._site = app, site

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_begun = False

        async def send_with_headers(message: Message) -> None:
            nonlocal has_begun
            if message["type"] == "http.response.start":
                has_begun, headers = True, MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            await (self._refusal(scope) or self._app)(scope, receive, send_with_headers)
        except ClientDisconnect:
            pass
        except MelraError as error:
            if not has_begun:
                await json_response(error_view(error), 503)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> Response | None:
        site, headers = self._site, HTTPConnection(scope).headers
        host = headers.get("host", "").lower()
        # No browser reaches a Unix socket, and clients name any host there.
        if site.port is not None and host not in site.hosts:
            return refusal(403, "host_not_allowed", f"use the address {site.url}")
        if any(origin.lower() != f"http://{host}" for origin in headers.getlist("origin")):
            return refusal(403, "origin_not_allowed", "only this server's own pages may call it")
        return None


class TokenRequired:
    """`client_of` gives the principal that an OAuth token stands for. None if OAuth is off."""

    def __init__(
        self, app: ASGIApp, site: Site, client_of: Callable[[str], str | None] | None
    ) -> None:
        self._app, self._site, self._client_of = app, site, client_of

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = HTTPConnection(scope)
        if (caller := self._identify(request)) is None:
            await self._challenge(request)(scope, receive, send)
            return
        scope[_ADMITTED] = Admitted(caller, lambda: self._identify(request) == caller)
        await self._app(scope, receive, send)

    def _identify(self, request: HTTPConnection) -> Caller | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return self._bearer_of(token.strip(), request.scope["path"])
        return Caller() if self._may_load_console(request) else None

    def _bearer_of(self, token: str, path: str) -> Caller | None:
        if self._site.is_token(token) or (is_api(path) and is_same(token, self._site.console_key)):
            return Caller()
        client = self._client_of(token) if self._client_of else None
        return Caller(client) if client else None

    def _may_load_console(self, request: HTTPConnection) -> bool:
        site, path = self._site, request.scope["path"]
        if path == "/" and "token" in request.query_params:
            return is_same(request.query_params["token"], site.console_key)
        is_a_file = path == "/" or path.startswith("/assets/")
        return is_a_file and is_same(request.cookies.get(site.cookie_name, ""), site.files_key)

    def _challenge(self, request: HTTPConnection) -> Response:
        challenge = 'Bearer realm="melra"'
        if "authorization" in request.headers:
            challenge += ', error="invalid_token"'
        if self._client_of:
            metadata = (
                f"http://{request.headers['host'].lower()}/.well-known/oauth-protected-resource"
            )
            challenge += f', resource_metadata="{metadata}{MCP_PATH}"'
        if request.scope["path"] == "/" and "text/html" in request.headers.get("accept", ""):
            response = pages.sign_in(was_wrong="token" in request.query_params)
        else:
            remedy = "send `Authorization: Bearer TOKEN`, with the token that `melra serve` printed"
            response = refusal(401, "unauthorized", remedy)
        response.headers["WWW-Authenticate"] = challenge
        return response
