"""A log in memory that knows what has been synced. The production committer writes to it."""

from contextlib import contextmanager, nullcontext
from typing import NamedTuple

from melra import clock
from melra.core.events import TaskEvent
from melra.core.evolve import evolve
from melra.core.state import State
from melra.log import codec, projections
from melra.log.sealing import KEY_BYTES, Keys

RUN_ID = "run"
KEYS = Keys(bytes(KEY_BYTES))


class Append(NamedTuple):
    author: "Stream"
    records: list
    projection: object


class Log:
    lock = nullcontext()

    def __init__(self, note):
        self.note = note
        self.records = []
        self.appends = []
        self.synced = 0  # how many records a power cut must spare
        self._unsynced_commits = []  # where each one ends

    @contextmanager
    def write(self, *, synced):
        yield self
        self._unsynced_commits.append(len(self.records))
        if synced:
            self.sync()

    def now(self):
        return clock.now()

    def announce(self, stream_id):
        """Its processes look when the seed says so."""

    def sync(self):
        self.synced = len(self.records)
        self._unsynced_commits.clear()

    def lose_tail(self, choices):
        kept = choices.pick([self.synced, *self._unsynced_commits])
        del self.records[kept:]
        self.appends = [each for each in self.appends if each.records[-1].sequence <= kept]
        self.sync()


class Stream:
    """One reader's view of the run, which is as stale as its last `catch_up`."""

    id = RUN_ID
    damage = None

    def __init__(self, name):
        self.name = name
        self.epoch = None  # the one that it last claimed
        self.forget()

    def forget(self):
        self.state = State(self.id)

    def restore(self, state):
        """Through a production snapshot, which is also far quicker than a replay."""
        self.state = codec.decode_snapshot(KEYS, codec.encode_snapshot(KEYS, state, b""), b"")

    def is_presumed_by(self, log):
        return False

    def catch_up(self, log):
        state = self.state
        for record in log.records[state.sequence :]:
            evolve(state, record.event, record.at)
        return state

    def encode(self, records, after):
        """Its rows are the records themselves."""
        return records

    def store(self, log, records):
        events = (record.event for record in records)
        touched = dict.fromkeys(each.task_id for each in events if isinstance(each, TaskEvent))
        rows = projections.project(KEYS, self.state, map(self.state.task, touched))
        log.records += records
        log.appends.append(Append(self, records, rows))
        log.note(self.name, records)
