"""What the store's own stream says of the copies that it has been through."""

from msgspec import Struct

from melra import clock
from melra.core import events as ev
from melra.core.values import FIRST_HOST
from melra.errors import StoreError
from melra.log import codec
from melra.log.projections import STORE_STREAM
from melra.log.sealing import Keys
from melra.log.store import EventRow, Projection, Reader, StreamKind, StreamRow, Writer, has_moved

_MOST_EVENTS = 10_000


class MoveHistory(Struct):
    left_for: str | None = None
    leaving: EventRow | None = None  # the event that says so
    is_delivered: bool = False
    awaited_from: str | None = None
    hosts: dict[str, str] = {}  # by fingerprint, where the two differ
    last_host: str = FIRST_HOST  # on SQLite, the only one
    last_read: EventRow | None = None

    @classmethod
    def read(cls, keys: Keys, reader: Reader) -> "MoveHistory":
        """Damage is passed over: it must not keep `melra log verify` from opening the store."""
        history = cls()
        for row in reader.events(STORE_STREAM, 1, _MOST_EVENTS):
            match (records := codec.decode_row(keys, row)) and records[0].event:
                case ev.StoreLeft(destination):
                    history.left_for, history.leaving = destination, row
                case ev.StoreDelivered():
                    history.is_delivered = True
                case ev.StoreAwaited(source):
                    history.awaited_from = source
                case ev.StoreArrived(fingerprint, host):
                    others = {k: v for k, v in history.hosts.items() if v != host}
                    history = cls(hosts=others | {fingerprint: host}, last_host=host)
        history.last_read = reader.last_event(STORE_STREAM)
        return history

    def refuse_unless_current(self, store: object) -> None:
        if self.left_for:
            raise has_moved(store, self.left_for)
        if self.awaited_from:
            raise StoreError(
                "copy_unfinished",
                f"{self.awaited_from} has not been wholly copied into {store} yet. If `melra log "
                "copy` has ended, run it again from there",
            )

    def host_of(self, fingerprint: str) -> str:
        """No two homes get one name, even if one has inherited the other's."""
        name = self.hosts.get(fingerprint, fingerprint)
        while fingerprint not in self.hosts and name in self.hosts.values():
            name += "+"
        return name


def record(keys: Keys, writer: Writer, event: ev.Event) -> EventRow:
    """Appends to the store's own stream, which has no state to load."""
    last, now = writer.last_event(STORE_STREAM), clock.now()
    made = ev.Record(last.sequence + 1 if last else 1, now, event)
    writer.append([row := codec.encode_row(keys, STORE_STREAM, made, last.hash if last else b"")])
    head = StreamRow(STORE_STREAM, StreamKind.STORE, "", made.sequence, now)
    writer.project(Projection(head, (), ()))
    return row
