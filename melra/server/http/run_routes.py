"""The routes behind a run's page, and with them those about the whole store."""

from collections.abc import Callable
from functools import partial

from melra.api import run_pages
from melra.api.caller_scope import ViewerScope
from melra.api.overview import Overview
from melra.api.parts import GRAVITY
from melra.api.read_only import ReadOnlyViews
from melra.api.run_pages import Order, Paging
from melra.server.http.looks import Look, invalid_query, whole_number
from melra.server.http.store_routes import store_looks
from melra.shown import Json
from melra.spec.suggestions import suggest

_DEFAULT_ROWS, _MAX_ROWS, _MAX_NUMBER = "20", 100, 2**53
_PAGING = ("order", "offset", "limit", "status", "search")


def run_looks(views: ReadOnlyViews, overview: Overview) -> list[Look]:
    members = partial(_paged, partial(run_pages.members, views))
    revealed = partial(_paged, partial(run_pages.members, views, reveal=True))
    timeline = partial(_paged, partial(run_pages.timeline, views))
    return [
        Look("workflows/{id}/graph", views.graph),
        Look("workflows/{id}/outline", partial(run_pages.outline, views, overview)),
        Look("workflows/{id}/nodes/{node}", partial(run_pages.details, views)),
        Look("workflows/{id}/find", partial(run_pages.find, views), ["search"]),
        Look("workflows/{id}/nodes/{node}/items", members, _PAGING),
        Look("workflows/{id}/nodes/{node}/arguments", revealed, _PAGING, is_for_operator=True),
        Look("workflows/{id}/timeline", timeline, _PAGING),
        Look("workflows/{id}/timeline/within/{node}", timeline, _PAGING),
        Look("workflows/{id}/timeline/around/{node}", partial(timeline, is_around=True), _PAGING),
        Look("workflows/{id}/history", _history, ["after", "limit"]),
        *store_looks(overview),
    ]


def _paged(
    view: Callable[[ViewerScope, str, Paging], Json],
    viewer: ViewerScope,
    run_id: str,
    part_id: str = "",
    *,
    is_around: bool = False,
    order: str = Order.GRAVITY,
    offset: str = "0",
    limit: str = _DEFAULT_ROWS,
    **filters: str,
) -> Json:
    _require_among("order", order, list(map(str, Order)))
    if "status" in filters:
        _require_among("status", filters["status"], list(map(str, GRAVITY)))
    first, rows = whole_number("offset", offset, 0, _MAX_NUMBER), _rows(limit)
    return view(viewer, run_id, Paging(part_id, is_around, Order(order), first, rows, **filters))


def _history(
    viewer: ViewerScope, run_id: str, after: str = "0", limit: str = _DEFAULT_ROWS
) -> Json:
    sequence = whole_number("after", after, 0, _MAX_NUMBER)
    return run_pages.events(viewer, run_id, sequence, _rows(limit))


def _rows(limit: str) -> int:
    return whole_number("limit", limit, 1, _MAX_ROWS)


def _require_among(name: str, given: str, known: list[str]) -> None:
    if given not in known:
        raise invalid_query(f"there is no {name} {given!r}. {suggest(given, known)}")
