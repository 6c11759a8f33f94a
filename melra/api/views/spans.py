"""How a part of a run has spent its time: in which attempts, and waiting for what."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from melra.api.parts import Part
from melra.core import events as ev
from melra.core.evolve.tasks import evolve_task
from melra.core.machines.task import UNSUCCESSFUL, TaskStatus
from melra.log.journal import Journal
from melra.shown import Json, present, timestamp

# Beyond these, spans would be too thin to tell apart, and each task costs a query.
_MAX_TASKS, _MAX_SPANS = 20, 100
_WHOLE = "whole"
_OF_A_NODE = {
    "sleep": "sleep",
    "approval": "approval",
    "human_input": "answer",
    "delegation": "answer",
    "receive": "message",
    "child_result": "child",
}
_OF_A_STATUS = {
    TaskStatus.PLANNED: "turn",
    TaskStatus.AWAITING_APPROVAL: "approval",
    TaskStatus.RUNNING: "attempt",
    TaskStatus.VERIFYING: "verifying",
    TaskStatus.WAITING_USER: "verdict",
    TaskStatus.RECOVERY_REQUIRED: "doubt",
}


class Span(NamedTuple):
    kind: str
    start: int
    end: int | None


def spans_view(journal: Journal, part: Part) -> list[Json]:
    return [
        present(kind=kind, startedAt=timestamp(start), endedAt=end and timestamp(end))
        for kind, start, end in _spans(journal, part)
    ]


def _spans(journal: Journal, part: Part) -> list[Span]:
    start, end = part.stretch
    if start is None:
        return []
    tasks, spans = part.tasks(), list[Span]()
    for task in tasks if len(tasks) <= _MAX_TASKS and part.kind != "for_each" else ():
        with journal.read() as reader:
            records = journal.task_records(reader, row) if (row := reader.task(task.id)) else []
        # A task that was waiting when its node ended is told nothing.
        spans += (each._replace(end=each.end or end) for each in _spans_of_task(records))
    if len(spans) > _MAX_SPANS:
        spans[:-_MAX_SPANS] = [Span(_WHOLE, spans[0].start, spans[-_MAX_SPANS].start)]
    return spans or [Span(_OF_A_NODE.get(part.kind, _WHOLE), start, end)]


def _spans_of_task(records: Iterable[ev.Record]) -> Iterator[Span]:
    changes: list[tuple[str | None, int | None]] = []
    task, failures = None, set[int]()
    for record in records:
        was, task = task and task.status, evolve_task(task, record)
        kind = "backoff" if task.backoff_ms else _OF_A_STATUS.get(task.status)
        if was is TaskStatus.RUNNING and task.status in (TaskStatus.PLANNED, *UNSUCCESSFUL):
            failures.add(len(changes) - 1)
        if not changes or changes[-1][0] != kind:
            changes.append((kind, record.at))
    for number, ((kind, start), (_, end)) in enumerate(pairwise([*changes, (None, None)])):
        if kind and start and (end != start or kind == "attempt"):
            yield Span("failure" if number in failures else kind, start, end)
