"""A store in memory that knows what has been synced. Its tables and queries are SQLite's own."""

from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import apsw

from crash_tests.simulation.threads import Killed
from melra.core.compounds import in_parts
from melra.errors import StoreError
from melra.log import codec
from melra.log.sealing import KEY_BYTES, Keys
from melra.log.sqlite import schema
from melra.log.sqlite.writes import Queries
from melra.log.store import EVERY_ROW, UNREACHABLE

RUN_ID = "run"
KEYS = Keys(bytes(KEY_BYTES))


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

    def __init__(self, note):
        self.records = []
        self.appends = []
        self.synced = 0  # how many records a power cut must spare
        self.locks = {}  # by name
        self.queries = Queries(_database(), Path(":memory:"))
        self.queries.decode = partial(codec.decode_row, KEYS)
        self.due_at = None  # as the run's row has it
        self._note = note
        self._unsynced = 0  # appends
        self.queries.run("BEGIN")

    def begin(self):
        # As if another process had always written last.
        self.queries.appended, self.queries.heads = 0, {}
        self.queries.run("SAVEPOINT writing")

    def commit(self, author, *, synced, is_confirmed):
        rows = self.queries.events(RUN_ID, len(self.records), EVERY_ROW)
        stored = [record for row in rows for record in codec.decode_stored(KEYS, row)]
        if records := list(in_parts(stored)):
            self.records += records
            self.appends.append(Append(author, records, stored, is_confirmed))
            self.due_at = self.queries.stored_stream(RUN_ID).due_at
            self._unsynced += 1
            self._note(author.name, records)
        else:
            self.queries.run("RELEASE writing")  # into the commit before, with any derived rows
        if synced:
            self._sync()

    def roll_back(self):
        self.queries.run("ROLLBACK TO writing; RELEASE writing")
        self.queries.all_tails = None

    def lose_tail(self, choices):
        for _ in range(choices.pick(range(self._unsynced, -1, -1))):
            self.roll_back()
            self._unsynced -= 1
            del self.records[-len(self.appends.pop().records) :]
        self.due_at = (row := self.queries.stored_stream(RUN_ID)) and row.due_at
        self._sync()

    def close(self):
        self.queries.run("ROLLBACK")

    def _sync(self):
        for _ in range(self._unsynced):
            self.queries.run("RELEASE writing")
        self.synced, self._unsynced = len(self.records), 0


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
        return self._log.synced == len(self._log.records)

    def news(self):
        self.begin_reading()
        return len(self._log.records) + int(self._process.host.clock.monotonic())

    def lock(self, name):
        self._process.need_descriptor_in_home()
        lock = self._log.locks[name] = Lock(self._process)
        return lock

    def lock_again(self, name):
        self.begin_reading()
        self._log.locks[name].is_lost = False

    def is_locked(self, name, *, only_here):
        self._process.need_descriptor_in_home()
        lock = self._log.locks[name]
        return lock.has_a_live_holder and (only_here or not lock.is_lost)
