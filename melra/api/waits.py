"""Finding what needs a person, in a store of any size."""

import math
import time
from typing import NamedTuple

from melra.api.caller_scope import ViewerScope
from melra.api.drivers import Need, hosts_with_workers, need_of, outlook, standing_by
from melra.api.read_only import ReadOnlyViews
from melra.api.views.waits import (
    KINDS_OF_WAIT,
    UNDER_WAY,
    WAITING_TASKS,
    damage_view,
    interruption_view,
    stall_view,
    wait_views,
)
from melra.core.machines.run import HALTED, WAITING, RunStatus
from melra.core.machines.task import TaskStatus
from melra.errors import Conflict, LogDamaged
from melra.log.journal import Journal
from melra.log.store import StreamRow, Window
from melra.shown import Json

_OF_EACH_KIND, _OF_ONE_KIND = 5, 100
# A run is `running` while any node can proceed, and only loading it shows a question beside that.
MAX_RUNNING_EXAMINED = 500
_STREAMS_KEPT = 5000
# The command that ends a wait changes when the wait expires, and no event tells of that.
_KEPT_SECONDS = 30


class _Found(NamedTuple):
    sequence: int
    stale_at: float
    views: list[Json]
    if_ownerless: Json | None = None
    need: Need | None = None
    if_stalled: Json | None = None


class Waits:
    def __init__(self, journal: Journal, read_only: ReadOnlyViews) -> None:
        self._journal, self._read_only = journal, read_only
        self._found: dict[str, _Found] = {}

    def list_for(self, viewer: ViewerScope, kind: str | None) -> Json:
        """Gravest first. `more` names the kinds that were cut short."""
        kinds, most = ([kind], _OF_ONE_KIND) if kind else (KINDS_OF_WAIT, _OF_EACH_KIND)
        rows, is_partial = self._streams_that_may_wait(viewer, most)
        workers = hosts_with_workers(self._journal)
        views = [view for row in rows for view in self._waits_in(row, workers)]
        views.sort(key=lambda view: view["updatedAt"], reverse=True)
        by_kind = {each: [view for view in views if view["kind"] == each] for each in kinds}
        return {
            "waits": [view for some in by_kind.values() for view in some[:most]],
            "more": [each for each, some in by_kind.items() if len(some) > most],
            "partial": is_partial,
        }

    def standing(self, row: StreamRow, workers: set[str]) -> str | None:
        """As `ReadOnlyViews.standing`, for a list. A stream is loaded only if nobody owns it."""
        if self._journal.is_owned(row.id):
            return None
        if not self._has_no_owner(row, found := self._find(row)):
            return None
        if found.if_ownerless:
            return "interrupted"
        return standing_by(self._driver(row, found, workers), row.status)

    def _streams_that_may_wait(
        self, viewer: ViewerScope, most: int
    ) -> tuple[list[StreamRow], bool]:
        def newest(status: str, limit: int = most) -> Window:
            return Window(limit + 1, status, viewer.tenant_filter)

        with self._journal.read() as reader:
            running = reader.runs(newest(RunStatus.RUNNING, MAX_RUNNING_EXAMINED))
            # Any number of these may wait for a message or a child, and hide one that asks.
            asking = reader.runs(newest(RunStatus.AWAITING_INPUT, MAX_RUNNING_EXAMINED))
            runs = [row for status in (*WAITING, *HALTED) for row in reader.runs(newest(status))]
            runs += reader.runs(newest(RunStatus.PLANNED, _OF_ONE_KIND))
            tasks = [row for status in WAITING_TASKS for row in reader.tasks(newest(status))]
            tasks += reader.tasks(newest(TaskStatus.PLANNED, _OF_ONE_KIND))
            for status in UNDER_WAY:
                tasks += reader.tasks(newest(status, MAX_RUNNING_EXAMINED))
            others = map(reader.stream, dict.fromkeys(row.stream for row in tasks))
            rows = {row.id: row for row in (*running, *asking, *runs, *others) if row}
        return list(rows.values()), max(len(running), len(asking)) > MAX_RUNNING_EXAMINED

    def _waits_in(self, row: StreamRow, workers: set[str]) -> list[Json]:
        found = self._find(row)
        if found.if_ownerless:
            return [*found.views, *[found.if_ownerless] * self._has_no_owner(row, found)]
        if (
            found.if_stalled
            and (driver := self._driver(row, found, workers))
            and driver["isStalled"]
        ):
            return [*found.views, found.if_stalled | {"driver": driver, "next": driver["next"]}]
        return found.views

    def _driver(self, row: StreamRow, found: _Found, workers: set[str]) -> Json | None:
        if found.need is None or not self._has_no_owner(row, found):
            return None
        return outlook(found.need, workers, self._journal.now())

    def _has_no_owner(self, row: StreamRow, found: _Found) -> bool:
        return self._read_only.has_lost_its_owner(row.id, found.sequence)

    def _find(self, row: StreamRow) -> _Found:
        found = self._found.get(row.id)
        if not found or found.sequence != row.sequence or found.stale_at < time.monotonic():
            if len(self._found) >= _STREAMS_KEPT:
                self._found.clear()
            found = self._found[row.id] = self._examine(row)
        return found

    def _examine(self, row: StreamRow) -> _Found:
        stale_at = time.monotonic() + _KEPT_SECONDS
        try:
            with self._read_only.state(row.id) as state:
                views = list(wait_views(state, _OF_ONE_KIND + 1))
                stale_at = stale_at if views else math.inf
                need = need_of(state)
                unowned = interruption_view(state), need, need and stall_view(state)
                return _Found(state.sequence, stale_at, views, *unowned)
        except LogDamaged as damage:
            return _Found(row.sequence, stale_at, [damage_view(row, damage)])
        except Conflict:  # It has been pruned since it was listed.
            return _Found(row.sequence, stale_at, [])
