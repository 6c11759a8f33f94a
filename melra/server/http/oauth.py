"""OAuth 2.1. The SDK has the endpoints and checks PKCE; this is what it asks of us, and consent."""

import re
import secrets
import time
from functools import partial
from typing import Generic, TypeVar

from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    AuthorizeError,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    RegistrationError,
    TokenError,
    construct_redirect_uri,
)
from mcp.server.auth.routes import create_auth_routes, create_protected_resource_routes
from mcp.server.auth.settings import ClientRegistrationOptions, RevocationOptions
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from pydantic import AnyHttpUrl
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from melra import clock
from melra.loops import off_loop
from melra.server.clients import Clients
from melra.server.http import pages
from melra.server.http.guard import MCP_PATH
from melra.server.http.registration import Registration, register
from melra.server.http.site import Site
from melra.server.http.tokens import ACCESS_SECONDS, Tokens

T = TypeVar("T")

CONSENT_SECONDS = 10 * 60
CODE_SECONDS = 60
_MAX_WAITING = 100
_MAX_FIELD_BYTES = 4096
_CHALLENGE = re.compile(r"[\w-]{43}", re.ASCII)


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


class Authority(OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, AccessToken]):
    def __init__(self, site: Site, clients: Clients, workspace: str, *, registers: bool) -> None:
        assert site.port is not None
        self._registers = registers
        self._site, self._clients, self._workspace = site, clients, workspace
        self._tokens = Tokens(clients, workspace, site.port)
        self._requests = _Waiting[tuple[str, AuthorizationParams]](CONSENT_SECONDS)
        self._codes = _Waiting[AuthorizationCode](CODE_SECONDS)

    def routes(self, host: str) -> list[Route]:
        """For each name of ours, since a client checks that we call ourselves what it called us."""
        issuer, resource = AnyHttpUrl(f"http://{host}"), AnyHttpUrl(f"http://{host}{MCP_PATH}")
        return [
            *create_auth_routes(
                self,
                issuer,
                client_registration_options=ClientRegistrationOptions(enabled=True),
                revocation_options=RevocationOptions(enabled=True),
            ),
            *create_protected_resource_routes(resource, [issuer], resource_name="MELRA"),
            *create_protected_resource_routes(issuer, [issuer], resource_name="MELRA"),
            Route("/consent", self._consent, methods=["GET", "POST"]),
        ]

    def principal_of(self, access_token: str) -> str | None:
        client = self._tokens.holder(access_token)
        return client.principal if client else None

    async def get_client(self, client_id: str) -> OAuthClientInformationFull | None:
        client = self._tokens.client(client_id)
        return Registration.model_validate_json(client.registration) if client else None

    async def register_client(self, client_info: OAuthClientInformationFull) -> None:
        if not self._registers:
            message = "in enforced mode a client cannot register itself; ask for the server's token"
            raise RegistrationError("invalid_client_metadata", message)
        await off_loop(partial(register, self._clients, client_info, self._workspace))

    async def authorize(
        self, client: OAuthClientInformationFull, params: AuthorizationParams
    ) -> str:
        ours = [f"http://{host}{path}" for host in self._site.hosts for path in ("", MCP_PATH)]
        if params.resource and params.resource.rstrip("/").lower() not in ours:
            raise AuthorizeError("invalid_target", f"the only resource here is {ours[1]}")
        if not _CHALLENGE.fullmatch(params.code_challenge):
            raise AuthorizeError(
                "invalid_request", "code_challenge must be a SHA-256, as base64url"
            )
        if len(params.state or "") > _MAX_FIELD_BYTES:
            raise AuthorizeError("invalid_request", f"state takes {_MAX_FIELD_BYTES} characters")
        self._requests.add(request_id := secrets.token_urlsafe(24), (client.client_id, params))
        return f"/consent?request={request_id}"

    async def load_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: str
    ) -> AuthorizationCode | None:
        if (code := self._codes.get(authorization_code)) is None:
            # One that comes a second time may have been stolen.
            ending = partial(self._tokens.end_session_from, client.client_id, authorization_code)
            await off_loop(ending)
        return code

    async def exchange_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: AuthorizationCode
    ) -> OAuthToken:
        begin = partial(self._tokens.begin, client.client_id, authorization_code.code)
        return _issued(await off_loop(begin) if self._codes.take(authorization_code.code) else None)

    async def load_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: str
    ) -> RefreshToken | None:
        if not self._tokens.knows_refresh(client.client_id, refresh_token):
            return None
        scopes = (client.scope or "").split()
        return RefreshToken(token=refresh_token, client_id=client.client_id, scopes=scopes)

    async def exchange_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: RefreshToken, scopes: list[str]
    ) -> OAuthToken:
        return _issued(await off_loop(partial(self._tokens.rotate, refresh_token.token)))

    async def load_access_token(self, token: str) -> AccessToken | None:
        client = self._tokens.holder(token)
        return AccessToken(token=token, client_id=client.id, scopes=[]) if client else None

    async def revoke_token(self, token: AccessToken | RefreshToken) -> None:
        await off_loop(partial(self._tokens.end_session_of, token.token))

    async def _consent(self, request: Request) -> Response:
        """It takes the server's token. Otherwise any program here could click Allow for itself."""
        fields = dict(request.query_params)
        if request.method == "POST":
            form = await request.form(max_files=0, max_fields=10, max_part_size=_MAX_FIELD_BYTES)
            fields = {name: str(value) for name, value in form.items()}
        request_id = fields.get("request", "")
        asked = self._requests.get(request_id)
        if asked is None or (client := self._tokens.client(asked[0])) is None:
            return pages.consent_lapsed()
        params, decision = asked[1], fields.get("decision") if request.method == "POST" else None
        allows = decision == "allow" and self._site.is_token(fields.get("token", "").strip())
        if not allows and decision != "deny":
            returns_to, was_wrong = str(params.redirect_uri), decision == "allow"
            return pages.consent(
                request_id, client.name, returns_to, self._workspace, was_wrong=was_wrong
            )
        self._requests.take(request_id)
        answer = (
            {"code": await self._allow(client.id, params)} if allows else {"error": "access_denied"}
        )
        back = construct_redirect_uri(str(params.redirect_uri), **answer, state=params.state)
        return RedirectResponse(back, 303)

    async def _allow(self, client_id: str, params: AuthorizationParams) -> str:
        await off_loop(partial(self._approve, client_id))
        code = AuthorizationCode(
            code=secrets.token_urlsafe(32),
            scopes=params.scopes or [],
            expires_at=time.time() + CODE_SECONDS,
            client_id=client_id,
            code_challenge=params.code_challenge,
            redirect_uri=params.redirect_uri,
            redirect_uri_provided_explicitly=params.redirect_uri_provided_explicitly,
        )
        self._codes.add(code.code, code)
        return code.code

    def _approve(self, client_id: str) -> None:
        with self._clients.changing() as clients:
            if client := clients.get(client_id):
                client.approved_at, client.revoked_at = clock.now(), None


def _issued(tokens: tuple[str, str] | None) -> OAuthToken:
    if tokens is None:
        raise TokenError(
            "invalid_grant", "it has been used, has expired or was revoked; sign in again"
        )
    return OAuthToken(access_token=tokens[0], refresh_token=tokens[1], expires_in=ACCESS_SECONDS)
