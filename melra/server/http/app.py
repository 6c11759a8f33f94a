"""Which request goes where."""

from mcp.server.transport_security import RequestBodyLimitMiddleware
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from melra.server.clients import Clients
from melra.server.http import pages
from melra.server.http.endpoint import Endpoint
from melra.server.http.guard import MCP_PATH, SameSiteOnly, TokenRequired, is_api, json_response
from melra.server.http.json_api import JsonApi
from melra.server.http.oauth import Authority
from melra.server.http.signing_in import console_route, sign_in_route
from melra.server.http.site import Site
from melra.server.service import Service

_MAX_FORM_BYTES = 64 * 1024


async def serve(service: Service, site: Site, *, oauth: bool) -> None:
    endpoint = Endpoint(service)
    authority = None
    if oauth:
        clients = Clients(service.looking)
        authority = Authority(site, clients, service.workspace, registers=not service.is_enforced)
    app = _app(site, endpoint, JsonApi(service), authority)
    async with endpoint.manager.run():
        await site.serve(app, until=service.stopped)


def _app(site: Site, endpoint: Endpoint, api: JsonApi, authority: Authority | None) -> ASGIApp:
    assets = Mount("/assets", StaticFiles(directory=pages.CONSOLE))
    files = Starlette(routes=[console_route(site), assets])

    async def by_path(scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        handler = endpoint if path == MCP_PATH else api if is_api(path) else files
        await handler(scope, receive, send)

    guarded = TokenRequired(by_path, site, authority.principal_of if authority else None)
    open_to_all = {
        (host, route.path): _small_forms_only(Starlette(routes=[route]))
        for host in site.hosts
        for route in [sign_in_route(site), *(authority.routes(host) if authority else ())]
    }

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        host = Request(scope).headers.get("host", "").lower()
        await open_to_all.get((host, scope["path"]), guarded)(scope, receive, send)

    return SameSiteOnly(app, site)


def _small_forms_only(app: ASGIApp) -> ASGIApp:
    """OAuth has no use for multipart, and the SDK meets a broken one with a traceback."""
    limited = RequestBodyLimitMiddleware(app, _MAX_FORM_BYTES)

    async def checked(scope: Scope, receive: Receive, send: Send) -> None:
        is_multipart = "multipart/" in Request(scope).headers.get("content-type", "").lower()
        refused = {"error": "invalid_request", "error_description": "send a URL-encoded form"}
        await (json_response(refused, 400) if is_multipart else limited)(scope, receive, send)

    return checked
