"""What a database must do to hold the log. It sees only sealed bytes, ids and statuses."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from enum import StrEnum
from typing import NamedTuple, Protocol

from melra.policy.breaker import Trial


class StreamKind(StrEnum):
    STORE = "store"
    RUN = "run"
    TASK = "task"


class EventRow(NamedTuple):
    stream: str
    sequence: int
    type: str
    task: str | None
    at: int
    payload: bytes
    hash: bytes


class StreamRow(NamedTuple):
    id: str
    kind: str
    status: str
    sequence: int
    updated_at: int


class TaskRow(NamedTuple):
    id: str
    stream: str
    status: str
    node_sequence: int | None  # of the event that holds its request, if it belongs to a node
    first_sequence: int
    last_sequence: int
    updated_at: int
    target: bytes | None  # keyed digest; set once it counts towards the circuit breaker
    failed: bool
    grant_used: bytes | None  # keyed digest; set unless it is known not to have taken effect


class TouchRow(NamedTuple):
    resource: bytes  # keyed digest
    task: str


class Projection(NamedTuple):
    """The derived rows of one stream, or those of them that an append has changed."""

    stream: StreamRow
    tasks: Sequence[TaskRow]
    touches: Sequence[TouchRow]


class SnapshotRow(NamedTuple):
    stream: str
    sequence: int
    payload: bytes


class Reader(Protocol):
    """One consistent view of the store."""

    def events(self, stream: str, after: int, limit: int) -> list[EventRow]: ...

    def last_event(self, stream: str) -> EventRow | None: ...

    def task_events(self, task: TaskRow) -> list[EventRow]: ...

    def stream(self, stream: str) -> StreamRow | None: ...

    def task(self, task_id: str) -> TaskRow | None: ...

    def runs(self, status: str | None, limit: int) -> list[StreamRow]:
        """Newest first."""

    def tasks(self, status: str | None, limit: int) -> list[TaskRow]:
        """Newest first."""

    def ids_starting(self, kind: StreamKind, prefix: str, limit: int) -> list[str]:
        """Of runs, or of tasks whether or not they belong to a run."""

    def count_by_status(self, kind: StreamKind) -> dict[str, int]: ...

    def position(self) -> int:
        """Where the newest event stands among the events of all streams."""

    def streams_changed(self, after: int) -> list[str]:
        """Those with an event beyond position `after`."""

    def grant_uses(self, grant: bytes) -> int: ...

    def trials(self, target: bytes, limit: int) -> list[Trial]:
        """Newest first."""

    def rival(self, task_id: str, resources: Sequence[bytes], after: int) -> str | None:
        """Another task that may have changed one of `resources` since position `after`."""

    def snapshot(self, stream: str) -> SnapshotRow | None: ...

    def projection(self, stream: str) -> Projection | None: ...

    def all_streams(self) -> list[str]:
        """Every stream that any table mentions."""

    def misplaced_streams(self) -> list[str]:
        """Those with a derived row that does not point at its events."""

    def physical_faults(self) -> list[str]: ...


class Writer(Reader, Protocol):
    def append(self, rows: Iterable[EventRow]) -> None: ...

    def project(self, projection: Projection) -> None: ...

    def save_snapshot(self, snapshot: SnapshotRow) -> None: ...

    def reset_derived_tables(self) -> None: ...


class Ownership(Protocol):
    def remove(self) -> None: ...


class Store(Protocol):
    """Not safe across threads; the journal serialises its use."""

    def read(self) -> AbstractContextManager[Reader]: ...

    def write(self, *, synced: bool) -> AbstractContextManager[Writer]:
        """One transaction, alone among writers. An unsynced one survives only a kill."""

    def sync(self) -> None:
        """Makes every earlier commit survive power loss."""

    def own(self, name: str) -> Ownership | None:
        """Takes a lock that lasts until it is removed or this process dies."""

    def close(self) -> None: ...
