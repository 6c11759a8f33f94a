"""Derived rows that are behind their events, and reading them as if they were not.

While a run's steps go well, its rows are written only every so often. What it has appended since
is its *tail*. `can_wait` says what may be in one, and `_fold` gives the rows that those events
lead to, from nothing but the events.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct

from melra.core import events as ev
from melra.core.compounds import CallCompleted, CallStarted
from melra.core.machines.run import RunStatus
from melra.core.machines.task import TaskStatus
from melra.core.state import State
from melra.log.store import (
    Decoder,
    EventRow,
    Projection,
    StreamKind,
    StreamRow,
    TaskRow,
    TenantFilter,
    Window,
)

Born = tuple[int, TaskRow]  # with the position of its first event
_RUNNING, _SUCCEEDED = TaskStatus.RUNNING, TaskStatus.VERIFIED_SUCCESS
_IN_TAILS = (None, _RUNNING, _SUCCEEDED)


def can_wait(state: State, records: Sequence[ev.Record]) -> bool:
    """Whether the rows of their tasks need not be in their commit. No decision reads those."""
    for record in records:
        if not isinstance(event := record.event, ev.TaskEvent):
            # Nobody would write them later, and only they can show that last rows were lost.
            # And every start under a limit counts the permits.
            if type(event) is ev.OwnerReleased or isinstance(event, ev.PermitEvent):
                return False
            continue
        task, kind = state.tasks[event.task_id], type(event)
        if kind in (CallStarted, ev.TaskPlanned, ev.TaskStarted):
            is_new = kind is CallStarted or task.first_sequence >= records[0].sequence
            goes_well = is_new and task.status is _RUNNING
        elif isinstance(event, ev.TaskSettled):
            goes_well = task.status is _SUCCEEDED and bool(event.result) and not event.resolved_by
        else:
            goes_well = kind is CallCompleted
        assessed, touches = task.assessment, task.baseline and task.baseline.touches
        if (
            not goes_well
            or touches
            or assessed.decision.grant
            or assessed.classification.trips_breaker
        ):
            return False
    return True


class _Tails(Struct):
    streams: dict[str, StreamRow] = {}
    tasks: dict[str, Born] = {}
    events: int = 0
    replaced: list[TaskRow] = []  # those of the tasks that are stored


class CurrentRows(ABC):
    """The part of a `Reader` that gives derived rows. A database supplies them as stored."""

    decode: Decoder
    all_tails: _Tails | None = None  # to be forgotten as a transaction begins, or writes

    def stream(self, stream: str) -> StreamRow | None:
        row = self.stored_stream(stream)
        if row and row.status == RunStatus.RUNNING:
            return self._tails(stream).streams.get(stream, row)
        return row

    def runs(self, window: Window) -> list[StreamRow]:
        rows = self._stored_runs(window)
        if any(row.status == RunStatus.RUNNING for row in rows):
            return [self._tails().streams.get(row.id, row) for row in rows]
        return rows

    def task(self, task_id: str) -> TaskRow | None:
        return (found := self._task(task_id)) and found[1]

    def tasks(self, window: Window) -> list[TaskRow]:
        before = self._task(window.before) if window.before else None
        if window.before and not before:
            return []
        tails = self._tails() if window.status in _IN_TAILS else _Tails()
        wider = window._replace(limit=window.limit + len(tails.replaced))
        found = [
            each
            for each in self._stored_tasks(wider, before and before[0])
            if each[1].id not in tails.tasks
        ]
        found += (
            (born, row)
            for born, row in tails.tasks.values()
            if window.status in (None, row.status) and not (before and born >= before[0])
            if _holds(window.tenant_filter, row)
        )
        return [row for _, row in sorted(found, reverse=True)[: window.limit]]

    def ids_starting(self, kind: StreamKind, prefix: str, limit: int) -> list[str]:
        found = set(self._stored_ids_starting(kind, prefix, limit))
        if kind is StreamKind.TASK:
            found.update(each for each in self._tails().tasks if each.startswith(prefix))
        return sorted(found)[:limit]

    def count_by_status(
        self, kind: StreamKind, tenant_filter: TenantFilter | None
    ) -> dict[str, int]:
        counts = self._stored_counts(kind, tenant_filter)
        tails = self._tails() if kind is StreamKind.TASK else _Tails()
        for rows, change in ((tails.replaced, -1), ((row for _, row in tails.tasks.values()), 1)):
            for row in rows:
                if _holds(tenant_filter, row):
                    counts[row.status] = counts.get(row.status, 0) + change
        return {status: count for status, count in counts.items() if count}

    def count_events(self) -> int:
        return self._stored_event_count() + self._tails().events

    def projection(self, stream: str) -> Projection | None:
        if (stored := self.stored_projection(stream)) is None:
            return None
        tails = self._tails(stream)
        tasks = {row.id: row for row in stored.tasks}
        tasks |= {name: row for name, (_, row) in tails.tasks.items() if row.stream == stream}
        return stored._replace(
            stream=tails.streams.get(stream, stored.stream), tasks=[*tasks.values()]
        )

    def _task(self, task_id: str) -> Born | None:
        found = next(iter(self._stored_tasks_named([task_id])), None)
        if found and found[1].status != _RUNNING:
            return found
        return self._tails(found and found[1].stream).tasks.get(task_id, found)

    def _tails(self, stream: str | None = None) -> _Tails:
        """Of that stream at least, or else of all."""
        if self.all_tails:
            return self.all_tails
        tails, placed = _Tails(), list[tuple[StreamRow, int, ev.Record]]()
        for head, position, row in self._stored_tails(stream):
            # Its time is not sealed, so damage can have left anything there.
            records = (self.decode(row) if isinstance(row.at, int) else None) or []
            placed += ((head, position + n, record) for n, record in enumerate(records))
            for last in records[-1:]:
                tails.streams[head.id] = head._replace(sequence=last.sequence, updated_at=last.at)
        tails.events = len(placed)
        self._fold(tails, placed)
        self.all_tails = None if stream else tails
        return tails

    def _fold(self, tails: _Tails, placed: list[tuple[StreamRow, int, ev.Record]]) -> None:
        events = [record.event for _, _, record in placed]
        settled = {each.task_id for each in events if isinstance(each, ev.TaskSettled)}
        settled -= {each.task_id for each in events if isinstance(each, ev.TaskPlanned)}
        for born, row in self._stored_tasks_named(settled) if settled else ():
            tails.tasks[row.id] = born, row
            tails.replaced.append(row)
        for head, position, record in placed:
            event, sequence, at = record.event, record.sequence, record.at
            if isinstance(event, ev.TaskPlanned):
                place = (event.task_id, head.id, _RUNNING.value, event.node_sequence, sequence)
                row = TaskRow(
                    *place, sequence, at, None, False, None, None, None, head.workspace, head.client
                )
                tails.tasks[row.id] = position, row
            elif isinstance(event, ev.TaskEvent) and event.task_id in tails.tasks:
                born, row = tails.tasks[event.task_id]
                status = event.status.value if isinstance(event, ev.TaskSettled) else row.status
                tails.tasks[row.id] = (
                    born,
                    row._replace(status=status, last_sequence=sequence, updated_at=at),
                )

    @abstractmethod
    def stored_stream(self, stream: str) -> StreamRow | None: ...

    @abstractmethod
    def stored_projection(self, stream: str) -> Projection | None: ...

    @abstractmethod
    def _stored_tails(self, stream: str | None) -> Iterable[tuple[StreamRow, int, EventRow]]:
        """In order, each row that is beyond a running run's derived one, with its position."""

    @abstractmethod
    def _stored_runs(self, window: Window) -> list[StreamRow]: ...

    @abstractmethod
    def _stored_tasks(self, window: Window, born_before: int | None) -> list[Born]: ...

    @abstractmethod
    def _stored_tasks_named(self, task_ids: Collection[str]) -> list[Born]: ...

    @abstractmethod
    def _stored_ids_starting(self, kind: StreamKind, prefix: str, limit: int) -> list[str]: ...

    @abstractmethod
    def _stored_counts(
        self, kind: StreamKind, tenant_filter: TenantFilter | None
    ) -> dict[str, int]: ...

    @abstractmethod
    def _stored_event_count(self) -> int: ...


def _holds(tenant_filter: TenantFilter | None, row: TaskRow) -> bool:
    return tenant_filter is None or tenant_filter.holds(row)
