"""Events and snapshots, to and from the rows that hold them."""

from functools import cache
from hashlib import blake2b
from typing import Any, get_args, get_origin

import msgspec
from msgspec import msgpack
from msgspec.structs import replace

from melra.core.events import BY_TYPE, Record, TaskEvent
from melra.core.ordered import OrderedSet
from melra.core.state import Lane, Node, Run, State, Task
from melra.errors import StoreError
from melra.log.sealing import Keys
from melra.log.store import EventRow, SnapshotRow
from melra.version import __version__

MAX_SNAPSHOT_BYTES = 256 * 1024 * 1024

# A snapshot is only a cache. One that another release wrote, or that has other fields, does not
# unseal, and the stream is replayed in its place.
_LAYOUT = repr([__version__, *(kind.__struct_fields__ for kind in (State, Run, Node, Lane, Task))])
_SNAPSHOT = "snapshot " + blake2b(_LAYOUT.encode(), digest_size=8).hexdigest()


def encode_event(keys: Keys, stream: str, record: Record, previous_hash: bytes) -> EventRow:
    event, task = record.event, None
    if isinstance(event, TaskEvent):
        # Its id is stored once, in the column. The seal binds the two together.
        event, task = replace(event, task_id=""), event.task_id
    payload = keys.seal(msgpack.encode(event), stream, record.sequence, (event.type, task))
    columns = (stream, record.sequence, event.type, task, record.at, payload)
    return EventRow(*columns, keys.link(previous_hash, columns))


def follows(keys: Keys, row: EventRow, previous_hash: bytes) -> bool:
    return keys.link(previous_hash, row[:-1]) == row.hash


def decode_event(keys: Keys, row: EventRow) -> Record | None:
    """None if the payload is not what was sealed for this row."""
    plain = keys.unseal(row.payload, row.stream, row.sequence, (row.type, row.task))
    if plain is None:
        return None
    try:
        event = _decoder(row.type).decode(plain)
    except (KeyError, msgspec.DecodeError):
        raise StoreError(
            "store_too_new",
            f"event {row.sequence} of {row.stream} ({row.type}) was written by a newer MELRA; "
            "upgrade this one",
        ) from None
    return Record(row.sequence, row.at, replace(event, task_id=row.task) if row.task else event)


@cache
def _decoder(stored_type: str) -> "msgpack.Decoder[Any]":
    return msgpack.Decoder(BY_TYPE[stored_type])


def encode_snapshot(keys: Keys, state: State, head_hash: bytes) -> SnapshotRow | None:
    plain = msgpack.encode(state, enc_hook=list)
    if len(plain) > MAX_SNAPSHOT_BYTES:
        return None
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


def _decode_ordered_set(wanted: Any, items: list[Any]) -> OrderedSet[Any]:
    holds_tuples = get_origin(get_args(wanted)[0]) is tuple
    return OrderedSet(map(tuple, items) if holds_tuples else items)
