"""Removing the history of work that has ended. Each stream leaves a tombstone."""

from dataclasses import dataclass

from melra.core.events import Record, StreamPruned
from melra.core.machines.run import ENDED
from melra.core.machines.task import OPEN, UNSTARTED
from melra.core.state import State
from melra.errors import LogDamaged
from melra.log import codec
from melra.log.journal import Journal
from melra.log.projections import grant_use, project
from melra.log.store import Ownership, StreamKind, StreamRow, Writer
from melra.log.stream import Stream

# One transaction's worth: enough to be quick, and never so much that other writers feel it.
_BATCH_STREAMS = 100


@dataclass
class Pruned:
    runs: int = 0
    tasks: int = 0
    events: int = 0
    kept: int = 0  # old enough, but unfinished, in doubt, damaged or in use
    bytes_before: int = 0
    bytes_after: int = 0


def prune(journal: Journal, before: int, now: int, *, dry_run: bool = False) -> Pruned:
    """Prunes what has ended, and has had no event since `before`."""
    report = Pruned()
    if not journal.is_stored:
        return report
    with journal.whole_store() as store:
        report.bytes_before = store.size_bytes()
    with journal.read() as reader:
        old = reader.streams_unchanged_since(before)
    ended = [row for row in old if row.kind == StreamKind.TASK or row.status in ENDED]
    for start in range(0, len(ended), _BATCH_STREAMS):
        _prune_batch(journal, ended[start : start + _BATCH_STREAMS], now, report, dry_run)
    report.kept = len(old) - report.runs - report.tasks
    with journal.whole_store() as store:
        if not dry_run:
            # Even with nothing pruned now: an earlier prune may have died before this.
            store.compact()
        report.bytes_after = store.size_bytes()
    return report


def _prune_batch(
    journal: Journal, rows: list[StreamRow], now: int, report: Pruned, dry_run: bool
) -> None:
    locks: list[Ownership] = []
    try:
        finished = []
        for row in rows:
            if (state := _load_if_finished(journal, row)) is None:
                continue
            if not dry_run:
                if (lock := journal.own(row.id, patiently=False)) is None:
                    continue
                locks.append(lock)
            finished.append((row, state))
        if not dry_run:
            with journal.write(synced=True) as writer:
                # Anyone may append to a stream, as by retrying it, without owning it.
                finished = [(row, s) for row, s in finished if writer.stream(row.id) == row]
                for _, state in finished:
                    _bury(journal, writer, state, now)
    finally:
        for lock in locks:
            lock.remove()
    for _, state in finished:
        report.runs += state.run is not None
        report.tasks += state.run is None
        report.events += state.sequence


def _load_if_finished(journal: Journal, row: StreamRow) -> State | None:
    try:
        stream = journal.stream(row.id)
    except LogDamaged:
        return None
    state = stream.state
    # An abandoned run may hold doubt, and its events are all that is known about that.
    is_open = any(task.status in (*OPEN, *UNSTARTED) for task in state.tasks.values())
    return None if is_open or stream.damage or state.sequence != row.sequence else state


def _bury(journal: Journal, writer: Writer, state: State, now: int) -> None:
    status = state.run.status if state.run else state.task(state.id).status
    uses = tuple(filter(None, map(grant_use, state.tasks.values())))
    event = StreamPruned(status.value, writer.last_position(state.id), uses)
    # Appended first, so that no position is ever given out twice.
    record = Record(state.sequence + 1, now, event)
    writer.append([codec.encode_event(journal.keys, state.id, record, b"")])
    writer.erase(state.id, state.sequence)
    buried = Stream(journal.keys, state.id)
    buried.catch_up(writer)
    writer.project(project(journal.keys, buried.state, ()))
