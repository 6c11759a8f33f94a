"""Runs and tasks for somebody who only looks: redacted, and with no phrase to approve by."""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager

from melra.api.audience import Audience
from melra.api.feed import Feed
from melra.api.listings import counts
from melra.api.views.events import event_view
from melra.api.views.graph import edges_of_run
from melra.api.views.runs import run_view
from melra.api.views.tasks import receipts_view, task_view
from melra.core.state import State
from melra.engine.settings import MODE
from melra.evidence.receipts import Json
from melra.log.journal import Journal
from melra.log.stream import Stream

_STREAMS_KEPT = 8


class Onlooking:
    """It keeps the streams last looked at, so a second look at a large run reads only the news."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._streams: OrderedDict[str, Stream] = OrderedDict()

    def summary(self, audience: Audience) -> Json:
        with self._journal.read() as reader:
            return {
                "workspace": audience.workspace,
                "mode": MODE,
                **counts(reader, audience.circle),
            }

    def run(self, audience: Audience, run_id: str) -> Json:
        with self._state(audience.run_row(run_id).id) as state:
            return run_view(state, phrases=False)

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

    def task(self, audience: Audience, task_id: str) -> Json:
        with self._state(audience.task_row(task_id).stream) as state:
            return task_view(state, state.task(task_id), phrases=False)

    def receipts(self, audience: Audience, task_id: str) -> Json:
        with self._state(audience.task_row(task_id).stream) as state:
            return receipts_view(state, state.task(task_id))

    def task_events(self, audience: Audience, task_id: str) -> Json:
        row = audience.task_row(task_id)
        with self._state(row.stream) as state, self._journal.read() as reader:
            records = self._journal.task_records(reader, row)
            return {"events": [event_view(state, record) for record in records]}

    @contextmanager
    def _state(self, stream_id: str) -> Iterator[State]:
        with self._journal.lock:
            stream = self._streams.pop(stream_id, None) or Stream(self._journal.keys, stream_id)
            self._journal.catch_up(stream)
            self._streams[stream_id] = stream
            if len(self._streams) > _STREAMS_KEPT:
                self._streams.popitem(last=False)
            yield stream.state
