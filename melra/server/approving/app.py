"""The console's routes. Its files are open to all, and hold nothing; the rest needs the key."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, TypeVar

import anyio
import msgspec
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from melra.api.approval_queue import ApprovalQueue, Choice
from melra.api.caller_scope import OperatorScope
from melra.api.read_only import ReadOnlyViews
from melra.core.values import Caller
from melra.engine.interruption import Interruption
from melra.engine.runtime import Runtime
from melra.errors import Refused
from melra.server.approving.door import Door
from melra.server.http import pages
from melra.server.http.guard import Admitted, admit
from melra.server.http.json_api import JsonApi
from melra.server.http.responses import ERROR_HANDLERS, adding_headers, json_response, refusal
from melra.server.http.same_site import SameSiteOnly
from melra.server.http.site import Site
from melra.shown import Json

MAX_REASON_CHARS = 1000
MAX_BODY_BYTES = 16 * 1024

_HEADERS = Headers({"Referrer-Policy": "no-referrer", "Cross-Origin-Opener-Policy": "same-origin"})

T = TypeVar("T")


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    token: str


class _Decision(msgspec.Struct, forbid_unknown_fields=True):
    verdict: Choice
    version: str
    reason: Annotated[str, msgspec.Meta(max_length=MAX_REASON_CHARS)] = ""


def make_app(site: Site, door: Door, approval_queue: ApprovalQueue, runtime: Runtime) -> ASGIApp:
    api = JsonApi(
        runtime,
        ReadOnlyViews(runtime.journal),
        Interruption(),
        lambda request: OperatorScope(runtime, request.query_params.get("workspace")),
        (),
        is_for_operator=True,
    )

    async def look(scope: Scope, receive: Receive, send: Send) -> None:
        require_key(Request(scope))
        admit(scope, Admitted(Caller(), lambda: True, is_console=True))
        await api({**scope, "root_path": ""}, receive, send)

    one_at_a_time = anyio.CapacityLimiter(1)

    def require_key(request: Request) -> None:
        door.require_key(request.headers.get("authorization", "").removeprefix("Bearer "))

    async def answer(work: Callable[[], Json]) -> Response:
        return json_response(await anyio.to_thread.run_sync(work, limiter=one_at_a_time))

    async def page(request: Request) -> Response:
        return pages.console(is_for_operator=True)

    async def enter(request: Request) -> Response:
        return json_response({"key": door.enter((await _body(request, _Entry)).token)})

    async def waiting(request: Request) -> Response:
        require_key(request)
        return await answer(approval_queue.waiting)

    async def show(request: Request) -> Response:
        require_key(request)
        return await answer(partial(approval_queue.show, request.path_params["id"]))

    async def decide(request: Request) -> Response:
        require_key(request)
        task_id, given = request.path_params["id"], await _body(request, _Decision)
        return await answer(
            lambda: approval_queue.decide(task_id, given.verdict, given.version, given.reason)
        )

    routes = [
        Route("/", page),
        Route("/api/enter", enter, methods=["POST"]),
        Route("/api/approvals", waiting),
        Route("/api/approvals/{id}", show),
        Route("/api/approvals/{id}/decision", decide, methods=["POST"]),
        Mount("/api", look),
        Mount(
            "/assets", StaticFiles(directory=pages.CONSOLE)
        ),  # the other console's style and parts
    ]
    app = Starlette(routes=routes, exception_handlers=ERROR_HANDLERS, max_body_size=MAX_BODY_BYTES)
    return SameSiteOnly(_own_page_only(app), site)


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


async def _body(request: Request, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(await request.body(), type=shape)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Refused("request_invalid", f"{error}. Mend the body, and send it again") from None
