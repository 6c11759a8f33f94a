"""A store in memory that knows what has been synced. Its tables and queries are SQLite's own."""

from collections import defaultdict
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import apsw

from crash_tests.simulation.threads import Killed
from melra.core import events as ev
from melra.core.compounds import in_parts
from melra.core.limits import THE_RUN
from melra.core.machines.run import ENDED
from melra.errors import StoreError
from melra.log import codec
from melra.log.lines import FOREVER
from melra.log.sealing import KEY_BYTES, Keys
from melra.log.sqlite import schema
from melra.log.sqlite.writes import Queries
from melra.log.store import EVERY_ROW, UNREACHABLE

RUN_ID = "run"
KEYS = Keys(bytes(KEY_BYTES))
# A step's place always comes free, but a run's may be held by one that waits for a person.
_WORK = """
    SELECT EXISTS (SELECT 1 FROM streams WHERE due_at IS NOT NULL) OR EXISTS (SELECT 1 FROM queue)
        OR EXISTS (SELECT 1 FROM permits WHERE host IS NOT NULL OR until IS NULL AND (
            holder != ?1 OR NOT EXISTS (SELECT 1 FROM permits WHERE holder = ?1 AND until = ?2)))
"""
_PLACES_LEFT = "SELECT stream, holder FROM permits WHERE until IS NULL OR until = ?"


class Append(NamedTuple):
    author: object  # a process
    records: list
    stored: list  # the same, with compounds in place of their parts
    is_confirmed: bool  # its author was told that it had landed


class Failure(NamedTuple):
    """Of a commit."""

    code: str
    lands: bool


@cache
def _database():
    """Histories share it, since making the tables takes as long as a history."""
    connection = apsw.Connection(":memory:")
    connection.config(apsw.SQLITE_DBCONFIG_ENABLE_QPSG, 1)
    connection.execute(schema.EVENTS + schema.DERIVED).fetchall()
    return connection


class Log:
    """A history is one transaction. Each unsynced commit in it stays a savepoint, to go back to."""

    def __init__(self, note, clock):
        self.streams = defaultdict(list)  # each one's records
        self.appends = defaultdict(list)  # the same, as they were committed
        self.synced = {}  # how many of each one's records a power cut must spare
        self.transactions = []  # each has an append for every stream that it reached
        self.commits = 0  # even those that were lost
        self.intended_at = {}  # by process and run: its last intent, on the clock's `fastest_ms`
        self.locks = {}  # by name
        self.queries = Queries(_database(), Path(":memory:"))
        self.queries.decode = partial(codec.decode_row, KEYS)
        self._note, self._clock = note, clock
        self._unsynced = 0  # of the transactions
        self._has_work = None
        self.queries.run("BEGIN")

    @property
    def is_synced(self):
        return not self._unsynced

    @property
    def has_work(self):
        """For a worker, now or in time."""
        if self._has_work is None:
            self._has_work = bool(self.queries.run(_WORK, THE_RUN, FOREVER)[0][0])
        return self._has_work

    def has_begun(self, run_id):
        return any(type(each.event) is ev.OwnerChanged for each in self.streams[run_id])

    def has_ended(self, run_id):
        return self.queries.stored_stream(run_id).status in ENDED

    def places_left(self):
        """Rows that time alone will not free."""
        return self.queries.run(_PLACES_LEFT, FOREVER)

    def begin(self):
        # As if another process had always written last.
        self.queries.appended, self.queries.heads = 0, {}
        self.queries.run("SAVEPOINT writing")

    def commit(self, author, *, synced, is_confirmed):
        self._has_work = None
        if heads := self.queries.heads:
            self.commits += 1
            self._unsynced += 1
            self.transactions.append({e: self._read(e, author, is_confirmed) for e in heads})
        else:
            self.queries.run("RELEASE writing")  # into the commit before, with any derived rows
        if synced:
            self._sync()

    def roll_back(self):
        self.queries.run("ROLLBACK TO writing; RELEASE writing")
        self.queries.all_tails = self._has_work = None

    def lose_tail(self, choices):
        for _ in range(choices.pick(range(self._unsynced, -1, -1))):
            self.roll_back()
            self._unsynced -= 1
            for stream_id, append in self.transactions.pop().items():
                del self.streams[stream_id][-len(append.records) :]
                self.appends[stream_id].pop()
        self._sync()

    def close(self):
        self.queries.run("ROLLBACK")

    def _read(self, stream_id, author, is_confirmed):
        rows = self.queries.events(stream_id, len(self.streams[stream_id]), EVERY_ROW)
        stored = [record for row in rows for record in codec.decode_stored(KEYS, row)]
        records = list(in_parts(stored))
        self.streams[stream_id] += records
        self.appends[stream_id].append(append := Append(author, records, stored, is_confirmed))
        if any(type(each.event) is ev.TaskStarted for each in records):
            self.intended_at[author, stream_id] = self._clock.fastest_ms
        self._note(author.name, records, None if stream_id == RUN_ID else stream_id)
        return append

    def _sync(self):
        for _ in range(self._unsynced):
            self.queries.run("RELEASE writing")
        self.synced = {stream_id: len(records) for stream_id, records in self.streams.items()}
        self._unsynced = 0


class Lock:
    def __init__(self, process):
        self.process = process
        self.is_held = True  # as far as its holder knows
        self.is_lost = False  # as with its connection, while its holder lives on
        self.is_removed = False

    @property
    def has_a_live_holder(self):
        return not (self.is_removed or self.process.is_dead)

    def remove(self):
        self.is_removed = True


class Store:
    """One process's connection."""

    def __init__(self, process):
        self.next_failure = None
        self.now = process.host.clock.now
        self._process, self._log = process, process.host.log
        self._is_writing = self._is_syncing = False

    def begin_reading(self):
        if self._process.is_dead:
            raise Killed
        if self._process.lacks("database"):
            raise StoreError(UNREACHABLE, "the database is away")
        return self._log.queries

    def begin_writing(self, *, synced, alone=True):
        writer = self.begin_reading()
        self._log.begin()
        self._is_writing, self._is_syncing = True, synced
        return writer

    def commit(self):
        if not self._is_writing:
            return
        process, failure, self.next_failure = self._process, self.next_failure, None
        if failure is None or failure.lands:
            self._is_writing = False
            synced = self._is_syncing and failure is None
            self._log.commit(process, synced=synced, is_confirmed=failure is None)
        if failure:
            process.suffer(f"is told that its commit failed ({failure.code})")
            raise StoreError(failure.code, "the commit failed")

    def roll_back(self):
        if self._is_writing:
            self._is_writing = False
            self._log.roll_back()

    def is_synced(self):
        return self._log.is_synced

    def news(self):
        self.begin_reading()
        return self._log.commits + int(self._process.host.clock.monotonic())

    def lock(self, name):
        self._process.need_descriptor_in_home()
        lock = self._log.locks[name] = Lock(self._process)
        return lock

    def lock_again(self, name):
        self.begin_reading()
        self._log.locks[name].is_lost = False
        if name == self._process.presence:
            self._process.come_back()

    def is_locked(self, name, *, only_here):
        self._process.need_descriptor_in_home()
        lock = self._log.locks[name]
        if lock.process.site != self._process.site:
            return lock.has_a_live_holder and not (only_here or lock.is_lost)
        is_seen = only_here or name == lock.process.presence or not lock.is_lost
        return lock.has_a_live_holder and is_seen
