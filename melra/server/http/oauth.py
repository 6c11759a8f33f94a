"""OAuth 2.1. The SDK has the endpoints and checks PKCE; this is what it asks of us."""

import re
from functools import partial

from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    AuthorizeError,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    RegistrationError,
    TokenError,
)
from mcp.server.auth.routes import create_auth_routes, create_protected_resource_routes
from mcp.server.auth.settings import ClientRegistrationOptions, RevocationOptions
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from pydantic import AnyHttpUrl
from starlette.routing import Route

from melra.loops import off_loop
from melra.server.clients import Clients
from melra.server.http.consent import MAX_FIELD_BYTES, Consent
from melra.server.http.guard import MCP_PATH
from melra.server.http.registration import Registration, register
from melra.server.http.site import Site
from melra.server.http.tokens import ACCESS_SECONDS, Tokens

_CHALLENGE = re.compile(r"[\w-]{43}", re.ASCII)


class Authority(OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, AccessToken]):
    def __init__(self, site: Site, clients: Clients, workspace: str, *, registers: bool) -> None:
        assert site.port is not None
        self._registers = registers
        self._site, self.clients, self._workspace = site, clients, workspace
        self._tokens = Tokens(clients, workspace, site.port)
        self._consent = Consent(site, clients)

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
            self._consent.route,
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
        await off_loop(partial(register, self.clients, client_info, self._workspace))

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
        if len(params.state or "") > MAX_FIELD_BYTES:
            raise AuthorizeError("invalid_request", f"state takes {MAX_FIELD_BYTES} characters")
        return self._consent.ask(client.client_id, params)

    async def load_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: str
    ) -> AuthorizationCode | None:
        if (code := self._consent.codes.get(authorization_code)) is None:
            # One that comes a second time may have been stolen.
            ending = partial(self._tokens.end_session_from, client.client_id, authorization_code)
            await off_loop(ending)
        return code

    async def exchange_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: AuthorizationCode
    ) -> OAuthToken:
        begin = partial(self._tokens.begin, client.client_id, authorization_code.code)
        is_first_use = self._consent.codes.take(authorization_code.code)
        return _issued(await off_loop(begin) if is_first_use else None)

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


def _issued(tokens: tuple[str, str] | None) -> OAuthToken:
    if tokens is None:
        raise TokenError(
            "invalid_grant", "it has been used, has expired or was revoked; sign in again"
        )
    return OAuthToken(access_token=tokens[0], refresh_token=tokens[1], expires_in=ACCESS_SECONDS)
