"""Checking the log, rebuilding what is derived from it, and ending a run that will not load."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from melra.core.events import Record, RunAbandoned
from melra.errors import LogDamaged, MelraError, StoreError
from melra.log import carried, codec
from melra.log.histories import project_all_histories
from melra.log.journal import Journal
from melra.log.projections import project
from melra.log.sealing import Keys
from melra.log.store import Projection, Reader, Writer
from melra.log.stream import Stream

_REBUILD = "run `melra log rebuild`"


@dataclass(frozen=True)
class Flaw:
    code: str
    stream: str | None
    message: str


@dataclass
class Report:
    streams: int = 0
    events: int = 0
    flaws: list[Flaw] = field(default_factory=list)


def verify(journal: Journal) -> Report:
    """Replays every stream, and compares the result with each table that is derived from it."""
    report = Report()
    try:
        with journal.read() as reader:
            examine(journal.keys, reader, report)
            report.flaws += _flaws_in_carried(journal.keys, reader)
    except StoreError as error:
        if error.code not in ("log_damaged", "projection_missing"):
            raise
        report.flaws.append(Flaw(error.code, None, error.message))
    return report


def examine(keys: Keys, reader: Reader, report: Report) -> Report:
    for fault in reader.physical_faults():
        report.flaws.append(Flaw("log_damaged", None, f"SQLite reports: {fault}"))
    misplaced = set(reader.misplaced_streams())
    for stream_id in sorted({*reader.all_streams(), *misplaced}):
        stream, damage = _replay(keys, reader, stream_id)
        report.streams += 1
        report.events += _stored_events(stream)
        if damage:
            report.flaws.append(_damage_flaw(stream, damage))
        elif drift := _drift(keys, reader, stream, stream_id in misplaced):
            report.flaws.append(Flaw("projection_drift", stream_id, f"{drift}; {_REBUILD}"))
    return report


def rebuild(journal: Journal) -> Report:
    """Replaces every derived table, in one transaction. Damaged streams stay listed."""
    report = Report()
    with journal.write(synced=True) as writer:
        writer.take_time()
        kept = _rows_of_damaged_streams(journal.keys, writer)
        writer.reset_derived_tables()
        for stream_id in sorted({*writer.all_streams(), *kept}):
            if stream_id in kept:
                writer.project(kept[stream_id])
            stream, damage = _replay(journal.keys, writer, stream_id)
            if damage and not stream.damage:
                report.flaws.append(_damage_flaw(stream, damage))
            if stream_id not in kept and (stream.state.sequence or damage):
                writer.project(project_all_histories(journal.keys, writer, stream.state))
            report.streams += 1
            report.events += _stored_events(stream)
    return report


def abandon_damaged(journal: Journal, stream_id: str, event: RunAbandoned, now: int) -> Stream:
    """Appends the one event that needs no state. The damage stays where it is, as a record."""
    keys = journal.keys
    with journal.write(synced=True) as writer:
        last, head = writer.last_event(stream_id), writer.stream(stream_id)
        # A row that cannot be read may have held any number of events.
        records = codec.decode_row(keys, last) if last else None
        end = records[-1].sequence if records else last.sequence if last else 0
        sequence = 1 + max(end, head.sequence if head else 0)
        rows = writer.projection(stream_id)
        if rows and head != writer.stored_stream(stream_id):
            writer.project(rows)  # Only a running run's tail is read.
        record = Record(sequence, now, event)
        writer.append([codec.encode_row(keys, stream_id, record, last.hash if last else b"")])
        stream = Stream(keys, stream_id)
        stream.catch_up(writer)
        abandoned = project(keys, stream.state, (), rows.holders if rows else ())
        writer.project(abandoned._replace(queue=()))
    return stream


def _flaws_in_carried(keys: Keys, reader: Reader) -> Iterator[Flaw]:
    for name in carried.names_in(reader):
        try:
            all(carried.parts(keys, reader, name))
        except MelraError as damage:
            yield Flaw(damage.code, None, damage.message)


def _replay(keys: Keys, reader: Reader, stream_id: str) -> tuple[Stream, LogDamaged | None]:
    stream = Stream(keys, stream_id)
    try:
        stream.load(reader, use_snapshot=False)
    except LogDamaged as damage:
        stream.salvage(reader, damage)
        return stream, damage
    return stream, None


def _stored_events(stream: Stream) -> int:
    return 1 if stream.state.tombstone else stream.state.sequence


def _damage_flaw(stream: Stream, damage: LogDamaged) -> Flaw:
    abandoned = f"run {stream.id} is damaged, and has been abandoned"
    return Flaw(damage.code, stream.id, abandoned if stream.damage else damage.message)


def _drift(keys: Keys, reader: Reader, stream: Stream, misplaced: bool) -> str | None:
    if misplaced:
        return "a derived row does not point at its events"
    stored = reader.projection(stream.id)
    replayed = project_all_histories(keys, reader, stream.state)
    if stored is None or stored.stream != replayed.stream:
        return "its row in `streams` differs from its events"
    if stored.owner not in (None, replayed.owner):
        return "its owner in `streams` differs from its events"
    if set(stored.tasks) != set(replayed.tasks):
        return "its rows in `tasks` differ from its events"
    if set(stored.touches) != set(replayed.touches):
        return "its rows in `touches` differ from its events"
    if set(stored.pruned_uses) != set(replayed.pruned_uses):
        return "its rows in `pruned_uses` differ from its events"
    if stored.name not in (None, replayed.name) or set(stored.labels) != set(replayed.labels):
        return "its name or its rows in `labels` differ from its events"
    if set(stored.queue or ()) != set(replayed.queue or ()):
        return "its row in `queue` differs from its events"
    if set(stored.permits) != set(replayed.permits):
        return "its rows in `permits` differ from its events"
    if reader.snapshot(stream.id):
        restored = Stream(keys, stream.id)
        restored.load(reader, use_snapshot=True)
        if restored.state != stream.state:
            return "its snapshot differs from its events"
    return None


def _rows_of_damaged_streams(keys: Keys, writer: Writer) -> dict[str, Projection]:
    """These rows are all that is left of the lost events.

    Without them a lost intent could be dispatched again, and a grant that it used be spent again.
    """
    try:
        with writer.tentatively():
            damaged = [each for each in writer.all_streams() if _replay(keys, writer, each)[1]]
            return {each: rows for each in damaged if (rows := writer.stored_projection(each))}
    except StoreError as error:
        if error.code != "projection_missing":
            raise
        return {}
