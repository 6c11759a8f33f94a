"""What runs in each process of `benchmarks.talking`. The peers' environment imports this too."""

import asyncio
import os
import random
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path
from statistics import median

from benchmarks.work import WARM_UP_SIZE, check_result

TURN_BYTES, PATIENCE_SECONDS = 400, 300
# Lets the follower begin to wait, so that its start is no token's delay.
LEAD_SECONDS = 0.1


def ways(contender, row):
    return _load(contender).ways(row)


def prepare(contender, way):
    with _load(contender).session(way) as session:
        session.run("agent", 1)
    return {}


def partner(contender, way, workflow, arguments):
    """Drives one run, whose id is its workflow's name, until its own input ends."""
    with _load(contender).session(way) as session:
        session.start(workflow, *arguments)
        print("ready", flush=True)
        sys.stdin.read()


def children(contender, way, size):
    with _load(contender).session(way) as session:
        check_result("fan_out", WARM_UP_SIZE, session.run("parent", WARM_UP_SIZE))
        began = time.perf_counter()
        results = session.run("parent", size)
        seconds = time.perf_counter() - began
    check_result("fan_out", size, results)
    return {"children/s": size / seconds}


def trips(contender, way, size, has_partner):
    """`ping` sends a number to `pong`, which sends back the next."""
    with _load(contender).session(way) as session:
        if not has_partner:
            session.start("pong", size)
        session.start("ping", size)
        number, seconds = session.result("ping")
    check_result("chain", WARM_UP_SIZE + size, number)
    return {"ms a trip": 1000 * seconds / size}


def tokens(contender, way, size):
    """Follows the partner's `speak`. Processes share the clock."""
    with _load(contender).session(way) as session:
        session.send("speak", "go", 1)
        seen = [(*token, time.monotonic()) for token in session.follow("speak")]
    check_result("fan_out", size, [number for number, _, _ in seen])
    delays = [1000 * (seen_at - emitted_at) for _, emitted_at, seen_at in seen]
    rate = size / (seen[-1][2] - seen[0][1])
    return {"tokens/s": rate, "median ms": median(delays), "worst ms": max(delays)}


def loop(contender, way, size, per_history):
    """Sends at most one history's messages ahead of the run, so that its inbox stays small."""
    tenth, marks = max(1, size // 10), {}
    with (module := _load(contender)).session(way) as session:
        session.start("listen", per_history, 0)
        for sent in range(size + 1):
            is_mark = sent in (0, tenth, size - tenth, size)
            module.await_handled(sent if is_mark else sent - per_history)
            if is_mark:
                marks[sent] = time.perf_counter(), resident_megabytes(os.getpid())
            if sent < size:
                session.send("listen", "number", sent)
    return {
        "ms each, first tenth": 1000 * (marks[tenth][0] - marks[0][0]) / tenth,
        "ms each, last": 1000 * (marks[size][0] - marks[size - tenth][0]) / tenth,
        "MB, first tenth": marks[tenth][1],
        "MB, last": marks[size][1],
    }


def load(contender, way, size):
    """Loads the run that `loop` has left waiting, and then ends it."""
    with _load(contender).session(way) as session:
        began = time.perf_counter()
        session.engine.get("listen")
        seconds = time.perf_counter() - began
        session.send("listen", "stop", None)
        check_result("chain", size, session.engine.resume("listen").result)
    return {"ms to load": 1000 * seconds}


def history(contender, way, size):
    with _load(contender).session(way) as session:
        began = time.perf_counter()
        length = session.run("agent", size)
        seconds = time.perf_counter() - began
    check_result("chain", size * TURN_BYTES, length)
    return {"ms a turn": 1000 * seconds / size}


def reply_to(messages):
    """It differs at each turn, so that no store gains by compressing repeats."""
    return random.Random(len(messages)).randbytes(TURN_BYTES // 2).hex()


def spoken(size, per_second):
    """Each token is its number and the time. With no rate, they come as fast as they are taken."""
    for number, seconds in _pauses(size, per_second):
        if seconds > 0:
            time.sleep(seconds)
        yield [number, time.monotonic()]


async def spoken_async(size, per_second):
    for number, seconds in _pauses(size, per_second):
        if seconds > 0:
            await asyncio.sleep(seconds)
        yield [number, time.monotonic()]


def resident_megabytes(pid):
    if sys.platform != "linux":
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)])) * 1024 / 1e6
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def _pauses(size, per_second):
    first = time.monotonic() + LEAD_SECONDS
    for index in range(size):
        yield index + 1, first + (index / per_second if per_second else 0) - time.monotonic()


def _load(contender):
    return import_module(f"benchmarks.contenders.{contender}_talk")
