"""A person's consent to an OAuth client: the request, the page, and the code that comes of it."""

import secrets
import time
from functools import partial
from typing import Generic, TypeVar

from mcp.server.auth.provider import AuthorizationCode, AuthorizationParams, construct_redirect_uri
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from melra.loops import off_loop
from melra.server.clients import Client, Clients
from melra.server.http import pages
from melra.server.http.site import Site

T = TypeVar("T")

MAX_FIELD_BYTES = 4096
_PATH = "/consent"
_REQUEST_SECONDS = 10 * 60
_CODE_SECONDS = 60
_MAX_WAITING = 100


class _Waiting(Generic[T]):
    """Values under keys that cannot be guessed, each kept for a while."""

    def __init__(self, seconds: int) -> None:
        self._seconds = seconds
        self._values: dict[str, tuple[float, T]] = {}

    def add(self, key: str, value: T) -> None:
        self._values[key] = (time.monotonic() + self._seconds, value)
        if len(self._values) > _MAX_WAITING:
            del self._values[next(iter(self._values))]

    def get(self, key: str) -> T | None:
        found = self._values.get(key)
        return found[1] if found and time.monotonic() < found[0] else None

    def take(self, key: str) -> bool:
        return self._values.pop(key, None) is not None


class Consent:
    def __init__(self, site: Site, clients: Clients) -> None:
        self._site, self._clients = site, clients
        self._requests = _Waiting[tuple[str, AuthorizationParams]](_REQUEST_SECONDS)
        self.codes = _Waiting[AuthorizationCode](_CODE_SECONDS)
        self.route = Route(_PATH, self._page, methods=["GET", "POST"])

    def ask(self, client_id: str, params: AuthorizationParams) -> str:
        """Gives the address of the page that asks the person."""
        self._requests.add(request_id := secrets.token_urlsafe(24), (client_id, params))
        return f"{_PATH}?request={request_id}"

    async def _page(self, request: Request) -> Response:
        """It takes the server's token. Otherwise any program here could click Allow for itself."""
        fields = await _fields_of(request)
        request_id, decision = fields.get("request", ""), fields.get("decision")
        asked = self._requests.get(request_id)
        if asked is None or (client := self._clients.current().get(asked[0])) is None:
            return pages.consent_lapsed()
        params = asked[1]
        returns_to = str(params.redirect_uri)
        allows = decision == "allow" and self._site.is_token(fields.get("token", "").strip())
        if not allows and decision != "deny":
            return pages.consent(
                request_id, client.name, returns_to, client.workspace, was_wrong=decision == "allow"
            )
        self._requests.take(request_id)
        code = await self._allow(client, params) if allows else None
        reply = {"code": code} if code else {"error": "access_denied"}
        back = construct_redirect_uri(returns_to, **reply, state=params.state)
        return RedirectResponse(back, 303)

    async def _allow(self, client: Client, params: AuthorizationParams) -> str:
        await off_loop(partial(self._clients.approve, client.id))
        code = AuthorizationCode(
            code=secrets.token_urlsafe(32),
            scopes=params.scopes or [],
            expires_at=time.time() + _CODE_SECONDS,
            client_id=client.id,
            code_challenge=params.code_challenge,
            redirect_uri=params.redirect_uri,
            redirect_uri_provided_explicitly=params.redirect_uri_provided_explicitly,
        )
        self.codes.add(code.code, code)
        return code.code


async def _fields_of(request: Request) -> dict[str, str]:
    if request.method != "POST":  # A link only names the request, and can decide nothing.
        return {"request": request.query_params.get("request", "")}
    form = await request.form(max_files=0, max_fields=10, max_part_size=MAX_FIELD_BYTES)
    return {name: str(value) for name, value in form.items()}
