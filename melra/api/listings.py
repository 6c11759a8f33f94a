"""Lists and summaries. They read the derived tables, and load no stream."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from melra.api.views.runs import run_head
from melra.api.views.tasks import listed_task
from melra.core.events import TaskPlanned
from melra.engine.runtime import Runtime
from melra.errors import LogDamaged, NotFound
from melra.log import codec
from melra.log.journal import Journal
from melra.log.store import Reader, StreamKind, StreamRow, TaskRow, TenantFilter, Window
from melra.shown import Json, present, timestamp

# What is searched is sealed, so no index can hold it. One page looks through this many at most.
MAX_SEARCHED = 20_000
_SEARCHED_AT_ONCE = 500

Row = TypeVar("Row", StreamRow, TaskRow)
_Texts = Callable[[Journal, Reader, Window], list[tuple[str, str]]]
# The ids of those that hold every word, and the last one looked at unless none are left.
_Found = tuple[list[str], str | None]


def list_runs(runtime: Runtime, window: Window, search: str = "") -> Json:
    journal = runtime.journal
    found = _search(journal, window, search, _texts_of_runs, _run_row)
    with journal.read() as reader:
        rows, more = _page(window, found, reader.runs, partial(_run_row, reader))
        runs = [_listed_run(journal, reader, row) for row in rows]
    return present(workflows=runs, truncated=more is not None, before=more)


def list_tasks(runtime: Runtime, window: Window, search: str = "") -> Json:
    journal = runtime.journal
    found = _search(journal, window, search, _texts_of_tasks, _task_row)
    with journal.read() as reader:
        rows, more = _page(window, found, reader.tasks, reader.task)
        tasks = [_listed_task(journal, reader, row) for row in rows]
    return present(tasks=tasks, truncated=more is not None, before=more)


def summary(runtime: Runtime) -> Json:
    with runtime.journal.read() as reader:
        return {
            "home": str(runtime.settings.home),
            **present(database=runtime.settings.database and str(runtime.settings.database)),
            "mode": runtime.settings.mode,
            "events": reader.count_events() if runtime.journal.is_stored else 0,
            **counts(reader, None),
        }


def counts(reader: Reader, tenant_filter: TenantFilter | None) -> Json:
    return {
        "workflows": reader.count_by_status(StreamKind.RUN, tenant_filter),
        "tasks": reader.count_by_status(StreamKind.TASK, tenant_filter),
    }


def _page(
    window: Window,
    found: _Found | None,
    newest: Callable[[Window], list[Row]],
    by_id: Callable[[str], Row | None],
) -> tuple[list[Row], str | None]:
    """The rows that fit, and where the next page begins if there is one."""
    if found:
        return [row for name in found[0] if (row := by_id(name))], found[1]
    _refuse_if_gone(window, by_id)
    rows = newest(window._replace(limit=window.limit + 1))
    return rows[: window.limit], rows[-2].id if len(rows) > window.limit else None


def _refuse_if_gone(window: Window, by_id: Callable[[str], Row | None]) -> None:
    """The page after one that has been pruned would be empty, as if the list had ended."""
    if window.before and by_id(window.before) is None:
        message = f"the last page ended at {window.before!r:.220}, which has been pruned"
        raise NotFound("page_not_found", f"{message}; list again from the first page")


def _search(
    journal: Journal,
    window: Window,
    search: str,
    texts: _Texts,
    by_id: Callable[[Reader, str], Row | None],
) -> _Found | None:
    if not search:
        return None
    words, found, seen = search.casefold().split(), list[str](), list[str]()
    for _ in range(MAX_SEARCHED // _SEARCHED_AT_ONCE):
        with journal.read() as reader:
            # A prune may have taken those that the last batch ended with.
            while seen and by_id(reader, seen[-1]) is None:
                seen.pop()
            rest = window._replace(before=seen[-1]) if seen else window
            _refuse_if_gone(rest, partial(by_id, reader))
            batch = texts(journal, reader, rest._replace(limit=_SEARCHED_AT_ONCE))
        last = rest.before
        for name, text in batch:
            folded = text.casefold()
            if all(word in folded for word in words):
                if len(found) == window.limit:
                    return found, last
                found.append(name)
            seen.append(last := name)
        if len(batch) < _SEARCHED_AT_ONCE:
            return found, None
    return found, last


def _run_row(reader: Reader, run_id: str) -> StreamRow | None:
    row = reader.stream(run_id)
    return row if row and row.kind == StreamKind.RUN else None


def _task_row(reader: Reader, task_id: str) -> TaskRow | None:
    return reader.task(task_id)


def _texts_of_runs(journal: Journal, reader: Reader, window: Window) -> list[tuple[str, str]]:
    def name_of(row: StreamRow) -> str:
        try:
            return journal.run_created(reader, row)[0].name
        except LogDamaged:
            return ""

    return [(row.id, f"{row.id} {name_of(row)}") for row in reader.runs(window)]


def _texts_of_tasks(journal: Journal, reader: Reader, window: Window) -> list[tuple[str, str]]:
    """Only what lists show, so a search cannot be used to guess at what is redacted."""
    rows = reader.tasks(window)
    texts = {row.id: f"{row.id} {row.stream}" for row in rows}
    for frame in reader.plannings(rows):
        for record in codec.decode_row(journal.keys, frame) or ():
            if isinstance(planned := record.event, TaskPlanned) and planned.task_id in texts:
                brief, operation = planned.brief, planned.assessment.classification
                words = (brief.goal, brief.principal, operation.capability, operation.target)
                texts[planned.task_id] += " ".join(
                    ("", *words, planned.place.node if planned.place else "")
                )
    return list(texts.items())


def _listed_run(journal: Journal, reader: Reader, row: StreamRow) -> Json:
    try:
        created, at = journal.run_created(reader, row)
    except LogDamaged as damage:
        return _unreadable(row, damage)
    return run_head(row.id, created, row.status, row.sequence, at, row.updated_at)


def _listed_task(journal: Journal, reader: Reader, row: TaskRow) -> Json:
    try:
        task = journal.task_alone(reader, row)
    except LogDamaged as damage:
        return _unreadable(row, damage)
    assert task.request is not None
    return listed_task(task, row.stream, task.request)


def _unreadable(row: StreamRow | TaskRow, damage: LogDamaged) -> Json:
    # One damaged stream must not hide the others.
    updated = timestamp(row.updated_at)
    return {"id": row.id, "status": row.status, "error": str(damage), "updatedAt": updated}
