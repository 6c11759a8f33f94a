"""The open log: a store and its keys, safe to share between threads."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property, partial
from itertools import product
from typing import Generic, TypeVar
from uuid import uuid4

from melra.core import events as ev
from melra.core.evolve.tasks import evolve_task
from melra.core.machines.run import ENDED
from melra.core.task import Task
from melra.errors import IllegalMove, LogDamaged, StoreError
from melra.log import codec
from melra.log.move_history import MoveHistory
from melra.log.owners import Leases
from melra.log.paging import is_long, load_in_pages
from melra.log.projections import STORE_STREAM
from melra.log.sealing import Keys
from melra.log.sharing import SharedStreams
from melra.log.store import OWNER_FRAME, EventRow, Reader, Store, StreamRow, TaskRow, Writer
from melra.log.stream import Stream

T = TypeVar("T")


class _Transaction(Generic[T]):
    # A class, since a generator's context manager costs as much as a short transaction.
    __slots__ = ("_begin", "_lock", "_store", "open")

    def __init__(self, lock: "threading.RLock", store: Store, begin: Callable[[], T]) -> None:
        self._lock, self._store, self._begin = lock, store, begin
        self.open: T | None = None

    def __enter__(self) -> T:
        self._lock.acquire()
        try:
            self.open = begun = self._begin()
            return begun
        except BaseException:
            self._abort()
            raise

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.open = None
        if kind is not None:
            self._abort()
            return
        try:
            self._store.commit()
        except BaseException:
            self._abort()
            raise
        self._lock.release()

    def _abort(self) -> None:
        self.open = None
        try:
            self._store.roll_back()
        finally:
            self._lock.release()


class Journal:
    def __init__(
        self,
        store: Store,
        keys: Keys,
        *,
        is_stored: bool = True,
        fingerprint: Callable[[], str] | None = None,
    ) -> None:
        """`fingerprint` is of this home, and is given if other hosts may share the store."""
        self.keys = keys
        self.is_shared = fingerprint is not None
        self.is_stored = is_stored
        # Guards the store, and the state of every stream that came from this journal.
        self.lock = threading.RLock()
        self.now = store.now
        self.leases = Leases(store)
        self.shared = SharedStreams(self.unloaded)
        self._store = store
        self._fingerprint = fingerprint
        self._move_history = MoveHistory()
        store.decode = partial(codec.decode_row, keys)
        self._read = _Transaction(self.lock, store, store.begin_reading)
        self._writes = {
            (synced, alone): _Transaction(
                self.lock, store, partial(store.begin_writing, synced=synced, alone=alone)
            )
            for synced, alone in product((False, True), repeat=2)
        }

    @cached_property
    def host(self) -> str:
        """What this home is called among those that share the store. Asking may create the home."""
        past = self._move_history
        return past.host_of(self._fingerprint()) if self._fingerprint else past.last_host

    def read_move_history(self, reader: Reader) -> MoveHistory:
        """A store that is copied into this one may bring another name for this host."""
        if reader.last_event(STORE_STREAM) != self._move_history.last_read:
            self._move_history = MoveHistory.read(self.keys, reader)
            vars(self).pop("host", None)
        return self._move_history

    def read(self) -> "_Transaction[Reader]":
        return self._read

    def write(self, *, synced: bool, alone: bool = True) -> "_Transaction[Writer]":
        """An unsynced commit survives a kill at once, and power loss with the next synced one."""
        return self._writes[synced, alone]

    @contextmanager
    def _reading(self) -> Iterator[Reader]:
        """Within this thread's transaction, if it has one."""
        with self.lock:
            opened = self._read.open or next(
                filter(None, (t.open for t in self._writes.values())), None
            )
            with nullcontext(opened) if opened else self._read as reader:
                yield reader

    def sync(self, stream: Stream | None = None) -> None:
        """Makes the whole log survive power loss, or at least all that `stream` has seen."""
        if stream and 0 < stream.synced_sequence == stream.state.sequence:
            return
        with self.lock:
            if not self._store.is_synced():
                with self.write(synced=True, alone=False):
                    pass

    def tidy_after_interrupt(self) -> None:
        """Ctrl-C can strike between taking the lock and guarding it. Call this holding nothing."""
        if self.lock.acquire(blocking=False):
            self._store.roll_back()
            self._read.open = None
            for transaction in self._writes.values():
                transaction.open = None
            with suppress(RuntimeError):
                while True:
                    self.lock.release()

    def unloaded(self, stream_id: str) -> Stream:
        return Stream(self.keys, stream_id, self._reading)

    def new_stream(self) -> Stream:
        stream = self.unloaded(str(uuid4()))
        stream.is_new = True
        return stream

    def stream(self, stream_id: str) -> Stream:
        """Loads a stream. One that does not exist has a state with no events.

        A long one holds the lock only while a page of it is fetched.
        """
        with self.read() as reader:
            if not is_long(head := reader.stored_stream(stream_id)):
                (stream := self.unloaded(stream_id)).catch_up(reader)
                if stream.state.sequence and not (head or reader.stored_stream(stream_id)):
                    raise StoreError(
                        "projection_missing",
                        f"the derived tables know nothing of {stream_id}; run `melra log rebuild`",
                    )
                return stream
        return load_in_pages(self.unloaded(stream_id), self.read)

    def catch_up(self, stream: Stream) -> None:
        with self.read() as reader:
            head_hash = stream.head_hash
            stream.catch_up(reader)
            # A server's crash can leave it ahead of the log. An owner finds out as it commits.
            is_unproven = self.is_shared and head_hash and head_hash == stream.head_hash
            if is_unproven and not (stream.damage or self.leases.has(stream.id)):
                last = reader.last_event(stream.id)
                if last is None or last.hash != head_hash:
                    stream.forget()
                    stream.catch_up(reader)

    def news(self) -> int:
        """It changes soon after another process has appended, and each second in any case."""
        with self.lock:
            return self._store.news()

    def owner_of(
        self, reader: Reader, row: StreamRow, known: tuple[int, str | None] = (0, None)
    ) -> str | None:
        """Read without loading the stream. `known` is a sequence, and who owned it then."""
        if row.status in ENDED:
            return None
        types = (OWNER_FRAME, ev.OwnerChanged.type)
        if (last := reader.last_event_of(row.id, types, known[0])) is None:
            return known[1]
        events = [record.event for record in codec.decode_stored(self.keys, last) or ()]
        changes = [each for each in events if isinstance(each, ev.OwnerChanged | ev.OwnerReleased)]
        return changes[-1].owner if changes and isinstance(changes[-1], ev.OwnerChanged) else None

    def is_owned(self, stream_id: str, reader: Reader | None = None) -> bool:
        """Whether a live process drives it. Give `reader` if a transaction is open."""
        if reader is None:
            with self.read() as reader:
                return self.is_owned(stream_id, reader)
        owner = self.owner_of(reader, row) if (row := reader.stored_stream(stream_id)) else None
        return owner is not None and self.leases.is_alive(owner, stream_id)

    @contextmanager
    def whole_store(self) -> Iterator[Store]:
        with self.lock:
            yield self._store

    def close(self) -> None:
        with self.lock:
            self.leases.close()
            self._store.close()

    def run_created(self, reader: Reader, run: StreamRow) -> tuple[ev.RunCreated, int]:
        """A run's first event and its time, read without loading the run."""
        first = self._decode(run.id, reader.events(run.id, 0, 1))[0]
        if not isinstance(first.event, ev.RunCreated):
            raise _unreadable(run.id)
        return first.event, first.at

    def task_records(self, reader: Reader, row: TaskRow) -> list[ev.Record]:
        records = self._decode(row.stream, reader.task_events(row))
        return [each for each in records if getattr(each.event, "task_id", None) == row.id]

    def task_alone(self, reader: Reader, row: TaskRow) -> Task:
        """A task with its request, read without loading the run that it belongs to."""
        task = None
        try:
            for record in self.task_records(reader, row):
                task = evolve_task(task, record)
        except IllegalMove:
            task = None
        if task is None:
            raise _unreadable(row.stream)
        if task.request is None and task.place and row.node_sequence:
            found = codec.record_at(self.keys, reader, row.stream, row.node_sequence)
            if not (found and isinstance(added := found.event, ev.NodeAdded)):
                raise _unreadable(row.stream)
            task.request = added.plan.lane(task.place.lane)[task.place.step]
        return task

    def _decode(self, stream_id: str, rows: list[EventRow]) -> list[ev.Record]:
        decoded = [codec.decode_row(self.keys, row) for row in rows]
        if not (decoded and all(decoded)):
            raise _unreadable(stream_id)
        return [record for records in decoded for record in records or ()]


def _unreadable(stream_id: str) -> LogDamaged:
    return LogDamaged(f"part of {stream_id} cannot be read; `melra log verify` says which")
