"""What a database must do to hold the log. It sees only sealed bytes, ids and statuses."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec import Struct

from melra.core.events import Record
from melra.core.machines.run import ENDED, RunStatus
from melra.errors import StoreError
from melra.log.lines import PermitRow, Queued, QueueRow, TurnRow
from melra.policy.breaker import TaskEnding

# The code of an error that passes by itself, once the server is back.
UNREACHABLE = "database_unreachable"


class StreamKind(StrEnum):
    STORE = "store"
    RUN = "run"
    TASK = "task"
    PRUNED = "pruned"


IS_PINNED = f"""kind = 'run' AND host IS NOT NULL
    AND status IN {tuple(each.value for each in RunStatus if each not in ENDED)}"""
# The types of a frame. The second has a claim or a release among its events.
FRAME, OWNER_FRAME = FRAMES = ("", "owner")
# Rows stand this far apart, so that each event in one has a position of its own.
ROW_SPAN = 1024
TAG_CHARS = 4
# A page of rows ends with the one that takes it past this.
PAGE_BYTES = 8 << 20


class EventRow(NamedTuple):
    """A *frame*: what one commit has appended to a stream. In format 1 a row has one event."""

    stream: str
    sequence: int  # of its first event
    type: str  # in format 1, the event's
    task: str | None  # the start of the id of each task in it; in format 1, the whole of one
    at: int
    payload: bytes
    hash: bytes


class TenantFilter(NamedTuple):
    """Whose work, as keyed digests. With no client, it is all the work of a workspace."""

    workspace: int
    client: int | None = None

    def holds(self, row: "StreamRow | TaskRow") -> bool:
        return row.workspace == self.workspace and self.client in (None, row.client)


EVERY_ROW = 2**62  # as a limit


class Window(NamedTuple):
    """Part of a list, newest first."""

    limit: int
    status: str | None = None
    tenant_filter: TenantFilter | None = None
    before: str | None = None  # the id that ended the last page
    # For runs. These two are keyed digests; one of format 1 passes for having any name.
    name: int | None = None
    labels: Sequence[int] = ()
    since: int | None = None  # when it was created, at the earliest


class StreamRow(NamedTuple):
    id: str
    kind: str
    status: str
    sequence: int
    updated_at: int
    due_at: int | None = None  # when a worker should drive it
    pruned_through: int | None = None  # the position of the last event that was removed
    workspace: int | None = None  # as in a `TenantFilter`
    client: int | None = None
    host: int | None = None  # keyed digest of the only host that may drive it
    recalled_by: int | None = None  # and of one that should drive it now, even if it is not due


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
    spend: bytes | None = None  # masked
    spent_at: int | None = None
    workspace: int | None = None  # as in a `TenantFilter`
    client: int | None = None


class PrunedUseRow(NamedTuple):
    """A pruned task's use of a grant."""

    stream: str
    task: str
    grant_used: bytes
    spend: bytes | None
    spent_at: int | None


class TouchRow(NamedTuple):
    resource: bytes  # keyed digest
    task: str


class Projection(NamedTuple):
    """The derived rows of one stream, or those of them that an append has changed."""

    stream: StreamRow
    tasks: Sequence[TaskRow]
    touches: Sequence[TouchRow]
    pruned_uses: Sequence[PrunedUseRow] = ()
    name: int | None = None  # as in a `Window`
    owner: str | None = None  # format 1 has none, so only its events can say that there is none
    labels: Sequence[int] = ()
    queue: Sequence[QueueRow] | None = None  # its row there, or none; None if it never has one
    holders: Sequence[str] = ()  # whose rows are replaced with `permits`
    permits: Sequence[PermitRow] = ()


class SnapshotRow(NamedTuple):
    stream: str
    sequence: int
    payload: bytes


class Overtaken(StoreError):
    """Streams had moved on from where they were presumed to be.

    If they are named, all that was for other streams has been committed. Otherwise nothing has.
    """

    def __init__(self, streams: Collection[str] | None = None, moved: Collection[str] = ()) -> None:
        super().__init__("store_busy", "another process appended first; try again")
        self.streams, self.moved = streams, streams or moved  # those that are known to have


class Change(Struct, frozen=True):
    """Where a row is."""

    position: int
    stream: str
    sequence: int


Decoder = Callable[[EventRow], list[Record] | None]


class Reader(Protocol):
    """One consistent view of the store. Derived rows are given as of their streams' last events."""

    def events(self, stream: str, after: int, limit: int) -> list[EventRow]:
        """A page of the rows that begin after that sequence."""

    def events_of(self, streams: Collection[str]) -> list[EventRow]:
        """All rows of each, in order. It is for streams that are known to be short."""

    def row_at(self, stream: str, sequence: int) -> EventRow | None:
        """The last that begins at that sequence or before."""

    def last_event(self, stream: str) -> EventRow | None: ...

    def last_rows(self, streams: Collection[str]) -> dict[str, int]:
        """The sequence at which the last row of each begins, or 0."""

    def last_event_of(self, stream: str, types: Sequence[str], after: int) -> EventRow | None:
        """The last row that has one of these types, and begins after that sequence."""

    def task_events(self, task: TaskRow) -> list[EventRow]:
        """The rows that may hold its events."""

    def stream(self, stream: str) -> StreamRow | None: ...

    def stored_stream(self, stream: str) -> StreamRow | None:
        """As it was last written, which may be before the stream's last events."""

    def task(self, task_id: str) -> TaskRow | None: ...

    def runs(self, window: Window) -> list[StreamRow]: ...

    def tasks(self, window: Window) -> list[TaskRow]: ...

    def plannings(self, tasks: Sequence[TaskRow]) -> list[EventRow]:
        """The rows that hold their first events."""

    def ids_starting(self, kind: StreamKind, prefix: str, limit: int) -> list[str]:
        """Of runs, or of tasks whether or not they belong to a run."""

    def count_by_status(
        self, kind: StreamKind, tenant_filter: TenantFilter | None
    ) -> dict[str, int]: ...

    def count_events(self) -> int:
        """Those that were pruned included."""

    def count_rows(self) -> int: ...

    def position(self, rows_back: int = 0) -> int:
        """Where the newest row stands among those of all streams, or 0 if there is none."""

    def changes(self, spans: Sequence[tuple[int, int]], limit: int) -> list[Change]:
        """The rows strictly between each pair of positions, in order."""

    def open_transactions(self) -> range:
        """Numbers that cover every writer who may yet add a row before the newest."""

    def open_writers(self) -> range:
        """The same, but from the first that may be MELRA's. It is slower."""

    def session(self) -> object:
        """It is another once a server has been reached anew, which may have lost its last rows."""

    def events_after(self, position: int, limit: int) -> list[tuple[int, EventRow]]:
        """A page of the rows of all streams, in the order of their positions."""

    def streams_due(self, now: int, host: int, unless_of: Sequence[str] = ()) -> list[StreamRow]:
        """For that host, longest due first, but for those of these owners."""

    def owners_of_due(self, now: int) -> list[str]: ...

    def next_due(self, now: int) -> int | None:
        """The earliest time after `now` at which a stream becomes due."""

    def streams_unchanged_since(self, at: int) -> list[StreamRow]:
        """Runs and tasks only."""

    def pinned_runs(self) -> list[StreamRow]:
        """Those that are unfinished, and that only one host's workers may drive."""

    def last_position(self, stream: str) -> int: ...

    def grant_uses(self, grant: bytes) -> int: ...

    def grant_spends(self, grant: bytes, since: int) -> list[tuple[str, bytes]]:
        """Each task that has spent under it, with its masked amount."""

    def endings(self, target: bytes, limit: int) -> list[TaskEnding]:
        """Newest first."""

    def rival(self, task_id: str, resources: Sequence[bytes], after: int) -> str | None:
        """A task or pruned stream that may have changed one of `resources` since `after`."""

    def count_pruned(self, after: int) -> int:
        """The runs and tasks that had a row beyond that position when they were pruned."""

    def snapshot(self, stream: str) -> SnapshotRow | None: ...

    def stored_projection(self, stream: str) -> Projection | None: ...

    def projection(self, stream: str) -> Projection | None: ...

    def all_streams(self) -> list[str]:
        """Every stream that any table mentions."""

    def misplaced_streams(self) -> list[str]:
        """Those with a derived row that does not point at its events."""

    def physical_faults(self) -> list[str]: ...

    def own_streams(self, prefix: str) -> list[str]:
        """Those of the store's own whose ids start so, in order."""

    # `melra.log.lines` has the rest.

    def has_label(self, stream: str, label: int) -> bool: ...

    def queue_heads(self, now: int) -> dict[int, str | None]: ...

    def next_queued(self, route: int, now: int, most: int) -> list[Queued]: ...

    def count_queued(self) -> int: ...

    def queued_since(self) -> int | None: ...

    def permits_taken(self, allowance: int, now: int) -> tuple[int, int | None]: ...

    def waiters(self, allowance: int, most: int) -> list[PermitRow]: ...

    def holders(self, allowance: int, now: int, most: int) -> list[PermitRow]: ...

    def waits_of(self, stream: str, most: int) -> list[PermitRow]: ...

    def waiters_ahead(
        self, allowance: int, rank: int, ticket: tuple[str, str] | None, most: int
    ) -> int: ...

    def next_turns(self, most: int) -> list[TurnRow]: ...

    def awaited_limit(self, stream: str) -> int | None: ...

    def latest_turns(self, after: int, now: int, most: int) -> list[TurnRow]: ...

    def permits_in_use(self) -> list[PermitRow]: ...

    def count_permits(self, now: int) -> dict[tuple[int, bool], tuple[int, int]]: ...

    def permits_of(self, limit_id: int, now: int, most: int) -> list[PermitRow]: ...


class Writer(Reader, Protocol):
    def presumes(self, stream: str, last_hash: bytes) -> bool:
        """Offers to spare a read: if that is not its last event, `Overtaken` is raised later."""

    def hold(self, streams: Collection[str]) -> None:
        """Keeps other writers from these, so that this one cannot be overtaken again."""

    def keep_whole(self) -> None:
        """If one of its streams is overtaken, nothing is committed for any."""

    def announce(self) -> None:
        """Makes the commit news to other processes at once."""

    def append(self, rows: Iterable[EventRow]) -> None: ...

    def place(self, rows: Iterable[tuple[int, EventRow]]) -> None:
        """Appends each at the position given."""

    def project(self, projection: Projection) -> None: ...

    def save_snapshot(self, snapshot: SnapshotRow) -> None: ...

    def erase(self, stream: str, through: int) -> None:
        """Removes its events up to that sequence, and every row derived from them."""

    def erase_all_events(self) -> None: ...

    def reset_derived_tables(self) -> None: ...

    def set_retired(self, is_retired: bool) -> None:
        """A retired store takes events only in its own stream, from whatever process."""

    def take_time(self) -> None:
        """Says that a long silence in this transaction is not a frozen process."""

    def tentatively(self) -> AbstractContextManager[None]:
        """For reads whose failure must not cost the transaction."""

    def hold_limits(self) -> None: ...

    def reserve_queued(self, route: int, now: int, most: int) -> list[Queued]: ...

    def put_off_turn(self, allowance: int, until: int | None) -> None: ...

    def call_turns(self, limit_id: int) -> None: ...


class Lock(Protocol):
    @property
    def is_held(self) -> bool:
        """False once it is known to have been lost. Only the epoch is a guarantee."""

    def remove(self) -> None: ...


class Store(Protocol):
    """Not safe across threads; the journal serialises its use."""

    decode: Decoder  # for the events that derived rows do not show yet

    def begin_reading(self) -> Reader: ...

    def begin_writing(self, *, synced: bool, alone: bool = True) -> Writer:
        """A synced commit makes all earlier ones survive power loss too.

        Unless it is `alone`, others may be appending to the store meanwhile.
        """

    def commit(self) -> None: ...

    def roll_back(self) -> None:
        """Does nothing outside a transaction."""

    def is_synced(self) -> bool: ...

    def now(self) -> int:
        """By the clock that all of its users share. Safe across threads, as are the next two."""

    def lock(self, name: str) -> Lock:
        """Takes a lock of a name that nobody has had, until it is removed or its holder dies."""

    def lock_again(self, name: str) -> None:
        """Shows other hosts that a lock's holder lives, if its connection has been lost."""

    def is_locked(self, name: str, *, only_here: bool) -> bool:
        """On this host only a death frees a lock. From another, so does a lost connection."""

    def news(self) -> int:
        """It changes soon after another process has appended, and each second in any case."""

    def copy_to(self, path: Path, begun: Callable[[], object]) -> None:
        """Writes one view of the store to an empty file, as SQLite. It is fixed before `begun`."""

    def compact(self) -> None:
        """Gives the space of what was erased back to the system."""

    def size_bytes(self) -> int: ...

    def close(self) -> None: ...


def too_new(store: object, found: int, known: int) -> StoreError:
    message = f"{store} has format {found}, and this MELRA reads up to format {known}"
    return StoreError("store_too_new", f"{message}. Upgrade MELRA")


def has_moved(store: object, destination: str = "another place") -> StoreError:
    return StoreError(
        "store_moved",
        f"{store} has been copied to {destination}, and its runs go on there. Set or unset "
        "MELRA_DATABASE_URL to match, or if `melra log copy` was cut short, run it again",
    )


def forked() -> StoreError:
    return StoreError(
        "store_forked",
        "this store was opened before a fork, and using it could corrupt the log. Open it anew in "
        "the child process",
    )
