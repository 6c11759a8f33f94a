"""A Python run costs the same for each step however long it is, and so does resuming it.

Each measurement is a process of its own, with a new home and every promise on. Exits 1 if a limit
is broken.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time

import melra

SIZES = {"chain": 100_000, "fan_out": 50_000}
MAX_MEGABYTES = 500
MAX_SLOWDOWN = 1.25  # of one step of the long run, against one of a run a tenth as long


@melra.mutation
def step(number: int) -> int:
    return number


@melra.workflow
def chain(length: int) -> int:
    total = sum(step(number) for number in range(length))
    melra.ask("Go on?")
    return total


@melra.workflow
def fan_out(length: int) -> int:
    total = sum(step.map(range(length), concurrency=64))
    melra.ask("Go on?")
    return total


def measure(shape, length, home, phase):
    """Runs up to the question, or answers it and resumes, which replays every step."""
    with melra.Engine(home) as engine:
        if phase == "resume":
            engine.answer("run", "ask", "yes")
        began = time.perf_counter()
        run = engine.run(globals()[shape], length, run_id="run")
        seconds = time.perf_counter() - began
    if phase == "resume" and run.result != sum(range(length)):
        sys.exit(f"wrong result: {run.result}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return 1e6 * seconds / length, peak / (1e6 if sys.platform == "darwin" else 1e3)


def in_new_processes(shape, length):
    with tempfile.TemporaryDirectory() as home:
        argv = [sys.executable, __file__, shape, str(length), home]
        return [json.loads(subprocess.check_output([*argv, phase])) for phase in ("run", "resume")]


def main():
    print(f"{'':<18}{'steps':>8}{'µs/step':>9}{'steps':>9}{'µs/step':>9}{'ratio':>7}{'peak MB':>9}")
    within_limits = True
    for shape, length in SIZES.items():
        results = zip(
            in_new_processes(shape, length // 10), in_new_processes(shape, length), strict=True
        )
        for phase, ((short, _), (long, megabytes)) in zip(("run", "resume"), results, strict=True):
            sizes = f"{length // 10:8,}{short:9.0f}{length:9,}{long:9.0f}"
            print(
                f"{shape + ', ' + phase:<18}{sizes}{long / short:7.2f}{megabytes:9.0f}", flush=True
            )
            within_limits &= long / short <= MAX_SLOWDOWN and megabytes < MAX_MEGABYTES
    if not within_limits:
        sys.exit(f"over a limit: a ratio of {MAX_SLOWDOWN}, or {MAX_MEGABYTES} MB")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        shape, length, home, phase = sys.argv[1:]
        print(json.dumps(measure(shape, int(length), home, phase)))
    else:
        main()
