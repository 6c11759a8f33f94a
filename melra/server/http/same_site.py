"""What every request passes first, on both listeners: its Host and its Origin."""

from contextlib import suppress

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from melra.server.http.responses import adding_headers, refusal
from melra.server.http.site import Site

_HEADERS = Headers(
    {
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
)


class SameSiteOnly:
    """Any page can make a browser call us, by our address or by a name that it points here."""

    def __init__(self, app: ASGIApp, site: Site) -> None:
        self._app, self._site = app, site

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._refusal(scope) or self._app
        with suppress(ClientDisconnect):
            await app(scope, receive, adding_headers(send, _HEADERS))

    def _refusal(self, scope: Scope) -> Response | None:
        site, headers = self._site, HTTPConnection(scope).headers
        host = headers.get("host", "").lower()
        # No browser reaches a Unix socket, and clients name any host there.
        if site.port is not None and host not in site.hosts:
            return refusal(403, "host_not_allowed", f"use the address {site.url}")
        if any(origin.lower() != f"http://{host}" for origin in headers.getlist("origin")):
            return refusal(403, "origin_not_allowed", "only this server's own pages may call it")
        return None
