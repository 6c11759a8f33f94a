"""What runs in a measured process: `python -m benchmarks.child MEASUREMENT ARGUMENTS_AS_JSON`.

The current directory is the measurement's own. This imports little, since start-up is timed too.
"""

import json
import os
import resource
import sys
import time
from importlib import import_module

from benchmarks.work import DATABASE_URL, WARM_UP_SIZE, check_result

MARK = "benchmark-mark"
HANG_SECONDS, GATE_SECONDS = 300, 60


def timed(contender, shape, way, size, sync_delay_seconds=0, database_url=None):
    """Warms up on the same shape and store, and then times the work alone."""
    if database_url:
        _use_postgres(database_url)
    if sync_delay_seconds:
        from benchmarks.slow_disk import SlowDisk

        disk = SlowDisk(sync_delay_seconds)
    with _load(contender).WAYS[shape][way]() as work:
        check_result(shape, WARM_UP_SIZE, work(WARM_UP_SIZE))
        warm_megabytes = _peak_megabytes()
        result, seconds = _between_marks(work, size)
    check_result(shape, size, result)
    if sync_delay_seconds and not disk.syncs:
        sys.exit("no sync went through the slow disk: the store must open with the default VFS")
    return {"seconds": seconds, "megabytes": _peak_megabytes(), "warm_megabytes": warm_megabytes}


def one_writer(size, database_url, gate, writers):
    """A chain that begins once all the writers have warmed up, and left a file in `gate`."""
    _use_postgres(database_url)
    with _load("ours").WAYS["chain"]["mutations"]() as work:
        check_result("chain", WARM_UP_SIZE, work(WARM_UP_SIZE))
        os.mkdir(f"{gate}/{os.getpid()}")
        deadline = time.monotonic() + GATE_SECONDS
        while len(os.listdir(gate)) < writers:
            if time.monotonic() > deadline:
                sys.exit("the other writers did not start")
            time.sleep(0.001)
        began = time.monotonic()
        check_result("chain", size, work(size))
        return {"span": [began, time.monotonic()]}


def count_nodes(run_id):
    with _load("ours").open_engine() as engine:
        return {"nodes": len(engine.get(run_id).nodes)}


def staged(contender, shape, size):
    from benchmarks.stopwatch import seconds_by_stage

    with _load(contender).WAYS[shape]["mutations"]() as work:
        work(WARM_UP_SIZE)
        with seconds_by_stage() as stages:
            began = time.process_time()
            result, seconds = _between_marks(work, size)
            busy = time.process_time() - began
    check_result(shape, size, result)
    return {"seconds": seconds, "busy": busy, "stages": stages}


def first_step(contender, way):
    with _load(contender).WAYS["chain"][way]() as work:
        check_result("chain", 1, work(1))
        return {"finished_at": time.monotonic()}


def pipeline(contender, length, recovering, **options):
    """Starts the pipeline that is to be killed, or recovers it. A parked one has no result."""
    with _load(contender).pipeline(length, recovering, **options) as result:
        if result is not None:
            check_result("chain", length, result)
        return {"parked": result is None, "finished_at": time.monotonic()}


def long_run(shape, size, resuming):
    with _load("ours").long_run(shape, resuming) as work:
        result, seconds = _between_marks(work, size)
    if resuming:
        check_result(shape, size, result)
    return {"seconds": seconds, "megabytes": _peak_megabytes()}


def crowd(name, **arguments):
    """One of crowd/measurements.py. If it hangs, it shows where and exits."""
    import asyncio
    import faulthandler

    from benchmarks.crowd import measurements

    faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
    found = getattr(measurements, name)(**arguments)
    if asyncio.iscoroutine(found):
        found = asyncio.run(found)
    return {**found, "megabytes": _peak_megabytes()}


def handoff(name, database_url=None, **arguments):
    """One of handoff.py."""
    from benchmarks import handoff

    if database_url:
        _use_postgres(database_url)
    return getattr(handoff, name)(**arguments)


def talk(name, database_url=None, **arguments):
    """One of talk.py."""
    from benchmarks import talk

    if database_url:
        _use_postgres(database_url)
    return getattr(talk, name)(**arguments)


def queue_ways(contender):
    return list(_load(f"{contender}_queue").WAYS)


def ways(contender, on_postgres=False):
    module = _load(contender)
    unfit = module.SQLITE_ONLY if on_postgres else ()
    return {shape: [w for w in named if w not in unfit] for shape, named in module.WAYS.items()}


def versions(packages):
    from importlib.metadata import version

    return {"python": sys.version.split()[0], **{name: version(name) for name in packages}}


def sqlite_settings(contender):
    return _load(contender).sqlite_settings()


def megabytes_of(usage):
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def _peak_megabytes():
    return megabytes_of(resource.getrusage(resource.RUSAGE_SELF))


def _use_postgres(url):
    os.environ |= {DATABASE_URL: url, "MELRA_PAYLOAD_KEY": "A" * 43}


def _load(contender):
    return import_module(f"benchmarks.contenders.{contender}")


def _between_marks(work, size):
    """The marks are system calls, which tell a reader of a trace where the work lies."""
    os.access(MARK, os.F_OK)
    began = time.perf_counter()
    result = work(size)
    seconds = time.perf_counter() - began
    os.access(MARK, os.F_OK)
    return result, seconds


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](**json.loads(sys.argv[2]))))
