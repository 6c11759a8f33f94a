"""`/api`: the JSON that the console reads, and a run's events as they happen. It only looks."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from enum import StrEnum
from functools import partial
from typing import Any, TypeVar
from urllib.parse import unquote

import anyio
from mcp.types import LATEST_PROTOCOL_VERSION
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Match, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from melra.api.caller_scope import CallerScope
from melra.api.capabilities import capabilities
from melra.api.feed import Feed
from melra.api.finding import RunFilter
from melra.api.listings import list_runs, list_tasks
from melra.api.update_feed import UpdateFeed
from melra.api.views.waits import KINDS_OF_WAIT, MESSAGE
from melra.api.waits import Waits
from melra.core.machines.run import RunStatus
from melra.core.machines.task import TaskStatus
from melra.errors import NotFound, Refused, UsageError
from melra.log.store import Window
from melra.pipeline.launching import MAX_LABEL_CHARS, MAX_LABELS, checked_labels
from melra.server.http.event_stream import EventStreams
from melra.server.http.guard import admitted
from melra.server.http.responses import json_response, refusal
from melra.server.service import Service
from melra.shown import Json, present
from melra.spec.suggestions import suggest

T = TypeVar("T")

DEFAULT_ROWS = 100
MAX_ROWS = 1000
MAX_SEARCH_CHARS = 200
_MAX_SEQUENCE = 2**53
_THREADS = 4
_LISTING = ("limit", "status", "before", "search")


class JsonApi:
    def __init__(self, service: Service) -> None:
        self._service, self._runtime = service, service.looking
        self._threads = anyio.CapacityLimiter(_THREADS)
        self._streams = EventStreams(self._runtime.journal, service.stopping)
        self._read_only = looks = service.read_only
        self._waits = Waits(self._runtime.journal, looks)
        self._routes = [
            self._route("capabilities", self._capabilities),
            self._route("summary", looks.summary),
            self._route("waits", self._waiting, "kind"),
            self._route("workflows", self._runs, *_LISTING, "name", "label", "since"),
            self._route("workflows/{id}", looks.run),
            self._route("workflows/{id}/graph", looks.graph),
            self._route("workflows/{id}/nodes/{node}", looks.node),
            self._route("workflows/{id}/events", self._events, "after", "limit"),
            Route("/api/workflows/{id}/stream", self._stream),
            self._route("tasks", self._tasks, *_LISTING),
            self._route("tasks/{id}", looks.task),
            self._route("tasks/{id}/receipts", looks.receipts),
            self._route("tasks/{id}/events", looks.task_events),
        ]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = await self._respond(scope)
        await response(scope, receive, send)

    async def _respond(self, scope: Scope) -> ASGIApp:
        if scope["method"] != "GET":
            return refusal(
                405, "method_not_allowed", "the API only looks; use GET", {"Allow": "GET"}
            )
        # Matched as it was sent, since a run's id may hold a slash.
        as_sent = {**scope, "path": scope["raw_path"].decode("latin-1")}
        for route in self._routes:
            match, found = route.matches(as_sent)
            if match is Match.FULL:
                response: ASGIApp = await route.endpoint(Request(as_sent | dict(found)))
                return response
        raise NotFound("route_not_found", f"use one of: {', '.join(r.path for r in self._routes)}")

    def _route(self, path: str, view: Callable[..., Json], *parameters: str) -> Route:
        async def respond(request: Request) -> Response:
            ids = map(unquote, request.path_params.values())
            look = partial(view, self._caller_scope(request), *ids, **_query(request, *parameters))
            return await self._off_loop(lambda: json_response(look()))

        return Route(f"/api/{path}", respond)

    def _capabilities(self, caller_scope: CallerScope) -> Json:
        offered = {"protocolVersion": LATEST_PROTOCOL_VERSION, "tools": list(self._service.tools)}
        return capabilities(self._service.runtime, caller_scope.workspace) | offered

    def _waiting(self, caller_scope: CallerScope, kind: str | None = None) -> Json:
        if kind is not None and kind not in (kinds := (*KINDS_OF_WAIT, MESSAGE)):
            raise _invalid(f"there is no kind {kind!r}. {suggest(kind, kinds)}")
        return self._waits.list_for(caller_scope, kind)

    def _runs(
        self,
        caller_scope: CallerScope,
        search: str = "",
        name: str | None = None,
        label: Sequence[str] = (),
        since: str | None = None,
        **query: str,
    ) -> Json:
        if query.get("before"):
            caller_scope.run_row(query["before"])
        page = _window(caller_scope, RunStatus, **query)
        wanted = RunFilter(page.status, name, _labels(label), _moment(since) if since else None)
        window = wanted.window(self._runtime.journal.keys, page.limit)
        window = window._replace(tenant_filter=page.tenant_filter, before=page.before)
        return list_runs(self._runtime, window, search, name=name)

    def _tasks(self, caller_scope: CallerScope, search: str = "", **query: str) -> Json:
        if query.get("before"):
            caller_scope.task_row(query["before"])
        return list_tasks(self._runtime, _window(caller_scope, TaskStatus, **query), search)

    def _events(
        self, caller_scope: CallerScope, run_id: str, after: str = "0", limit: str = ""
    ) -> Json:
        sequence, rows = _number("after", after, 0, _MAX_SEQUENCE), _rows(limit, MAX_ROWS)
        return self._read_only.events(caller_scope, run_id, sequence, rows)

    async def _stream(self, request: Request) -> ASGIApp:
        after, offset = _place_in_stream(request)
        caller_scope, run_id = self._caller_scope(request), unquote(request.path_params["id"])
        journal, is_console = self._runtime.journal, admitted(request.scope).is_console

        def open_feed() -> Feed | UpdateFeed:
            row = caller_scope.run_row(run_id)
            if offset is None:
                return Feed(journal, row.id, after=after)
            # They are the run's output, and so are for whoever planned it.
            is_entitled = self._service.reveals_updates or caller_scope.has_planned(row)
            return UpdateFeed(journal, row.id, after, offset, reveal=is_entitled and not is_console)

        return partial(self._streams.send, await self._off_loop(open_feed))

    def _caller_scope(self, request: Request) -> CallerScope:
        return CallerScope(self._runtime, self._service.workspace, admitted(request.scope).caller)

    async def _off_loop(self, look: Callable[[], T]) -> T:
        return await anyio.to_thread.run_sync(look, limiter=self._threads)


def _query(request: Request, *known: str) -> dict[str, Any]:
    """`label` may be repeated, and so is a list."""
    for name, value in request.query_params.multi_items():
        if name not in known:
            raise _invalid(f"there is no parameter {name!r:.80}. {suggest(name, known)}")
        if len(value) > MAX_SEARCH_CHARS and name != "label":
            raise _invalid(f"{name} takes at most {MAX_SEARCH_CHARS} characters")
    query = {name: value for name, value in request.query_params.items() if value}
    labels = list(filter(None, request.query_params.getlist("label")))
    return query | present(label=labels or None)


def _place_in_stream(request: Request) -> tuple[int, int | None]:
    """The last sequence that the client has, and the last offset if it wants updates."""
    query = _query(request, "after", "updatesAfter")
    place = {name: _number(name, text, 0, _MAX_SEQUENCE) for name, text in query.items()}
    after, offset = place.get("after", 0), place.get("updatesAfter")
    if last_seen := request.headers.get("last-event-id"):
        if offset is not None and ":" in last_seen:
            last_seen, _, last_offset = last_seen.partition(":")
            offset = _number("The offset in Last-Event-ID", last_offset, 0, _MAX_SEQUENCE)
        after = _number("Last-Event-ID", last_seen, 0, _MAX_SEQUENCE)
    return after, offset


def _labels(texts: Sequence[str]) -> tuple[tuple[str, str], ...]:
    labels = dict(text.partition("=")[::2] for text in texts)
    if len(labels) < len(texts):
        raise _invalid("a label has one value; give each name once")
    try:
        return checked_labels(labels)
    except UsageError:
        wanted = f"each of 1 to {MAX_LABEL_CHARS} printable characters"
        raise _invalid(f"label takes NAME=VALUE, {wanted}, up to {MAX_LABELS} times") from None


def _moment(text: str) -> int:
    with suppress(ValueError, OverflowError):
        # The server's own zone would mean nothing to a client.
        if (moment := datetime.fromisoformat(text)).tzinfo:
            return round(moment.timestamp() * 1000)
    raise _invalid("since must be a time with a zone, as in 2030-01-31T09:00Z; write + as %2B")


def _window(
    caller_scope: CallerScope,
    statuses: type[StrEnum],
    limit: str = "",
    status: str | None = None,
    before: str | None = None,
) -> Window:
    if status is not None and status not in (names := [each.value for each in statuses]):
        raise _invalid(f"there is no status {status!r}. {suggest(status, names)}")
    return Window(_rows(limit, DEFAULT_ROWS), status, caller_scope.tenant_filter, before)


def _rows(limit: str, default: int) -> int:
    return _number("limit", limit, 1, MAX_ROWS) if limit else default


def _number(name: str, text: str, least: int, most: int) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 20 and least <= int(text) <= most):
        raise _invalid(f"{name} must be a whole number from {least} to {most:,}")
    return int(text)


def _invalid(message: str) -> Refused:
    return Refused("query_invalid", message)
