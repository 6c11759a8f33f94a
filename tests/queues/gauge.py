"""What a provider would see of the calls made to it."""

import asyncio
import threading
from collections import Counter
from contextlib import contextmanager

from melra.log import upkeep
from tests.support.machine import until

DONE = "verified_complete"


class Gauge:
    def __init__(self):
        self.order, self.inside, self.peaks = [], Counter(), Counter()
        self._lock = threading.Lock()

    @contextmanager
    def call(self, name, key=None):
        with self._lock:
            self.order.append(name)
            for each in {None, key}:
                self.inside[each] += 1
                self.peaks[each] = max(self.peaks[each], self.inside[each])
        try:
            yield
        finally:
            with self._lock:
                self.inside.subtract({None, key})

    def fill(self, name, count):
        """Stays inside until that many have been at once."""
        with self.call(name):
            until(lambda: self.peaks[None] >= count)

    async def fill_async(self, name, count):
        with self.call(name):
            while self.peaks[None] < count:
                await asyncio.sleep(0.002)


def waiters(machine):
    return machine.sql("SELECT count(*) FROM permits WHERE until IS NULL")[0][0]


def events_of(engine, run_id):
    return [event["type"] for event in engine.events(run_id)]


def assert_nothing_is_left(machine, engine):
    until(lambda: not machine.sql("SELECT * FROM permits WHERE is_rate = 0 OR until IS NULL"))
    assert machine.sql("SELECT * FROM queue") == []
    assert upkeep.verify(engine._embedding.runtime.journal).flaws == []
