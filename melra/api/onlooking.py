"""Runs and tasks for somebody who only looks: redacted, and by default with no phrase."""

import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from melra.api.audience import Audience
from melra.api.feed import Feed
from melra.api.listings import counts
from melra.api.views.events import event_view
from melra.api.views.graph import edges_of_run
from melra.api.views.runs import run_view
from melra.api.views.tasks import receipts_view, task_view
from melra.api.views.waits import KINDS_OF_WAIT, WAITING_TASKS, wait_views
from melra.core.machines.run import HALTED, WAITING, RunStatus
from melra.core.state import State
from melra.engine.settings import MODE
from melra.errors import LogDamaged
from melra.evidence.receipts import Json
from melra.log.journal import Journal
from melra.log.store import StreamRow, Window
from melra.log.stream import Stream

_STREAMS_KEPT = 8
_WAITS_OF_EACH_KIND = 5
# The command that ends a wait changes when the wait expires, and no event tells of that.
_WAITS_KEPT_SECONDS = 30


class _Waits(NamedTuple):
    sequence: int
    stale_at: float
    views: list[Json]


class Onlooking:
    """It keeps the runs last looked at, so a second look at a large run reads only the news."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._streams: OrderedDict[str, Stream] = OrderedDict()
        self._waits: dict[str, _Waits] = {}

    def summary(self, audience: Audience) -> Json:
        with self._journal.read() as reader:
            return {
                "workspace": audience.workspace,
                "mode": MODE,
                **counts(reader, audience.circle),
            }

    def waits(self, audience: Audience) -> Json:
        """What needs a person, gravest first. `more` names the kinds that were cut short."""
        self._waits = known = {row.id: self._waits_in(row) for row in self._may_wait(audience)}
        views = [view for each in known.values() for view in each.views]
        views.sort(key=lambda view: view["updatedAt"], reverse=True)
        by_kind = {kind: [v for v in views if v["kind"] == kind] for kind in KINDS_OF_WAIT}
        return {
            "waits": [view for some in by_kind.values() for view in some[:_WAITS_OF_EACH_KIND]],
            "more": [kind for kind, some in by_kind.items() if len(some) > _WAITS_OF_EACH_KIND],
        }

    def run(self, audience: Audience, run_id: str, *, phrases: bool = False) -> Json:
        with self._state(audience.run_row(run_id).id) as state:
            return run_view(state, phrases=phrases)

    def graph(self, audience: Audience, run_id: str) -> Json:
        with self._state(audience.run_row(run_id).id) as state:
            return {"run": run_view(state, phrases=False), "edges": list(edges_of_run(state))}

    def events(self, audience: Audience, run_id: str, after: int, limit: int) -> Json:
        row = audience.run_row(run_id)
        events = [entry.event for entry in Feed(self._journal, row.id, after=after).read(limit)]
        return {
            "events": events,
            "truncated": bool(events) and events[-1]["sequence"] < row.sequence,
        }

    def task(self, audience: Audience, task_id: str, *, phrases: bool = False) -> Json:
        with self._state(audience.task_row(task_id).stream) as state:
            return task_view(state, state.task(task_id), phrases=phrases)

    def receipts(self, audience: Audience, task_id: str) -> Json:
        with self._state(audience.task_row(task_id).stream) as state:
            return receipts_view(state, state.task(task_id))

    def task_events(self, audience: Audience, task_id: str) -> Json:
        row = audience.task_row(task_id)
        with self._state(row.stream) as state, self._journal.read() as reader:
            records = self._journal.task_records(reader, row)
            return {"events": [event_view(state, record) for record in records]}

    def _may_wait(self, audience: Audience) -> list[StreamRow]:
        def newest(status: str) -> Window:
            return Window(_WAITS_OF_EACH_KIND + 1, status, audience.circle)

        with self._journal.read() as reader:
            # A run is `running` while any node can proceed, though another may have a question.
            statuses = (*WAITING, *HALTED, RunStatus.RUNNING)
            ids = [row.id for status in statuses for row in reader.runs(newest(status))]
            ids += [row.stream for status in WAITING_TASKS for row in reader.tasks(newest(status))]
            return list(filter(None, map(reader.stream, dict.fromkeys(ids))))

    def _waits_in(self, row: StreamRow) -> _Waits:
        now, kept = time.monotonic(), self._waits.get(row.id)
        if kept and kept.sequence == row.sequence and now < kept.stale_at:
            return kept
        try:
            with self._state(row.id) as state:
                views = list(wait_views(state))
        except LogDamaged:
            views = []  # One damaged stream must not hide the others.
        return _Waits(row.sequence, now + _WAITS_KEPT_SECONDS, views)

    @contextmanager
    def _state(self, stream_id: str) -> Iterator[State]:
        with self._journal.lock:
            stream = self._streams.pop(stream_id, None) or Stream(self._journal.keys, stream_id)
            self._journal.catch_up(stream)
            if stream.state.run:
                self._streams[stream_id] = stream
            if len(self._streams) > _STREAMS_KEPT:
                self._streams.popitem(last=False)
            yield stream.state
