"""Events and snapshots, to and from the rows that hold them."""

from collections.abc import Sequence
from functools import cache, partial
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec import Raw, msgpack
from msgspec.structs import replace

from melra.core.compounds import in_parts
from melra.core.events import (
    BY_TYPE,
    Event,
    OwnerChanged,
    OwnerReleased,
    Record,
    StreamPruned,
    TaskEvent,
)
from melra.core.ordered import OrderedSet
from melra.core.packing import unpacked
from melra.core.state import Lane, Node, Run, State
from melra.core.task import Task
from melra.errors import StoreError
from melra.log.sealing import Keys
from melra.log.store import FRAME, OWNER_FRAME, ROW_SPAN, TAG_CHARS, EventRow, Reader, SnapshotRow
from melra.version import __version__

_FORMAT_1 = 1
# To read one event costs its whole frame. A compound takes up to three of a frame's positions.
_FRAME_BYTES, _FRAME_EVENTS = 64 << 10, ROW_SPAN // 4
# What has to be found without unsealing anything.
_ROW_TYPES: dict[type[Event], str] = {
    OwnerChanged: OWNER_FRAME,
    OwnerReleased: OWNER_FRAME,
    StreamPruned: StreamPruned.type,
}
_new_row = partial(tuple.__new__, EventRow)  # in a third of its constructor's time
_encode, _decode_frame = msgpack.encode, msgpack.Decoder(list[tuple[str, Raw]]).decode

# A snapshot is only a cache. One that another release wrote, or that has other fields, does not
# unseal, and the stream is replayed in its place.
_LAYOUT = repr([__version__, *(kind.__struct_fields__ for kind in (State, Run, Node, Lane, Task))])
_SNAPSHOT = "snapshot " + blake2b(_LAYOUT.encode(), digest_size=8).hexdigest()


def encode_events(records: Sequence[Record]) -> list[Raw]:
    encoded = []
    for record in records:
        encoded.append(Raw(_encode((record.event.type, record.event))))
    return encoded


def encode_rows(
    keys: Keys, stream: str, records: Sequence[Record], encoded: list[Raw], previous_hash: bytes
) -> list[EventRow]:
    """Usually one frame. `encoded` is what `encode_events` has made of the records."""
    rows, start, size_bytes, kind, tags = [], 0, 0, FRAME, ""
    for end, record in enumerate(records, 1):
        if not isinstance(event := record.event, TaskEvent):
            kind = _ROW_TYPES.get(type(event), kind)
        elif not tags.endswith(tag := event.task_id[:TAG_CHARS]):
            tags += tag
        if end < len(records) and records[end].at == record.at and end - start < _FRAME_EVENTS:
            size_bytes += len(encoded[end - 1])
            if size_bytes < _FRAME_BYTES:
                continue
        first, tasks = records[start], tags or None
        sequence = first.sequence - first.event.size + 1
        payload = keys.seal(_encode(encoded[start:end]), stream, sequence, (kind, tasks))
        columns = (stream, sequence, kind, tasks, record.at, payload)
        previous_hash = keys.link(previous_hash, columns)
        rows.append(_new_row((*columns, previous_hash)))
        start, size_bytes, kind, tags = end, 0, FRAME, ""
    return rows


def encode_row(keys: Keys, stream: str, record: Record, previous_hash: bytes) -> EventRow:
    return encode_rows(keys, stream, [record], encode_events([record]), previous_hash)[0]


def follows(keys: Keys, row: EventRow, previous_hash: bytes) -> bool:
    return keys.link(previous_hash, row[:-1]) == row.hash


def decode_stored(keys: Keys, row: EventRow) -> list[Record] | None:
    """Its events, compounds and all. None if the payload is not what was sealed for this row."""
    plain = keys.unseal(row.payload, row.stream, row.sequence, (row.type, row.task))
    if plain is None:
        return None
    records, sequence, is_frame = [], row.sequence - 1, row.payload[0] != _FORMAT_1
    for kind, fields in _decode_frame(plain) if is_frame else [(row.type, Raw(plain))]:
        try:
            event = _decoder(kind).decode(fields)
        except (KeyError, msgspec.DecodeError):
            raise StoreError(
                "store_too_new",
                f"event {sequence + 1} of {row.stream} ({kind}) was written by a newer MELRA; "
                "upgrade this one",
            ) from None
        if row.task and not is_frame:
            event = replace(event, task_id=row.task)
        sequence += event.size
        records.append(Record(sequence, row.at, event))
    return records


def decode_row(keys: Keys, row: EventRow) -> list[Record] | None:
    """As `decode_stored`, with each compound in its parts."""
    return (records := decode_stored(keys, row)) and list(in_parts(records))


def record_at(keys: Keys, reader: Reader, stream: str, sequence: int) -> Record | None:
    row = reader.row_at(stream, sequence)
    records = (decode_row(keys, row) if row else None) or ()
    return next((each for each in records if each.sequence == sequence), None)


@cache
def _decoder(stored_type: str) -> "msgpack.Decoder[Any]":
    return msgpack.Decoder(BY_TYPE[stored_type])


def encode_snapshot(keys: Keys, state: State, head_hash: bytes) -> SnapshotRow:
    plain = msgpack.encode(state, enc_hook=unpacked)
    payload = keys.seal(plain, state.id, state.sequence, f"{_SNAPSHOT} {head_hash.hex()}")
    return SnapshotRow(state.id, state.sequence, payload)


def decode_snapshot(keys: Keys, row: SnapshotRow, head_hash: bytes) -> State | None:
    """None unless it was taken, in this layout, at the event that has `head_hash`."""
    plain = keys.unseal(row.payload, row.stream, row.sequence, f"{_SNAPSHOT} {head_hash.hex()}")
    if plain is None:
        return None
    try:
        return msgpack.decode(plain, type=State, dec_hook=_decode_ordered_set)
    except msgspec.DecodeError:
        return None


def _decode_ordered_set(wanted: Any, items: dict[Any, None]) -> OrderedSet[Any]:
    return OrderedSet(items)
