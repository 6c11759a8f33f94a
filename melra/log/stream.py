"""One stream in memory: reading its events into a state, and appending new ones."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from shlex import quote

from melra.core import events as ev
from melra.core.evolve import evolve
from melra.core.machines.run import RunStatus
from melra.core.state import Run, State
from melra.core.values import Cause, Fault, Mode, Origin, derive_id
from melra.errors import IllegalMove, LogDamaged
from melra.log import codec
from melra.log.projections import project
from melra.log.sealing import Keys
from melra.log.store import EventRow, Reader, Writer

_PAGE_EVENTS = 500
# A snapshot costs as much as the whole state. Taking one only after the stream has grown by a
# share of its length keeps their total cost linear.
_SNAPSHOT_GROWTH = 1.25


class Stream:
    def __init__(self, keys: Keys, stream_id: str) -> None:
        self.id = stream_id
        self._keys = keys
        self.forget()

    def forget(self) -> None:
        """Drops the state, which may be ahead of the log. The next `catch_up` reloads it."""
        self.state = State(self.id)
        self.damage: LogDamaged | None = None  # set when it was abandoned because of damage
        self.synced_sequence = 0  # as far as this process has seen it synced
        self.size_bytes = 0  # of the events behind its state
        self._head_hash = b""
        self._snapshot_sequence = 0
        self._snapshot_owed = False

    def reload(self, reader: Reader) -> None:
        """As `forget` and `catch_up`, but another thread never sees a half-loaded state."""
        fresh = Stream(self._keys, self.id)
        with suppress(LogDamaged):
            fresh.catch_up(reader)
        vars(self).update(vars(fresh))

    def is_presumed_by(self, writer: Writer) -> bool:
        return not self.damage and writer.presumes(self.id, self._head_hash)

    def catch_up(self, reader: Reader) -> None:
        if self.damage:
            return
        try:
            if self.state.sequence and reader.has_event_after(self.id, self.state.sequence):
                try:
                    self._replay(reader)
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
        if use_snapshot:
            self._restore_snapshot(reader)
        self._replay(reader)
        head = reader.stream(self.id)
        if head and not (isinstance(head.sequence, int) and head.sequence <= self.state.sequence):
            raise self._damaged(self.state.sequence + 1, "is missing")

    def records(self, reader: Reader, after: int = 0) -> Iterator[ev.Record]:
        """Refused if the stream has been pruned, even since it was loaded."""
        for row in self._chain(reader, 0, b""):
            if row.sequence > after:
                record = self._decode(row)
                if isinstance(record.event, ev.StreamPruned):
                    State(self.id, tombstone=record.event).refuse_if_pruned()
                yield record

    def append(self, writer: Writer, records: Sequence[ev.Record]) -> None:
        """Stores records that `state` has already been evolved by."""
        self.store(writer, self.encode(records))

    def encode(self, records: Sequence[ev.Record], after: EventRow | None = None) -> list[EventRow]:
        """Rows that follow `after`, or else the last one stored. It changes nothing."""
        rows: list[EventRow] = []
        previous_hash = after.hash if after else self._head_hash
        for record in records:
            rows.append(row := codec.encode_event(self._keys, self.id, record, previous_hash))
            previous_hash = row.hash
        return rows

    def store(self, writer: Writer, rows: list[EventRow]) -> None:
        task_ids: dict[str, None] = {}
        for row in rows:
            self._head_hash = row.hash
            self.size_bytes += len(row.payload)
            if row.task:
                task_ids[row.task] = None
            self._snapshot_owed |= row.type == ev.CheckpointSaved.type
        writer.append(rows)
        writer.project(project(self._keys, self.state, map(self.state.task, task_ids)))
        if self._snapshot_owed and self._has_outgrown_snapshot():
            self.save_snapshot(writer)

    def wants_snapshot(self) -> bool:
        """Whether a checkpoint has been passed that has not had its snapshot yet."""
        return self._snapshot_owed

    def save_snapshot(self, writer: Writer) -> None:
        if snapshot := codec.encode_snapshot(self._keys, self.state, self._head_hash):
            writer.save_snapshot(snapshot)
        self._snapshot_sequence, self._snapshot_owed = self.state.sequence, False

    def salvage(self, reader: Reader, damage: LogDamaged) -> bool:
        """If the damaged run was abandoned, shows what can be read of it, as cancelled."""
        last = reader.last_event(self.id)
        record = codec.decode_event(self._keys, last) if last else None
        if record is None or not isinstance(record.event, ev.RunAbandoned):
            return False
        self.forget()
        with suppress(LogDamaged):
            self._replay(reader)
        state = self.state
        if state.run is None:
            state.origin = Origin(derive_id(self.id, "trace"), "", Mode.DEVELOPER, "")
            state.run = Run(ev.RunCreated(state.origin, "(unreadable)", "", 0))
            state.created_at = record.at
        state.run.status = state.run.ending = RunStatus.CANCELLED
        state.run.abandoned, state.run.halt = True, None
        state.run.error = Fault("workflow_abandoned", record.event.reason, Cause.CANCELLED)
        state.sequence, state.updated_at = record.sequence, record.at
        self.damage = damage
        return True

    def _has_outgrown_snapshot(self) -> bool:
        return self.state.sequence >= self._snapshot_sequence * _SNAPSHOT_GROWTH

    def _restore_snapshot(self, reader: Reader) -> None:
        if (snapshot := reader.snapshot(self.id)) is None:
            return
        # The events behind a snapshot are still checked, or it would hide their damage.
        for row in self._chain(reader, 0, b""):
            if row.sequence == snapshot.sequence:
                if state := codec.decode_snapshot(self._keys, snapshot, row.hash):
                    self.state, self._head_hash = state, row.hash
                    self._snapshot_sequence = row.sequence
                return

    def _replay(self, reader: Reader) -> None:
        for row in self._chain(reader, self.state.sequence, self._head_hash):
            record = self._decode(row)
            if isinstance(record.event, ev.StreamPruned):
                self.state = State(self.id, sequence=row.sequence - 1)
            try:
                evolve(self.state, record.event, record.at)
            except IllegalMove as error:
                raise self._damaged(row.sequence, f"is out of place ({error.message})") from None
            self._head_hash = row.hash
            self.size_bytes += len(row.payload)

    def _chain(self, reader: Reader, sequence: int, previous_hash: bytes) -> Iterator[EventRow]:
        while True:
            page = reader.events(self.id, sequence, _PAGE_EVENTS)
            for row in page:
                sequence += 1
                if row.type == ev.StreamPruned.type:
                    # A tombstone stands for all that was before it, and begins a new chain.
                    sequence, previous_hash = row.sequence, b""
                if row.sequence != sequence:
                    raise self._damaged(sequence, "is missing")
                if not codec.follows(self._keys, row, previous_hash):
                    raise self._damaged(sequence, "is not what was written")
                previous_hash = row.hash
                yield row
            if len(page) < _PAGE_EVENTS:
                return

    def _decode(self, row: EventRow) -> ev.Record:
        if record := codec.decode_event(self._keys, row):
            return record
        raise self._damaged(row.sequence, "is not what was written")

    def _damaged(self, sequence: int, how: str) -> LogDamaged:
        return LogDamaged(
            f"event {sequence} of {self.id or 'the store itself'} {how}, so nothing in it will "
            "run. Restore the store from a backup, or if it is a run, end it with: "
            f"melra workflow abandon {quote(self.id)} --reason TEXT"
        )
