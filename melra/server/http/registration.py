"""Clients registering themselves. Any local program may, so it is bounded and grants nothing."""

from urllib.parse import urlsplit

from mcp.server.auth.provider import RegistrationError
from mcp.shared.auth import OAuthClientInformationFull
from pydantic import AnyUrl

from melra import clock
from melra.server.clients import Client, Clients

MAX_UNAPPROVED = 100
MAX_NAME_CHARS = 100
MAX_REGISTRATION_BYTES = 8192
_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_SCHEMES_OF_BROWSERS = (
    "about",
    "blob",
    "data",
    "file",
    "ftp",
    "javascript",
    "vbscript",
    "view-source",
    "ws",
    "wss",
)
_KEPT = {
    "client_id",
    "client_secret",
    "redirect_uris",
    "grant_types",
    "scope",
    "token_endpoint_auth_method",
}


class Registration(OAuthClientInformationFull):
    def validate_redirect_uri(self, redirect_uri: AnyUrl | None) -> AnyUrl:
        """A native app listens on whichever port is free (RFC 8252, section 7.3)."""
        ours = map(_but_for_port, self.redirect_uris or ())
        if redirect_uri and _is_loopback(redirect_uri) and _but_for_port(redirect_uri) in ours:
            return redirect_uri
        return super().validate_redirect_uri(redirect_uri)


def register(clients: Clients, asked: OAuthClientInformationFull, workspace: str) -> None:
    if not asked.redirect_uris:
        raise RegistrationError("invalid_redirect_uri", "give at least one in redirect_uris")
    for uri in asked.redirect_uris:
        is_exposed = uri.scheme == "http" and not _is_loopback(uri)
        if (
            is_exposed
            or uri.scheme in _SCHEMES_OF_BROWSERS
            or uri.fragment is not None
            or uri.username
        ):
            remedy = (
                "use https, http on loopback, or the app's own scheme, with no login or fragment"
            )
            raise RegistrationError("invalid_redirect_uri", remedy)
    kept = asked.model_dump_json(include=_KEPT).encode()
    if len(kept) > MAX_REGISTRATION_BYTES:
        message = f"its URIs, scope and grant types may be {MAX_REGISTRATION_BYTES} bytes in all"
        raise RegistrationError("invalid_client_metadata", message)
    visible = "".join(each if each.isprintable() else " " for each in asked.client_name or "")
    name = " ".join(visible.split())[:MAX_NAME_CHARS] or "Unnamed app"
    with clients.changing() as known:
        known[asked.client_id] = Client(asked.client_id, name, workspace, kept, clock.now())
        unapproved = [each.id for each in known.values() if not each.approved_at]
        for oldest in unapproved[:-MAX_UNAPPROVED]:
            del known[oldest]


def _is_loopback(uri: AnyUrl) -> bool:
    return uri.scheme == "http" and uri.host in _LOOPBACK


def _but_for_port(uri: AnyUrl) -> object:
    return uri.host, uri.username, uri.password, urlsplit(str(uri))._replace(netloc="")
