"""`/api`: the JSON that the console reads, and a run's events as they happen. It only looks."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import datetime
from enum import StrEnum
from functools import partial
from typing import Any, TypeVar
from urllib.parse import unquote

import anyio
from starlette.requests import Request, empty_receive
from starlette.responses import Response
from starlette.routing import Match, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from melra.api.caller_scope import CallerScope, ViewerScope
from melra.api.feed import Feed
from melra.api.finding import RunFilter
from melra.api.listings import count_matches, list_runs, list_tasks
from melra.api.overview import Overview
from melra.api.read_only import ReadOnlyViews
from melra.api.update_feed import UpdateFeed
from melra.api.views.waits import KINDS_OF_WAIT, MESSAGE
from melra.api.waits import Waits
from melra.core.machines.run import RunStatus
from melra.core.machines.task import TaskStatus
from melra.engine.interruption import Interruption
from melra.engine.runtime import Runtime
from melra.errors import NotFound, UsageError
from melra.log.store import StreamKind, Window
from melra.pipeline.launching import MAX_LABEL_CHARS, MAX_LABELS, checked_labels
from melra.server.http.event_stream import EventStreams
from melra.server.http.guard import admitted
from melra.server.http.looks import Look, invalid_query, whole_number
from melra.server.http.responses import json_response, refusal
from melra.server.http.run_routes import run_looks
from melra.shown import Json, present
from melra.spec.suggestions import suggest

T = TypeVar("T")

DEFAULT_ROWS = 100
MAX_ROWS = 1000
MAX_SEARCH_CHARS = 200
_MAX_SEQUENCE = 2**53
_THREADS = 4
_COUNTED = {"workflows": StreamKind.RUN, "tasks": StreamKind.TASK}
_OF_ANY_LENGTH = ("label", "node", "workspace")
_LISTING = ("limit", "status", "before", "search")


class JsonApi:
    """Each server has one. `scope_of` says who is asking, and `more` are its own routes."""

    def __init__(
        self,
        runtime: Runtime,
        views: ReadOnlyViews,
        stopping: Interruption,
        scope_of: Callable[[Request], ViewerScope],
        more: Sequence[Look],
        *,
        is_for_operator: bool = False,
        reveals_updates: bool = False,
    ) -> None:
        self._runtime, self._views, self._scope_of = runtime, views, scope_of
        self._reveals_updates = reveals_updates  # of runs that their viewer has not planned
        self._common = ("workspace",) if is_for_operator else ()
        self._threads = anyio.CapacityLimiter(_THREADS)
        self._streams = EventStreams(runtime.journal, stopping)
        self._waits = Waits(runtime.journal, views)
        self._overview = Overview(runtime.journal, self._waits)
        looks = [
            *more,
            Look("summary", self._overview.summary),
            Look("workspaces", self._overview.workspaces, is_for_operator=True),
            Look("counts", self._counts, ["of", "search"]),
            Look("waits", self._waiting, ["kind"]),
            Look("workflows", self._runs, [*_LISTING, "name", "label", "since"]),
            Look("workflows/{id}", views.run),
            Look("workflows/{id}/events", self._events, ["after", "limit"]),
            *run_looks(views, self._overview),
            Look("tasks", self._tasks, _LISTING),
            Look("tasks/{id}", views.task_with_standing),
            Look("tasks/{id}/receipts", views.receipts),
            Look("tasks/{id}/events", views.task_events),
        ]
        self._routes = [
            self._route(it) for it in looks if is_for_operator or not it.is_for_operator
        ]
        self._routes.append(Route("/api/workflows/{id}/stream", self._stream))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = await self._respond(scope)
        await response(scope, receive, send)

    async def _respond(self, scope: Scope) -> ASGIApp:
        if scope["method"] != "GET":
            return refusal(
                405, "method_not_allowed", "the API only looks; use GET", {"Allow": "GET"}
            )
        if respond := find_route(self._routes, scope):
            return await respond()
        raise NotFound("route_not_found", f"use one of: {', '.join(r.path for r in self._routes)}")

    def _route(self, look: Look) -> Route:
        async def respond(request: Request) -> Response:
            ids = map(unquote, request.path_params.values())
            query = _query(request, *look.parameters, *self._common)
            own = {name: value for name, value in query.items() if name not in self._common}
            view = partial(look.view, self._scope_of(request), *ids, **own)
            return await self._off_loop(lambda: json_response(view()))

        return Route(f"/api/{look.path}", respond)

    def _waiting(self, viewer: ViewerScope, kind: str | None = None) -> Json:
        if kind is not None and kind not in (kinds := (*KINDS_OF_WAIT, MESSAGE)):
            raise invalid_query(f"there is no kind {kind!r}. {suggest(kind, kinds)}")
        found = self._waits.list_for(viewer, kind)
        return found | {"waits": self._overview.annotated(viewer, found["waits"])}

    def _counts(self, viewer: ViewerScope, of: str = "", search: str = "") -> Json:
        if of not in _COUNTED:
            raise invalid_query(f"of must be one of: {', '.join(_COUNTED)}")
        return count_matches(self._runtime, _COUNTED[of], viewer.tenant_filter, search)

    def _runs(
        self,
        viewer: ViewerScope,
        search: str = "",
        name: str | None = None,
        label: Sequence[str] = (),
        since: str | None = None,
        **query: str,
    ) -> Json:
        if query.get("before"):
            viewer.run_row(query["before"])
        page = _window(viewer, RunStatus, **query)
        wanted = RunFilter(page.status, name, _labels(label), _moment(since) if since else None)
        window = wanted.window(self._runtime.journal.keys, page.limit)
        window = window._replace(tenant_filter=page.tenant_filter, before=page.before)
        listing = list_runs(self._runtime, window, search, name=name)
        return listing | {"workflows": self._overview.annotated(viewer, listing["workflows"])}

    def _tasks(self, viewer: ViewerScope, search: str = "", **query: str) -> Json:
        if query.get("before"):
            viewer.task_row(query["before"])
        page = list_tasks(self._runtime, _window(viewer, TaskStatus, **query), search)
        return page | {"tasks": self._overview.annotated(viewer, page["tasks"])}

    def _events(self, viewer: ViewerScope, run_id: str, after: str = "0", limit: str = "") -> Json:
        sequence, rows = whole_number("after", after, 0, _MAX_SEQUENCE), _rows(limit, MAX_ROWS)
        return self._views.events(viewer, run_id, sequence, rows)

    async def _stream(self, request: Request) -> ASGIApp:
        after, offset = _place_in_stream(request)
        viewer, run_id = self._scope_of(request), unquote(request.path_params["id"])
        journal, is_console = self._runtime.journal, admitted(request.scope).is_console

        def open_feed() -> Feed | UpdateFeed:
            row = viewer.run_row(run_id)
            if offset is None:
                return Feed(journal, row.id, after=after)
            # They are the run's output, and so are for whoever planned it.
            is_entitled = self._reveals_updates or (
                isinstance(viewer, CallerScope) and viewer.has_planned(row)
            )
            return UpdateFeed(journal, row.id, after, offset, reveal=is_entitled and not is_console)

        return partial(self._streams.send, await self._off_loop(open_feed))

    async def _off_loop(self, look: Callable[[], T]) -> T:
        return await anyio.to_thread.run_sync(look, limiter=self._threads)


def find_route(
    routes: Sequence[Route], scope: Scope, receive: Receive = empty_receive
) -> Callable[[], Awaitable[ASGIApp]] | None:
    """The path is matched as it was sent, since a run's id may hold a slash."""
    as_sent = {**scope, "path": scope["raw_path"].decode("latin-1"), "path_params": {}}
    for route in routes:
        match, found = route.matches(as_sent)
        if match is Match.FULL:
            return partial(route.endpoint, Request(as_sent | dict(found), receive))
    return None


def _query(request: Request, *known: str) -> dict[str, Any]:
    """`label` may be repeated, and so is a list."""
    for name, value in request.query_params.multi_items():
        if name not in known:
            raise invalid_query(f"there is no parameter {name!r:.80}. {suggest(name, known)}")
        if len(value) > MAX_SEARCH_CHARS and name not in _OF_ANY_LENGTH:
            raise invalid_query(f"{name} takes at most {MAX_SEARCH_CHARS} characters")
    query = {name: value for name, value in request.query_params.items() if value}
    labels = list(filter(None, request.query_params.getlist("label")))
    return query | present(label=labels or None)


def _place_in_stream(request: Request) -> tuple[int, int | None]:
    """The last sequence that the client has, and the last offset if it wants updates."""
    query = _query(request, "after", "updatesAfter")
    place = {name: whole_number(name, text, 0, _MAX_SEQUENCE) for name, text in query.items()}
    after, offset = place.get("after", 0), place.get("updatesAfter")
    if last_seen := request.headers.get("last-event-id"):
        if offset is not None and ":" in last_seen:
            last_seen, _, last_offset = last_seen.partition(":")
            offset = whole_number("The offset in Last-Event-ID", last_offset, 0, _MAX_SEQUENCE)
        after = whole_number("Last-Event-ID", last_seen, 0, _MAX_SEQUENCE)
    return after, offset


def _labels(texts: Sequence[str]) -> tuple[tuple[str, str], ...]:
    labels = dict(text.partition("=")[::2] for text in texts)
    if len(labels) < len(texts):
        raise invalid_query("a label has one value; give each name once")
    try:
        return checked_labels(labels)
    except UsageError:
        wanted = f"each of 1 to {MAX_LABEL_CHARS} printable characters"
        raise invalid_query(f"label takes NAME=VALUE, {wanted}, up to {MAX_LABELS} times") from None


def _moment(text: str) -> int:
    with suppress(ValueError, OverflowError):
        # The server's own zone would mean nothing to a client.
        if (moment := datetime.fromisoformat(text)).tzinfo:
            return round(moment.timestamp() * 1000)
    raise invalid_query("since must be a time with a zone, as in 2030-01-31T09:00Z; write + as %2B")


def _window(
    viewer: ViewerScope,
    statuses: type[StrEnum],
    limit: str = "",
    status: str | None = None,
    before: str | None = None,
) -> Window:
    if status is not None and status not in (names := [each.value for each in statuses]):
        raise invalid_query(f"there is no status {status!r}. {suggest(status, names)}")
    return Window(_rows(limit, DEFAULT_ROWS), status, viewer.tenant_filter, before)


def _rows(limit: str, default: int) -> int:
    return whole_number("limit", limit, 1, MAX_ROWS) if limit else default
