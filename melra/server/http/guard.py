"""Who a request is from, by its token. One from nobody goes no further."""

from collections.abc import Callable
from typing import NamedTuple

from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from melra.core.values import Caller
from melra.server.http import pages
from melra.server.http.responses import refusal
from melra.server.http.site import Site, is_same

MCP_PATH = "/mcp"
_ADMITTED = "melra.admitted"


class Admitted(NamedTuple):
    caller: Caller
    still_holds: Callable[[], bool]  # for a stream, which may outlast its token
    is_console: bool = False  # whose key is for what is redacted


def admit(scope: Scope, whom: Admitted) -> None:
    scope[_ADMITTED] = whom


def admitted(scope: Scope) -> Admitted:
    found: Admitted = scope[_ADMITTED]
    return found


def is_api(path: str) -> bool:
    return path == "/api" or path.startswith("/api/")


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
        token = request.headers.get("authorization", "").partition(" ")[2].strip()
        is_console = is_same(token, self._site.console_key)
        admit(scope, Admitted(caller, lambda: self._identify(request) == caller, is_console))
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
            response = pages.sign_in(was_wrong=bool(request.query_params.get("token")))
        else:
            remedy = "send `Authorization: Bearer TOKEN`, with the token that `melra serve` printed"
            response = refusal(401, "unauthorized", remedy)
        response.headers["WWW-Authenticate"] = challenge
        return response
