"""Removing the history of work that has ended. Each stream leaves a tombstone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain

from melra import notices
from melra.core.events import Record, StreamPruned
from melra.core.machines.run import ENDED
from melra.core.machines.task import OPEN, UNSTARTED
from melra.core.values import GrantUse
from melra.errors import Conflict, LogDamaged, StoreError
from melra.log import codec
from melra.log.histories import ended_histories
from melra.log.journal import Journal
from melra.log.paging import paged
from melra.log.projections import grant_use, project, transcripts_of, updates_of
from melra.log.store import EVERY_ROW, StreamKind, StreamRow, Writer
from melra.log.stream import Stream
from melra.log.subscriptions import untold

# One transaction's worth: enough to be quick, and never so much that other writers feel it.
_BATCH_EVENTS = 2_000
_UNTOLD_KEPT_DAYS = 30
_UNTOLD_KEPT_MS = _UNTOLD_KEPT_DAYS * 86_400_000


@dataclass
class Pruned:
    runs: int = 0
    tasks: int = 0
    events: int = 0
    kept: int = 0  # old enough, but unfinished, in doubt, damaged, in use, needed or untold
    bytes_before: int = 0
    bytes_after: int = 0


@dataclass(frozen=True)
class _Finished:
    row: StreamRow
    status: str
    uses: tuple[GrantUse, ...]
    task_ids: tuple[str, ...]
    parent: str | None
    later: tuple[str, ...]  # its children that go on, and its forks


def prune(
    journal: Journal,
    before: int,
    now: int,
    *,
    dry_run: bool = False,
    even_untold: bool = False,
    tidy: Callable[[tuple[str, ...]], None] = lambda task_ids: None,
) -> Pruned:
    """Prunes what has ended, and has had no event since `before`.

    `tidy` removes what tasks have left outside the log. It goes first, so a kill orphans nothing.
    """
    report = Pruned()
    if not journal.is_stored:
        return report
    report.bytes_before = _size_bytes(journal)
    with journal.read() as reader:
        old = reader.streams_unchanged_since(before)
    free = old if even_untold else _unless_untold(journal, old, now)
    for batch in _finished_in_batches(journal, free):
        if not dry_run:
            with journal.write(synced=False) as writer:
                batch = [each for each in batch if _bury_if_unused(journal, writer, each, now)]
                for each in batch:
                    tidy(each.task_ids)
        for row in (each.row for each in batch):
            report.runs += row.kind == StreamKind.RUN
            report.tasks += row.kind == StreamKind.TASK
            report.events += row.sequence
    report.kept = len(old) - report.runs - report.tasks
    if not dry_run:
        journal.sync()
        # Even with nothing pruned now: an earlier prune may have died before this.
        _compact(journal)
    report.bytes_after = _size_bytes(journal)
    return report


def _unless_untold(journal: Journal, rows: list[StreamRow], now: int) -> list[StreamRow]:
    """A subscriber that is gone for good must not keep them for ever."""
    ended, kept = {row.id: row for row in rows if row.status in ENDED}, set[str]()
    for name, run_ids in untold(journal).items() if ended else ():
        owed = run_ids & ended.keys()
        recent = {each for each in owed if now - ended[each].updated_at < _UNTOLD_KEPT_MS}
        if recent:
            notices.warn(
                f"{name} has yet to be told of {len(recent):,} of these runs. They are kept until "
                f"a worker has told it, or for {_UNTOLD_KEPT_DAYS} days. "
                "If it is gone for good, add --untold"
            )
        if lost := len(owed - recent):
            notices.warn(
                f"{name} has not been told of {lost:,} of these runs in {_UNTOLD_KEPT_DAYS} days, "
                "and will not be once they are pruned"
            )
        kept |= recent
    return [row for row in rows if row.id not in kept]


def _finished_in_batches(journal: Journal, rows: list[StreamRow]) -> Iterator[list[_Finished]]:
    batch: list[_Finished] = []
    events, is_needed = 0, _Needs(journal)
    for row in rows:
        if (finished := _if_finished(journal, row)) and not is_needed(finished):
            batch.append(finished)
            events += row.sequence
        if events >= _BATCH_EVENTS:
            yield batch
            batch, events = [], 0
    if batch:
        yield batch


class _Needs:
    """Whether a run that has ended is tied to one that has not."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._children: dict[str, set[str]] = {}  # of each parent that goes on

    def __call__(self, finished: _Finished) -> bool:
        if any(map(self._is_live, finished.later)):
            return True
        if (parent := finished.parent) is None or not self._is_live(parent):
            return False
        if parent not in self._children:
            try:
                its = self._journal.stream(parent).state.run
            except LogDamaged:
                return True
            self._children[parent] = set(its.children if its else ())
        return finished.row.id in self._children[parent]

    def _is_live(self, run_id: str) -> bool:
        with self._journal.read() as reader:
            row = reader.stored_stream(run_id)
        return row is not None and row.kind == StreamKind.RUN and row.status not in ENDED


def _if_finished(journal: Journal, row: StreamRow) -> _Finished | None:
    if row.kind == StreamKind.RUN and row.status not in ENDED:
        return None
    try:
        stream = journal.stream(row.id)
    except LogDamaged:
        return None
    # The row is only derived, and what is erased cannot be rebuilt, so the events decide.
    state = stream.state
    if stream.damage or state.tombstone or project(journal.keys, state, ()).stream != row:
        return None
    # An abandoned run may hold doubt, and its events are all that is known about that.
    if any(task.status in (*OPEN, *UNSTARTED) for task in state.tasks.values()):
        return None
    # A rate still counts it, or a call of its is still running.
    permits = (permit for held in state.permits.values() for permit in held)
    if any(each.until is None or each.until > journal.now() for each in permits):
        return None
    try:
        ended = ended_histories(journal.keys, paged(journal.read), state)
        tasks = [task for each in chain(ended, [state]) for task in each.tasks.values()]
    except (LogDamaged, Conflict):
        return None
    status = state.run.status if state.run else state.task(state.id).status
    uses = tuple(filter(None, map(grant_use, tasks)))
    parent = state.run.created.parent if state.run else None
    later = (*state.run.live_children, *state.run.forks) if state.run else ()
    task_ids = tuple(task.id for task in tasks)
    return _Finished(row, status.value, uses, task_ids, parent.run_id if parent else None, later)


def _bury_if_unused(journal: Journal, writer: Writer, finished: _Finished, now: int) -> bool:
    row = finished.row
    # Anyone may append to a stream, as by retrying it, without owning it.
    if writer.stream(row.id) != row or journal.is_owned(row.id, writer):
        return False
    event = StreamPruned(finished.status, writer.last_position(row.id), finished.uses)
    # Appended first, so that no position is ever given out twice.
    record = Record(row.sequence + 1, now, event)
    writer.append([codec.encode_row(journal.keys, row.id, record, b"")])
    writer.erase(row.id, row.sequence)
    for beside in filter(writer.stored_stream, (updates_of(row.id), transcripts_of(row.id))):
        writer.erase(beside, EVERY_ROW)
    buried = Stream(journal.keys, row.id)
    buried.catch_up(writer)
    writer.project(project(journal.keys, buried.state, ()))
    return True


def _compact(journal: Journal) -> None:
    try:
        with journal.whole_store() as store:
            store.compact()
    except StoreError as error:
        if error.code not in ("store_full", "store_unavailable"):
            raise
        raise StoreError(
            error.code,
            "the history was pruned, and new events will reuse its space, but the file could not "
            "be rewritten smaller. That needs room for a copy of what remains, both in the home "
            "and in TMPDIR. Make room, then prune again",
        ) from error


def _size_bytes(journal: Journal) -> int:
    with journal.whole_store() as store:
        return store.size_bytes()
