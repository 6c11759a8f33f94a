"""Which request goes where."""

from mcp.server.transport_security import RequestBodyLimitMiddleware
from mcp.types import LATEST_PROTOCOL_VERSION
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from melra.api.caller_scope import CallerScope
from melra.api.capabilities import capabilities
from melra.api.shell import shell_view
from melra.errors import MelraError
from melra.server.capacity import shorten_pauses
from melra.server.clients import Clients
from melra.server.http import pages
from melra.server.http.endpoint import Endpoint
from melra.server.http.guard import MCP_PATH, TokenRequired, admitted, is_api
from melra.server.http.json_api import JsonApi
from melra.server.http.looks import Look
from melra.server.http.oauth import Authority
from melra.server.http.responses import ERROR_HANDLERS, error_response, json_response
from melra.server.http.same_site import SameSiteOnly
from melra.server.http.signing_in import console_route, is_signing_in, sign_in_route
from melra.server.http.site import Site
from melra.server.service import Service
from melra.shown import Json

_MAX_FORM_BYTES = 64 * 1024


async def serve(service: Service, site: Site, *, oauth: bool) -> None:
    endpoint = Endpoint(service)
    authority = None
    if oauth:
        clients = Clients(service.looking)
        authority = Authority(site, clients, service.workspace, registers=not service.is_enforced)
    app = _app(site, endpoint, _json_api(service), authority)
    shorten_pauses()
    async with endpoint.manager.run():
        await site.serve(app, until=service.stopped)


def _json_api(service: Service) -> JsonApi:
    def scope_of(request: Request) -> CallerScope:
        return CallerScope(service.looking, service.workspace, admitted(request.scope).caller)

    def offered(caller_scope: CallerScope) -> Json:
        tools = {"protocolVersion": LATEST_PROTOCOL_VERSION, "tools": list(service.tools)}
        return capabilities(service.runtime, caller_scope.workspace) | tools

    def setting(caller_scope: CallerScope) -> Json:
        """An OAuth client has no use for the operator's commands, or for where the home is."""
        shell = shell_view(service.runtime.settings, service.workspace)
        return {} if caller_scope.caller.client else {"shell": shell}

    return JsonApi(
        service.looking,
        service.read_only,
        service.stopping,
        scope_of,
        [Look("capabilities", offered), Look("console", setting)],
        reveals_updates=service.reveals_updates,
    )


def _app(site: Site, endpoint: Endpoint, api: JsonApi, authority: Authority | None) -> ASGIApp:
    assets = Mount("/assets", StaticFiles(directory=pages.CONSOLE))
    files = Starlette(routes=[console_route(site), assets])

    async def by_path(scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        handler = endpoint if path == MCP_PATH else api if is_api(path) else files
        await handler(scope, receive, send)

    guarded = TokenRequired(by_path, site, authority.principal_of if authority else None)
    oauth = _oauth_routes(site, authority) if authority else {}
    signing_in = _small_forms_only(sign_in_route(site))

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        address = (request.headers.get("host", "").lower(), scope["path"])
        handler = signing_in if is_signing_in(request) else oauth.get(address, guarded)
        await handler(scope, receive, send)

    return SameSiteOnly(_answering_errors(app), site)


def _oauth_routes(site: Site, authority: Authority) -> dict[tuple[str, str], ASGIApp]:
    """By host and path."""

    def served(route: Route) -> ASGIApp:
        app = _small_forms_only(route)

        async def checked(scope: Scope, receive: Receive, send: Send) -> None:
            # If their file cannot be read, the SDK would meet that with a traceback.
            authority.clients.current()
            await app(scope, receive, send)

        return checked

    return {(host, r.path): served(r) for host in site.hosts for r in authority.routes(host)}


def _answering_errors(app: ASGIApp) -> ASGIApp:
    async def answered(scope: Scope, receive: Receive, send: Send) -> None:
        has_begun = False

        async def send_noting_it(message: Message) -> None:
            nonlocal has_begun
            has_begun = True
            await send(message)

        try:
            await app(scope, receive, send_noting_it)
        except MelraError as error:
            if not has_begun:
                await error_response(error)(scope, receive, send)

    return answered


def _small_forms_only(route: Route) -> ASGIApp:
    """OAuth has no use for multipart, and the SDK meets a broken one with a traceback."""
    app = Starlette(routes=[route], exception_handlers=ERROR_HANDLERS)
    limited = RequestBodyLimitMiddleware(app, _MAX_FORM_BYTES)

    async def checked(scope: Scope, receive: Receive, send: Send) -> None:
        is_multipart = "multipart/" in Request(scope).headers.get("content-type", "").lower()
        refused = {"error": "invalid_request", "error_description": "send a URL-encoded form"}
        await (json_response(refused, 400) if is_multipart else limited)(scope, receive, send)

    return checked
