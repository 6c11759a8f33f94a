"""The operator's server. Its files are open to all, and hold nothing; the rest needs a key."""

from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import unquote

import anyio
import msgspec
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from melra.api.caller_scope import OperatorScope
from melra.api.read_only import ReadOnlyViews
from melra.api.shell import shell_view
from melra.core.values import Caller
from melra.engine.interruption import Interruption
from melra.engine.runtime import Runtime
from melra.errors import Refused
from melra.log.opening import store_exists
from melra.server.approving.door import Door
from melra.server.approving.routes import operators_acts, operators_looks
from melra.server.http import pages
from melra.server.http.guard import Admitted, admit
from melra.server.http.json_api import JsonApi, find_route
from melra.server.http.looks import Act, Look
from melra.server.http.responses import ERROR_HANDLERS, adding_headers, json_response, refusal
from melra.server.http.same_site import SameSiteOnly
from melra.server.http.site import Site
from melra.server.http.store_routes import store_acts
from melra.shown import present

MAX_BODY_BYTES = 1024 * 1024

_HEADERS = Headers({"Referrer-Policy": "no-referrer", "Cross-Origin-Opener-Policy": "same-origin"})


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    token: str


class _Api:
    """Looking and deciding have a connection each, so that a long look holds up no decision."""

    def __init__(
        self, open_runtime: Callable[[], Runtime], operator: str, stopping: Interruption
    ) -> None:
        self.looking, deciding = open_runtime(), open_runtime()
        self._one_at_a_time = anyio.CapacityLimiter(1)
        views, settings = ReadOnlyViews(self.looking.journal), self.looking.settings
        setting = present(
            operator=operator,
            home=str(settings.home),
            database=settings.database and str(settings.database),
            shell=shell_view(settings, None),
        )
        looks = [Look("console", lambda viewer: setting), *operators_looks(views)]
        self._looks = JsonApi(
            self.looking, views, stopping, self._scope_of, looks, is_for_operator=True
        )
        acts = (*operators_acts(deciding, operator), *store_acts(deciding, operator))
        self._acts = list(map(self._route, acts))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] == "POST" and (found := find_route(self._acts, scope, receive)):
            await (await found())(scope, receive, send)
        else:
            await self._looks(scope, receive, send)

    def _scope_of(self, request: Request) -> OperatorScope:
        return OperatorScope(self.looking, request.query_params.get("workspace"))

    def _route(self, act: Act) -> Route:
        async def respond(request: Request) -> Response:
            ids = map(unquote, request.path_params.values())
            work = partial(act.perform, *ids, await _body(request, act.body))
            return json_response(await anyio.to_thread.run_sync(work, limiter=self._one_at_a_time))

        return Route(f"/api/{act.path}", respond, methods=["POST"])


class _KeyRequired:
    """It opens the store anew once there is one, since a console may be started before that."""

    def __init__(self, door: Door, open_api: Callable[[], _Api]) -> None:
        self._door, self._open_api, self._api = door, open_api, open_api()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._door.require_key(_key_in(Request(scope)))
        admit(scope, Admitted(Caller(), lambda: True, is_console=True))
        runtime = self._api.looking
        if not runtime.journal.is_stored and store_exists(runtime.settings.location):
            self._api = self._open_api()
        await self._api(scope, receive, send)


def make_app(
    site: Site,
    door: Door,
    open_runtime: Callable[[], Runtime],
    operator: str,
    stopping: Interruption,
) -> ASGIApp:
    async def page(request: Request) -> Response:
        return pages.console(is_for_operator=True)

    async def enter(request: Request) -> Response:
        token = (await _body(request, _Entry)).token
        return json_response({"key": door.enter(token, _key_in(request))})

    routes = [
        Route("/", page),
        Route("/api/enter", enter, methods=["POST"]),
        Route(
            "/api/{rest:path}", _KeyRequired(door, partial(_Api, open_runtime, operator, stopping))
        ),
        Mount("/assets", StaticFiles(directory=pages.CONSOLE)),
    ]
    app = Starlette(routes=routes, exception_handlers=ERROR_HANDLERS, max_body_size=MAX_BODY_BYTES)
    return SameSiteOnly(_own_page_only(app), site)


def _key_in(request: Request) -> str:
    return request.headers.get("authorization", "").removeprefix("Bearer ")


def _own_page_only(app: ASGIApp) -> ASGIApp:
    """Another page may lead to ours, as that of `--open` does. It may ask for nothing else."""

    async def checked(scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        is_ours = headers.get("sec-fetch-site", "none") in ("same-origin", "none")
        is_a_visit = scope["path"] == "/" and headers.get("sec-fetch-dest") == "document"
        refused = refusal(403, "origin_not_allowed", "only the console's own page may call it")
        handler = app if is_ours or is_a_visit else refused
        await handler(scope, receive, adding_headers(send, _HEADERS))

    return checked


async def _body(request: Request, shape: Any) -> Any:
    try:
        return msgspec.json.decode(await request.body(), type=shape)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Refused("request_invalid", f"{error}. Mend the body, and send it again") from None
