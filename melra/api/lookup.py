"""Finding a run or a task by its id."""

import re
from collections.abc import Callable, Collection
from shlex import quote

from melra.core.values import is_text
from melra.engine.runtime import Runtime
from melra.errors import NotFound
from melra.log.histories import history_with
from melra.log.paging import paged
from melra.log.store import Reader, StreamKind, StreamRow, TaskRow, Window
from melra.log.stream import Stream

_GENERATED = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_MAX_CANDIDATES = 50
_SHORT_CHARS = 8
_MAX_CANDIDATES_SHOWN = 5
_MAX_MATCHES = 500
Loading = Callable[[str], Stream]


def open_run(runtime: Runtime, run_id: str, load: Loading | None = None) -> Stream:
    if not is_text(run_id):
        raise no_such_run(run_id)
    stream = (load or runtime.journal.stream)(run_id)
    if stream.state.run is None:
        stream.state.refuse_if_pruned()
        if run_id in stream.state.tasks:
            raise NotFound("workflow_not_found", f"that is a task; use `melra inspect {run_id}`")
        raise no_such_run(run_id)
    return stream


def is_known(runtime: Runtime, stream_id: str) -> bool:
    with runtime.journal.read() as reader:
        return is_text(stream_id) and reader.stored_stream(stream_id) is not None


def has_run(runtime: Runtime, run_id: str) -> bool:
    """It loads no run. An id that never can be one's, being a task's or pruned, is an error."""
    if not is_text(run_id):
        return False
    with runtime.journal.read() as reader:
        row, task = reader.stream(run_id), reader.task(run_id)
    if task:
        raise NotFound("workflow_not_found", f"that is a task; use `melra inspect {run_id}`")
    if row and row.kind == StreamKind.PRUNED:
        runtime.journal.stream(run_id).state.refuse_if_pruned()
    return row is not None and row.kind == StreamKind.RUN


def open_task(runtime: Runtime, task_id: str, load: Loading | None = None) -> Stream:
    """The stream that holds the task: its run's, or its own."""
    if not is_text(task_id):
        raise _no_such_task(task_id)
    with runtime.journal.read() as reader:
        row = reader.task(task_id)
    stream = (load or runtime.journal.stream)(row.stream if row else task_id)
    if row and task_id not in stream.state.tasks and stream.state.run:
        ended = history_with(stream.keys, paged(runtime.journal.read), stream.state, task_id)
        if ended is not stream.state:
            stream = runtime.journal.unloaded(stream.id)
            stream.state = ended  # It can only be looked at: a commit loads the current one.
    if task_id not in stream.state.tasks:
        stream.state.refuse_if_pruned()
        if stream.damage:
            raise stream.damage
        if stream.state.run and not row:
            message = f"that is a run; `melra workflow inspect {quote(task_id)}` shows its tasks"
            raise NotFound("task_not_found", message)
        raise _no_such_task(task_id)
    return stream


def no_such_run(run_id: str) -> NotFound:
    return NotFound("workflow_not_found", f"no run is {run_id!r}; `melra workflow list` lists them")


def _no_such_task(task_id: str) -> NotFound:
    return NotFound("task_not_found", f"no task is {task_id!r}; `melra tasks` lists them")


def expand(runtime: Runtime, kind: StreamKind, prefix: str) -> str:
    """The one generated id that starts with `prefix`, or else `prefix` itself.

    An id that somebody chose is never matched in part: `order-1` must not find `order-12`.
    """
    with runtime.journal.read() as reader:
        found = _candidates(reader, kind, prefix)
    if len(found) > 1:
        shown = ", ".join(found[:_MAX_CANDIDATES_SHOWN])
        raise NotFound("id_ambiguous", f"{prefix!r} begins several ids ({shown}); type more of it")
    return found[0] if found else prefix


def matching(
    runtime: Runtime, kind: StreamKind, prefix: str, statuses: Collection[str] = ()
) -> list[StreamRow | TaskRow]:
    """Those whose id starts with `prefix`, last changed first. No `statuses` means any.

    It looks among the newest, and among the first by id, so its cost is bounded.
    """
    rows: list[StreamRow | TaskRow | None] = []
    with runtime.journal.read() as reader:
        is_run = kind is StreamKind.RUN
        for status in statuses or [""]:
            rows += (reader.runs if is_run else reader.tasks)(Window(_MAX_MATCHES, status or None))
        if prefix:
            ids = reader.ids_starting(kind, prefix, _MAX_MATCHES)
            rows += (reader.stream(each) if is_run else reader.task(each) for each in ids)
    found = {row.id: row for row in rows if row and row.id.startswith(prefix)}.values()
    wanted = [row for row in found if not statuses or row.status in statuses]
    return sorted(wanted, key=lambda row: row.updated_at, reverse=True)


def short(identifier: str) -> str:
    """What is enough to type of an id. One that somebody chose stays whole."""
    return identifier[:_SHORT_CHARS] if _GENERATED.fullmatch(identifier) else identifier


def _candidates(reader: Reader, kind: StreamKind, prefix: str) -> list[str]:
    limit = _MAX_CANDIDATES
    while prefix:
        found = reader.ids_starting(kind, prefix, limit)
        if prefix in found:
            return [prefix]
        generated = [each for each in found if _GENERATED.fullmatch(each)]
        # Chosen ids can fill a page, and hide the generated one that makes a prefix ambiguous.
        if len(generated) > 1 or len(found) < limit:
            return generated
        limit *= 10
    return []
