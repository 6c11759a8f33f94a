"""Runs and tasks for somebody who only looks: redacted, and by default with no phrase."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from melra.api.caller_scope import ViewerScope
from melra.api.children import look_at_children
from melra.api.drivers import ADRIFT, driver_view, standing_by
from melra.api.feed import Feed
from melra.api.views.events import event_view
from melra.api.views.graph import edges_of_run
from melra.api.views.runs import run_view
from melra.api.views.standing import task_standing
from melra.api.views.tasks import receipts_view, task_view
from melra.api.views.waits import UNDER_WAY, interruption_view
from melra.core.machines.task import TaskStatus
from melra.core.state import State
from melra.core.task import Task
from melra.log.histories import history_with
from melra.log.journal import Journal
from melra.log.paging import load_in_pages, paged
from melra.log.stream import Stream
from melra.shown import Json, present

_STREAMS_KEPT = 8


class _Kept:
    def __init__(self, stream: Stream) -> None:
        self.stream, self.lock = stream, threading.RLock()


class ReadOnlyViews:
    """It keeps the runs last looked at, so a second look at a large run reads only the news."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._lock = threading.Lock()
        self._streams: dict[str, _Kept] = {}  # the last looked at comes last

    def run(self, viewer: ViewerScope, run_id: str, *, phrases: bool = False) -> Json:
        with self.state(viewer.run_row(run_id).id) as state:
            return run_view(state, phrases=phrases, children=look_at_children(self._journal, state))

    def graph(self, viewer: ViewerScope, run_id: str) -> Json:
        with self.state(viewer.run_row(run_id).id) as state:
            return present(
                run=run_view(state, phrases=False, children=look_at_children(self._journal, state)),
                edges=list(edges_of_run(state)),
                interruption=self.interruption(state),
            )

    def standing(self, state: State) -> Json:
        """Who is to go on with it, and a better word than its status if that would mislead."""
        if self.interruption(state):
            return {"standing": "interrupted"}
        driver = driver_view(self._journal, state)
        if not self.has_lost_its_owner(state.id, state.sequence):
            return present(driver=driver)
        status = state.run.status if state.run else ""
        return present(standing=standing_by(driver, status), driver=driver)

    def standing_of_task(self, state: State, task: Task) -> Json:
        """Only one that could go on has a part in how its stream stands."""
        if task.status not in (TaskStatus.PLANNED, *UNDER_WAY):
            return present(standing=task_standing(task))
        whole = self.standing(state)
        return whole if whole.get("standing") in ADRIFT else present(driver=whole.get("driver"))

    def events(self, viewer: ViewerScope, run_id: str, after: int, limit: int) -> Json:
        row = viewer.run_row(run_id)
        events = [entry.event for entry in Feed(self._journal, row.id, after=after).read(limit)]
        return {
            "events": events,
            "truncated": bool(events) and events[-1]["sequence"] < row.sequence,
        }

    def task(self, viewer: ViewerScope, task_id: str, *, phrases: bool = False) -> Json:
        with self.history_of(viewer, task_id) as state:
            task = state.task(task_id)
            interruption = self.interruption(state) if task.status in UNDER_WAY else None
            return task_view(state, task, phrases=phrases) | present(interruption=interruption)

    def task_with_standing(self, viewer: ViewerScope, task_id: str) -> Json:
        with self.history_of(viewer, task_id) as state:
            view = self.task(viewer, task_id) | self.standing_of_task(state, state.task(task_id))
            return view | present(workspace=state.workspace if viewer.is_operator else None)

    def receipts(self, viewer: ViewerScope, task_id: str) -> Json:
        with self.history_of(viewer, task_id) as state:
            return receipts_view(state, state.task(task_id))

    def task_events(self, viewer: ViewerScope, task_id: str) -> Json:
        row = viewer.task_row(task_id)
        with self._journal.read() as reader:
            records = self._journal.task_records(reader, row) if reader.task(task_id) else []
        # Afterwards, so that it refuses a task which was pruned before its events were read.
        with self.state(row.stream) as state:
            return {"events": [event_view(state, record) for record in records]}

    def has_lost_its_owner(self, stream_id: str, sequence: int) -> bool:
        """For a stream that had a task under way at that sequence. A death appends no event."""
        if self._journal.is_owned(stream_id):
            return False
        with self._journal.read() as reader:  # An owner that left in good order appended first.
            return (row := reader.stream(stream_id)) is not None and row.sequence == sequence

    def interruption(self, state: State) -> Json | None:
        view = interruption_view(state)
        return view if view and self.has_lost_its_owner(state.id, state.sequence) else None

    @contextmanager
    def history_of(self, viewer: ViewerScope, task_id: str) -> Iterator[State]:
        with self.state(viewer.task_row(task_id).stream) as state:
            yield history_with(self._journal.keys, paged(self._journal.read), state, task_id)

    @contextmanager
    def state(self, stream_id: str) -> Iterator[State]:
        """Only other looks at the same stream wait while it is loaded and shown."""
        with self._lock:
            kept = self._streams.pop(stream_id, None) or _Kept(self._journal.unloaded(stream_id))
            self._streams[stream_id] = kept
        try:
            with kept.lock:
                load_in_pages(kept.stream, self._journal.read).state.refuse_if_pruned()
                yield kept.stream.state
        finally:
            with self._lock:
                if not kept.stream.state.run:
                    self._streams.pop(stream_id, None)
                runs = [name for name, each in self._streams.items() if each.stream.state.run]
                for name in runs[:-_STREAMS_KEPT]:
                    del self._streams[name]
