"""MELRA's queue, through the public API. A way is how runs are enqueued, and taken."""

import threading
import time
from contextlib import contextmanager

import melra
from benchmarks.contenders.ours import change, open_engine
from benchmarks.work import CONCURRENCY, STEPS_IN_A_RUN

POLL_SECONDS = 0.05
_AT_ONCE = 10_000
WAYS = {
    "plain, 8 at a time": (False, 8, False),
    f"plain, {CONCURRENCY} at a time": (False, CONCURRENCY, False),
    f"async, {CONCURRENCY} at a time": (False, CONCURRENCY, True),
    f"plain, {CONCURRENCY} at a time, enqueue_many": (True, CONCURRENCY, False),
}
_served, _has_served = [], threading.Condition()


@melra.workflow
def queued(number: int) -> int:
    for _ in range(STEPS_IN_A_RUN):
        number = change(number)
    return number


@melra.mutation
async def change_async(number: int) -> int:
    return number + 1


@melra.workflow
async def queued_async(number: int) -> int:
    for _ in range(STEPS_IN_A_RUN):
        number = await change_async(number)
    return number


@melra.mutation
def tell_the_time() -> float:
    return time.monotonic()


@melra.workflow
def timed() -> float:
    return tell_the_time()


@melra.mutation
def serve(key: int) -> None:
    with _has_served:
        _served.append((time.perf_counter(), key))
        _has_served.notify()


@melra.workflow
def served(key: int) -> None:
    serve(key)


@melra.workflow(limit=melra.Limit("key", concurrency=1, key=lambda key: key))
def served_by_key(key: int) -> None:
    serve(key)


@contextmanager
def worker(way):
    with open_engine() as engine:
        engine.work(concurrency=WAYS[way][1])
        yield


class Client:
    def __init__(self, engine, way):
        self._engine, (self._in_bulk, _, is_async) = engine, WAYS[way]
        self._workflow = queued_async if is_async else queued

    def enqueue(self, count):
        if self._in_bulk:
            return self._engine.enqueue_many(self._workflow, range(count))
        return [self._engine.enqueue(self._workflow, number) for number in range(count)]

    def await_all(self):
        while any(self._engine.runs(status, limit=1) for status in ("planned", "running")):
            time.sleep(POLL_SECONDS)

    def results(self, handles):
        return [handle.wait().result for handle in handles]

    def time_of_a_step(self):
        return self._engine.enqueue(timed).wait().result


@contextmanager
def client(way):
    with open_engine() as engine:
        yield Client(engine, way)


def fill(size, keys):
    """With `keys`, there is one run at a time for each of that many."""
    with open_engine() as engine:
        for start in range(0, size, _AT_ONCE):
            numbers = range(start, min(size, start + _AT_ONCE))
            items = [number % (keys or size) for number in numbers]
            engine.enqueue_many(served_by_key if keys else served, items)


def take(sample, has_stranger):
    """Seconds for each of the first runs to be taken, and until one with a key of its own is."""
    with open_engine() as engine:
        engine.work()
        with _has_served:
            _has_served.wait_for(lambda: len(_served) >= sample)
        each = (_served[sample - 1][0] - _served[0][0]) / (sample - 1)
        began, seen = time.perf_counter(), len(_served)
        if has_stranger:
            engine.enqueue(served_by_key, -1).wait()
    stranger = next((at - began for at, key in _served[seen:] if key == -1), None)
    return {"each": each, "stranger": stranger}
