"""One stream in memory: reading its events into a state, and appending new ones."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from shlex import quote

from msgspec import Raw, Struct

from melra.core import events as ev
from melra.core.commands import Command, Log
from melra.core.compounds import in_parts
from melra.core.evolve import evolve
from melra.core.machines.run import RunStatus
from melra.core.state import Run, State
from melra.core.task import Task, Unloaded
from melra.core.values import Cause, Fault, Mode, Origin, derive_id
from melra.errors import IllegalMove, LogDamaged
from melra.log import codec, tails
from melra.log.projections import (
    limit_label,
    project,
    standing_of,
    subscription_of,
    updates_of,
    with_ended,
)
from melra.log.sealing import Keys
from melra.log.store import PAGE_BYTES, EventRow, Reader, Writer

_PAGE_ROWS = 500
# A snapshot costs as much as the whole state. Taking one only after the stream has grown by a
# share of its length keeps their total cost linear.
_SNAPSHOT_GROWTH = 1.25
# Beyond this much of a stream, a large result is left in the log, and no snapshot is taken.
BYTES_LOADED_WHOLE, _LARGE_BYTES = 48 << 20, 4096
# A run that has begun anew is loaded from its snapshot, once this much lies beyond the last.
_UNSNAPSHOTTED_BYTES = 16 << 10
_WORTH_HOLDING_EVENTS, _HELD_COMMITS = 100, 64
_LOADED_FROM_THE_END = (updates_of(""), subscription_of(""))
Reading = Callable[[], AbstractContextManager[Reader]]


class KeptOutcome(Struct):
    """One that the log may lack, since its commit failed or has not been synced."""

    command: Command
    tried: list[ev.Record]  # if any of these is in the log, so is the outcome
    state: State | None  # the last that was known to have it


class Unsent(list[Command]):
    """What a run's code has left for the stream's next commit to take along."""

    is_flushing = False  # a job is seeing to that
    has_shed_lines = False  # since a commit that had them found no room
    epoch = 0  # of this process's last claim, since the state may show another's
    updates: "Stream | None" = None  # where its updates have gone
    transcripts: "Stream | None" = None  # and its lines. To hold them here spares loading them

    def shed_lines(self, among_first: int) -> None:
        """They must not keep an outcome, which is far smaller, out of a disk that is filling."""
        rest = [each for each in self[:among_first] if not isinstance(each, Log)]
        self[:among_first], self.has_shed_lines = rest, len(rest) < among_first


class Stream:
    def __init__(self, keys: Keys, stream_id: str, reading: Reading | None = None) -> None:
        """Without `reading`, a result that was left in the log lasts only for its transaction."""
        self.id = stream_id
        self.kept: list[KeptOutcome] = []
        self.unsent = Unsent()
        self.contention = 0  # for so many commits it is held first, as others append to it
        self.keys, self._reading = keys, reading
        self.forget()

    def forget(self) -> None:
        """Drops the state, which may be ahead of the log. The next `catch_up` reloads it."""
        self.state = State(self.id)
        self.damage: LogDamaged | None = None  # set when it was abandoned because of damage
        self.synced_sequence = 0  # as far as this process has seen it synced
        self.size_bytes = 0  # of the events behind its state
        self.head_hash = b""
        self.session: object = None  # of the database, in which it was loaded
        self.is_new = False  # its id has just been made up, so there is nothing to load
        self.is_behind = False  # its last append has left the derived rows for later
        self._unprojected: dict[str, None] = {}  # the tasks whose rows may be out of date
        self._holders: dict[str, None] = {}  # likewise, but never beyond a commit
        self.has_moved_permits = False  # until whoever is to act on that has been told
        self._standing: object = None  # as in its row, if this stream was the last to write that
        self._snapshot_sequence = 0
        self._snapshot_owed = False
        self._snapshot_bytes = self._ended_bytes = 0  # of the last, and of histories ended since

    def reload(self, reader: Reader) -> None:
        """As `forget` and `catch_up`, but another thread never sees a half-loaded state."""
        fresh = Stream(self.keys, self.id, self._reading)
        with suppress(LogDamaged):
            fresh.catch_up(reader)
        for name in ("kept", "unsent", "contention"):
            del vars(fresh)[name]
        vars(self).update(vars(fresh))

    def note_contention(self) -> None:
        """To be overtaken costs a stream its whole state, so a long one is held for a while."""
        self.contention = _HELD_COMMITS if self.state.sequence > _WORTH_HOLDING_EVENTS else 0

    def catch_up(self, reader: Reader) -> None:
        if self.damage:
            return
        try:
            if self.state.sequence:
                try:
                    self._replay(reader, self.state.sequence)
                except LogDamaged:
                    # It may be this state that is wrong, if a failover has lost what it had read.
                    self.forget()
            if self.state.sequence == 0:
                self.load(reader, use_snapshot=True)
        except LogDamaged as damage:
            if not self.salvage(reader, damage):
                self.forget()
                raise

    def load(self, reader: Reader, *, use_snapshot: bool) -> None:
        """On damage it raises, and leaves the state at the last sound event."""
        self.session, head = (
            reader.session(),
            reader.stored_stream(self.id),
        )  # first, as others may be appending
        projected = head.sequence if head else 0
        is_sound = isinstance(projected, int)
        if use_snapshot and head and self.id.startswith(_LOADED_FROM_THE_END):
            self._skip_to_last_row(reader)
        elif use_snapshot and head:
            self._restore_snapshot(reader)
        self._replay(reader, projected if is_sound else 0)
        if not is_sound or projected > self.state.sequence:
            raise self._damaged(self.state.sequence + 1, "is missing")

    def load_from(self, reader: Reader, rows: list[EventRow]) -> None:
        """For one that has no task yet, and so no derived row that could show a loss."""
        self.session = reader.session()
        try:
            self._replay(reader, 0, rows)
        except LogDamaged:
            self.forget()
            raise

    def records(self, reader: Reader, after: int = 0) -> Iterator[ev.Record]:
        """Refused if the stream has been pruned, even since it was loaded."""
        first = reader.row_at(self.id, after + 1) if after else None
        before = first and reader.row_at(self.id, first.sequence - 1)
        for row in self._chain(reader, *((before.sequence, before.hash) if before else (0, b""))):
            for record in in_parts(self._decode(row)):
                if isinstance(record.event, ev.StreamPruned):
                    State(self.id, tombstone=record.event).refuse_if_pruned()
                if record.sequence > after:
                    yield record

    def append(
        self, writer: Writer, records: Sequence[ev.Record], encoded: list[Raw] | None = None
    ) -> None:
        """Stores records that `state` has already been evolved by."""
        encoded, state = encoded or codec.encode_events(records), self.state
        writer.append(
            rows := codec.encode_rows(self.keys, self.id, records, encoded, self.head_hash)
        )
        for row in rows:
            self.head_hash, self.size_bytes = row.hash, self.size_bytes + len(row.payload)
        for record in records:
            if isinstance(event := record.event, ev.TaskEvent):
                self._unprojected[event.task_id] = None
            elif isinstance(event, ev.PermitEvent):
                self._holders[event.holder], self.has_moved_permits = None, True
            elif type(event) is ev.LimitDeclared:
                writer.hold_limits()
                writer.call_turns(limit_label(self.keys, event.terms.name))
                self.has_moved_permits = True
            elif type(event) is ev.CheckpointSaved:
                self._snapshot_owed = self.size_bytes < BYTES_LOADED_WHOLE
        standing, self.is_new = standing_of(state), False
        if state.ended_history:
            self._end_history(writer, state.ended_history)
            return
        self.is_behind = (
            bool(standing) and standing == self._standing and tails.can_wait(state, records)
        )
        self._standing = standing
        if self._snapshot_owed and self._has_outgrown_snapshot():
            self.save_snapshot(writer)
        elif not self.is_behind:
            self.project(writer)
        else:
            return
        self.note_projected()  # If the commit fails, the whole stream is forgotten.

    def project(self, writer: Writer) -> None:
        """Writes the derived rows. Once they are committed, call `note_projected`."""
        tasks = map(self.state.tasks.__getitem__, self._unprojected)
        writer.project(project(self.keys, self.state, tasks, self._holders))

    def note_projected(self) -> None:
        self._unprojected, self._holders, self.is_behind = {}, {}, False

    def wants_snapshot(self) -> bool:
        """Whether a checkpoint has been passed that has not had its snapshot yet."""
        return self._snapshot_owed

    def save_snapshot(self, writer: Writer) -> None:
        """With the derived rows, so that no tail begins behind a snapshot."""
        self.project(writer)
        if self.size_bytes < BYTES_LOADED_WHOLE:
            writer.save_snapshot(codec.encode_snapshot(self.keys, self.state, self.head_hash))
        self._snapshot_sequence, self._snapshot_owed = self.state.sequence, False

    def salvage(self, reader: Reader, damage: LogDamaged) -> bool:
        """If the damaged run was abandoned, shows what can be read of it, as cancelled."""
        last = reader.last_event(self.id)
        record = (records := last and codec.decode_row(self.keys, last)) and records[-1]
        if not record or not isinstance(record.event, ev.RunAbandoned):
            return False
        self.forget()
        with suppress(LogDamaged):
            self._replay(reader, 0)
        state = self.state
        if state.run is None:
            state.origin = Origin(derive_id(self.id, "trace"), "", Mode.DEVELOPER, "")
            state.run = Run(ev.RunCreated(state.origin, "(unreadable)", "", 0))
            state.created_at = record.at
        state.run.status = state.run.ending = RunStatus.CANCELLED
        state.run.abandoned, state.run.halt = True, None
        state.tickets, state.permits, state.in_line = {}, {}, {}
        state.run.error = Fault("workflow_abandoned", record.event.reason, Cause.CANCELLED)
        state.sequence, state.updated_at = record.sequence, record.at
        self.damage = damage
        return True

    def _end_history(self, writer: Writer, ended: State) -> None:
        """No later state has its tasks, so their rows cannot wait."""
        state, moved = self.state, self._unprojected
        holders = {**self._holders, **ended.permits}
        current = project(self.keys, state, state.tasks.values(), holders)
        tasks = (ended.tasks[each] for each in moved if each in ended.tasks)
        writer.project(with_ended(self.keys, current, [(ended, tasks)]))
        self._leave_history()
        self.note_projected()
        # A snapshot holds the inbox, so taking one less often than that keeps their cost linear.
        if self._ended_bytes >= max(_UNSNAPSHOTTED_BYTES, self._snapshot_bytes):
            writer.save_snapshot(
                snapshot := codec.encode_snapshot(self.keys, state, self.head_hash)
            )
            self._snapshot_bytes, self._ended_bytes = len(snapshot.payload), 0

    def _leave_history(self) -> None:
        self._ended_bytes, self.size_bytes = self._ended_bytes + self.size_bytes, 0
        self.state.ended_history, self._unprojected, self._standing = None, {}, None

    def _skip_to_last_row(self, reader: Reader) -> None:
        """For a stream whose state is its last event."""
        if (last := reader.last_event(self.id)) and (
            before := reader.row_at(self.id, last.sequence - 1)
        ):
            self.state.sequence, self.head_hash = last.sequence - 1, before.hash

    def _has_outgrown_snapshot(self) -> bool:
        return self.state.sequence >= self._snapshot_sequence * _SNAPSHOT_GROWTH

    def _restore_snapshot(self, reader: Reader) -> None:
        if (snapshot := reader.snapshot(self.id)) is None:
            return
        last = reader.row_at(self.id, snapshot.sequence)
        if not (last and (state := codec.decode_snapshot(self.keys, snapshot, last.hash))):
            return
        if state.run and state.run.history:  # Nothing rests on the histories that have ended.
            self.state, self.head_hash, self._snapshot_bytes = (
                state,
                last.hash,
                len(snapshot.payload),
            )
            return
        # The rows behind any other snapshot are still checked, or it would hide their damage.
        head_hash, size_bytes = b"", 0
        with suppress(LogDamaged):  # The replay will say where.
            for row in self._chain(reader, 0, b""):
                if row.sequence > snapshot.sequence:
                    break
                head_hash, size_bytes = row.hash, size_bytes + len(row.payload)
        if head_hash == last.hash:
            self.state, self.head_hash, self.size_bytes = state, head_hash, size_bytes
            self._snapshot_sequence = state.sequence

    def _replay(self, reader: Reader, projected: int, rows: list[EventRow] | None = None) -> None:
        """The derived rows are known to show the events up to `projected`."""
        for row in self._chain(reader, self.state.sequence, self.head_hash, rows):
            if row.type == ev.StreamPruned.type:
                self.state, self._unprojected = State(self.id, sequence=row.sequence - 1), {}
            state, is_heavy = self.state, self.size_bytes >= BYTES_LOADED_WHOLE
            if row.sequence != state.sequence + 1:
                raise self._damaged(state.sequence + 1, "is missing")
            for record in self._decode(row):
                try:
                    evolve(state, event := record.event, record.at)
                except IllegalMove as error:
                    how = f"is out of place ({error.message})"
                    raise self._damaged(record.sequence, how) from None
                if (is_heavy or record.sequence > projected) and isinstance(event, ev.TaskEvent):
                    self._note_task(reader, record, event, projected)
                elif state.ended_history:
                    self._leave_history()
            self.head_hash, self._standing = row.hash, None
            self.size_bytes += len(row.payload)

    def _note_task(
        self, reader: Reader, record: ev.Record, event: ev.TaskEvent, projected: int
    ) -> None:
        task, result = self.state.tasks[event.task_id], getattr(event, "result", None)
        if record.sequence > projected:
            self._unprojected[task.id] = None
        is_large = self.size_bytes >= BYTES_LOADED_WHOLE and len(result or b"") >= _LARGE_BYTES
        if is_large and type(task) is Task and task.stored_result is result:
            sequence = record.sequence - event.size + 1
            reading = self._reading or (lambda: nullcontext(reader))
            load = partial(_result_at, self.keys, reading, self.id, sequence)
            task.stored_result = Unloaded(sequence, load)

    def _chain(
        self, reader: Reader, after: int, previous_hash: bytes, rows: list[EventRow] | None = None
    ) -> Iterator[EventRow]:
        """`rows` are its first page, if that has been read."""
        while True:
            page, size_bytes, rows = rows or reader.events(self.id, after, _PAGE_ROWS), 0, None
            for row in page:
                if row.type == ev.StreamPruned.type:
                    previous_hash = b""  # It stands for all that was before it.
                if not codec.follows(self.keys, row, previous_hash):
                    raise self._broken(reader, row, after)
                previous_hash, after = row.hash, row.sequence
                size_bytes += len(row.payload)
                yield row
            if len(page) < _PAGE_ROWS and size_bytes < PAGE_BYTES:
                return

    def _broken(self, reader: Reader, row: EventRow, after: int) -> LogDamaged:
        """For a row that does not follow from the one at `after`."""
        before = reader.row_at(self.id, after)
        records = codec.decode_row(self.keys, before) if before else None
        wanted = records[-1].sequence + 1 if records else after + 1
        return self._damaged(
            wanted, "is not what was written" if row.sequence == wanted else "is missing"
        )

    def _decode(self, row: EventRow) -> list[ev.Record]:
        if records := codec.decode_stored(self.keys, row):
            return records
        raise self._damaged(row.sequence, "is not what was written")

    def _damaged(self, sequence: int, how: str) -> LogDamaged:
        return LogDamaged(
            f"event {sequence} of {self.id or 'the store itself'} {how}, so nothing in it will "
            "run. Restore the store from a backup, or if it is a run, end it with: "
            f"melra workflow abandon {quote(self.id)} --reason TEXT"
        )


def _result_at(keys: Keys, reading: Reading, stream_id: str, sequence: int) -> bytes:
    with reading() as reader:
        record = codec.record_at(keys, reader, stream_id, sequence)
    if record and isinstance(result := getattr(record.event, "result", None), bytes):
        return result
    raise LogDamaged(
        f"event {sequence} of {stream_id} has been pruned or damaged since it was read"
    )
