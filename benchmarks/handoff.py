"""What runs in each process of `benchmarks.queues`. The peers' environment imports this too."""

import sys
import time
from importlib import import_module

from benchmarks.work import WARM_UP_SIZE, check_result

# Longer than any poll, and no multiple of one, so that each run meets a worker that is idle.
IDLE_SECONDS = 0.107


def work(contender, way):
    """Until its input ends."""
    with _load(contender).worker(way):
        print("ready", flush=True)
        sys.stdin.read()


def drain(contender, way, size):
    """From the first enqueue to the end of the last run, with the workers running throughout."""
    with _load(contender).client(way) as client:
        check_result("runs", WARM_UP_SIZE, client.results(client.enqueue(WARM_UP_SIZE)))
        began = time.perf_counter()
        handles = client.enqueue(size)
        client.await_all()
        seconds = time.perf_counter() - began
        check_result("runs", size, client.results(handles))
    return {"seconds": seconds}


def first_steps(contender, way, size):
    """How long each run takes from before its enqueue into its step. Processes share this clock."""
    with _load(contender).client(way) as client:
        seconds = []
        for _ in range(size + 1):
            time.sleep(IDLE_SECONDS)
            began = time.monotonic()
            seconds.append(client.time_of_a_step() - began)
    return {"seconds": seconds[1:]}


def fill(**arguments):
    _load("ours").fill(**arguments)
    return {}


def take(**arguments):
    return _load("ours").take(**arguments)


def _load(contender):
    return import_module(f"benchmarks.contenders.{contender}_queue")
