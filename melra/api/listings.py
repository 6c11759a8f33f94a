"""Lists and summaries. They read the derived tables, and load no stream that has begun."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from melra.api.views.holdups import holdup_of_run
from melra.api.views.runs import run_head
from melra.api.views.tasks import listed_task
from melra.core.events import RunBound, RunCreated, TaskPlanned
from melra.core.machines.run import RunStatus
from melra.engine.runtime import Runtime
from melra.errors import LogDamaged, NotFound
from melra.log import codec
from melra.log.journal import Journal
from melra.log.limits import declared_limits
from melra.log.projections import limit_label
from melra.log.store import Reader, StreamKind, StreamRow, TaskRow, TenantFilter, Window
from melra.shown import Json, present, timestamp

# What is searched is sealed, so no index can hold it. One page looks through this many at most.
MAX_SEARCHED = 20_000
_SEARCHED_AT_ONCE = 500

Row = TypeVar("Row", StreamRow, TaskRow)


class _Text(NamedTuple):
    id: str
    status: str
    text: str


_Texts = Callable[[Journal, Reader, Window], list[_Text]]
# Those that hold every word, and the last one looked at unless none are left.
_Found = tuple[list[_Text], str | None]


def list_runs(
    runtime: Runtime, window: Window, search: str = "", *, name: str | None = None
) -> Json:
    """`name` is the one whose digest the window has."""
    journal = runtime.journal
    found = _search(journal, window, search, _texts_of_runs, _run_row)
    with journal.read() as reader:
        newest = reader.runs if name is None else partial(_runs_named, journal, reader, name)
        rows, more = _page(window, found, newest, partial(_run_row, reader))
        if found and name is not None:
            rows = [row for row in rows if _is_named(journal, reader, row, name)]
        limits = cache(partial(_limits_by_label, journal, reader))
        runs = [_listed_run(journal, reader, row, limits) for row in rows]
    return present(workflows=runs, truncated=more is not None, before=more)


def list_tasks(runtime: Runtime, window: Window, search: str = "") -> Json:
    journal = runtime.journal
    found = _search(journal, window, search, _texts_of_tasks, _task_row)
    with journal.read() as reader:
        rows, more = _page(window, found, reader.tasks, reader.task)
        tasks = [_listed_task(journal, reader, row) for row in rows]
    return present(tasks=tasks, truncated=more is not None, before=more)


def count_matches(
    runtime: Runtime, kind: StreamKind, tenant_filter: TenantFilter | None, search: str
) -> Json:
    """By status. With a search, among the newest that one page of it looks through."""
    journal, window = runtime.journal, Window(MAX_SEARCHED, None, tenant_filter)
    if kind is StreamKind.RUN:
        found = _search(journal, window, search, _texts_of_runs, _run_row)
    else:
        found = _search(journal, window, search, _texts_of_tasks, _task_row)
    if found:
        return {"counts": Counter(it.status for it in found[0]), "truncated": bool(found[1])}
    with journal.read() as reader:
        return {"counts": reader.count_by_status(kind, tenant_filter), "truncated": False}


def summary(runtime: Runtime) -> Json:
    with runtime.journal.read() as reader:
        return {
            "home": str(runtime.settings.home),
            **present(database=runtime.settings.database and str(runtime.settings.database)),
            "mode": runtime.settings.mode,
            "events": reader.count_events() if runtime.journal.is_stored else 0,
            **counts(reader, None),
            **present(queued=reader.count_queued() or None),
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
        return [row for each in found[0] if (row := by_id(each.id))], found[1]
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
    words, found, seen = search.casefold().split(), list[_Text](), list[str]()
    for _ in range(MAX_SEARCHED // _SEARCHED_AT_ONCE):
        with journal.read() as reader:
            # A prune may have taken those that the last batch ended with.
            while seen and by_id(reader, seen[-1]) is None:
                seen.pop()
            rest = window._replace(before=seen[-1]) if seen else window
            _refuse_if_gone(rest, partial(by_id, reader))
            batch = texts(journal, reader, rest._replace(limit=_SEARCHED_AT_ONCE))
        last = rest.before
        for each in batch:
            folded = each.text.casefold()
            if all(word in folded for word in words):
                if len(found) == window.limit:
                    return found, last
                found.append(each)
            seen.append(last := each.id)
        if len(batch) < _SEARCHED_AT_ONCE:
            return found, None
    return found, last


def _run_row(reader: Reader, run_id: str) -> StreamRow | None:
    row = reader.stream(run_id)
    return row if row and row.kind == StreamKind.RUN else None


def _task_row(reader: Reader, task_id: str) -> TaskRow | None:
    return reader.task(task_id)


def _texts_of_runs(journal: Journal, reader: Reader, window: Window) -> list[_Text]:
    def name_of(row: StreamRow) -> str:
        try:
            return _created(journal, reader, row)[0].name
        except LogDamaged:
            return ""

    return [_Text(row.id, row.status, f"{row.id} {name_of(row)}") for row in reader.runs(window)]


def _texts_of_tasks(journal: Journal, reader: Reader, window: Window) -> list[_Text]:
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
    return [_Text(row.id, row.status, texts[row.id]) for row in rows]


def _runs_named(journal: Journal, reader: Reader, name: str, window: Window) -> list[StreamRow]:
    """The store passes a run of format 1 for having any name."""
    found, rest = list[StreamRow](), window._replace(limit=max(window.limit, _SEARCHED_AT_ONCE))
    while rows := reader.runs(rest):
        for row in rows:
            found += [row] * _is_named(journal, reader, row, name)
            if len(found) == window.limit:
                return found
        rest = rest._replace(before=rows[-1].id)
    return found


def _is_named(journal: Journal, reader: Reader, row: StreamRow, name: str) -> bool:
    with suppress(LogDamaged):
        return _created(journal, reader, row)[0].name == name
    return False


def _created(journal: Journal, reader: Reader, row: StreamRow) -> tuple[RunCreated, int]:
    """One that was enqueued by name takes its workflow's own name, once it has met its code."""
    created, at = journal.run_created(reader, row)
    if created.launch and created.launch.reference:
        for record in journal.unloaded(row.id).records(reader):
            if isinstance(record.event, RunBound):
                return replace(created, name=record.event.name), at
    return created, at


def _limits_by_label(journal: Journal, reader: Reader) -> dict[int, str]:
    names = (terms.name for terms in declared_limits(journal.keys, reader))
    return {limit_label(journal.keys, name): name for name in names}


def _listed_run(
    journal: Journal, reader: Reader, row: StreamRow, limits: Callable[[], dict[int, str]]
) -> Json:
    holdup = None
    try:
        created, at = _created(journal, reader, row)
        if row.status == RunStatus.PLANNED and created.launch:
            (stream := journal.unloaded(row.id)).catch_up(reader)
            holdup = holdup_of_run(stream.state)
    except LogDamaged as damage:
        return _unreadable(row, damage)
    if row.status == RunStatus.RUNNING and limits():
        name = limits().get(reader.awaited_limit(row.id) or 0)
        holdup = {"kind": "limit", "limit": name} if name else None
    head = run_head(row.id, created, row.status, row.sequence, at, row.updated_at)
    return head | present(waitsFor=holdup)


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
