"""DBOS's queue. A way is its kind of workflow, how many a worker has, and how often that polls."""

import os
import time
from contextlib import contextmanager

from dbos import DBOS, DBOSClient

from benchmarks.contenders import dbos
from benchmarks.work import CONCURRENCY, DATABASE_URL, STEPS_IN_A_RUN

POLL_SECONDS = 0.05
QUEUE = "bench"
WAYS = {
    f"{kind}, {f'{most} at a time' if most else 'no bound'}": (workflow, most)
    for kind, workflow in (("plain", "chain"), ("async", "async_chain"))
    for most in (8, CONCURRENCY, None)
}


@DBOS.step()
def tell_the_time():
    return time.monotonic()


@DBOS.workflow()
def timed():
    return tell_the_time()


@contextmanager
def worker(way):
    # Its default poll of a second would be most of what is measured.
    with dbos.launched(executor_id=str(os.getpid())):
        DBOS.register_queue(QUEUE, worker_concurrency=WAYS[way][1], polling_interval_sec=0.025)
        yield


class Client:
    def __init__(self, inner, way):
        self._inner, self._options = inner, {"queue_name": QUEUE, "workflow_name": WAYS[way][0]}

    def enqueue(self, count):
        return [self._inner.enqueue(self._options, STEPS_IN_A_RUN, n) for n in range(count)]

    def await_all(self):
        bare = {"load_input": False, "load_output": False}
        while self._inner.list_workflows(status=["ENQUEUED", "PENDING"], limit=1, **bare):
            time.sleep(POLL_SECONDS)

    def results(self, handles):
        return [handle.get_result(polling_interval_sec=dbos.POLL_SECONDS) for handle in handles]

    def time_of_a_step(self):
        return self.results([self._inner.enqueue(self._options | {"workflow_name": "timed"})])[0]


@contextmanager
def client(way):
    inner = DBOSClient(system_database_url=os.environ.get(DATABASE_URL, f"sqlite:///{dbos.FILE}"))
    try:
        yield Client(inner, way)
    finally:
        inner.destroy()
