"""A run costs time in proportion to its length, and little memory: `make bench`.

Each chain runs through the real command, in a new home, with every promise on. Exits 1 if a
limit is broken.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SHORT, LONG = 500, 5_000
ROUNDS = 3
MAX_MEGABYTES = 200
MAX_SLOWDOWN = 1.25  # of one node of the long chain, against one of the short


def read(number):
    return {"request": {"goal": "look", "operation": {"kind": "system", "action": "info"}}}


def write(number):
    operation = {"kind": "file", "action": "write", "path": "out.txt", "content": str(number)}
    return {"request": {"goal": "write", "operation": operation}}


def read_or_checkpoint(number):
    return {"type": "checkpoint"} if number % 2 else read(number)


SHAPES = {"reads": read, "file writes": write, "reads and checkpoints": read_or_checkpoint}


def measure(make_node, length):
    """Seconds, peak megabytes, and bytes of store, for planning and running one chain."""
    nodes = [
        {"id": f"n{n}", "dependsOn": [f"n{n - 1}"] if n else [], **make_node(n)}
        for n in range(length)
    ]
    with tempfile.TemporaryDirectory() as scratch:
        chain, home = Path(scratch, "chain.json"), Path(scratch, "home")
        chain.write_text(json.dumps({"name": "chain", "nodes": nodes}))
        env = {"PATH": os.environ["PATH"], "MELRA_HOME": str(home)}
        argv = [sys.executable, "-m", "melra", "workflow", "run", str(chain), "--yes"]
        began = time.perf_counter()
        process = subprocess.Popen(argv, cwd=scratch, env=env, stdout=subprocess.PIPE)
        output = process.stdout.read()
        _, _, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if (status := json.loads(output)["status"]) != "verified_complete":
            sys.exit(f"the chain ended as {status}")
        peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return seconds, peak_bytes / 1e6, (home / "melra.sqlite").stat().st_size


def main():
    print(f"{'chain of':<24}{SHORT:>9,}{LONG:>9,}{'ratio':>8}{'peak MB':>9}{'bytes/node':>12}")
    print(f"{'':<24}{'ms/node':>9}{'ms/node':>9}")
    within_limits = True
    for name, make_node in SHAPES.items():
        rounds = [[measure(make_node, n) for n in (1, SHORT, LONG)] for _ in range(ROUNDS)]
        start_up, short, long = (statistics.median(r[i][0] for r in rounds) for i in range(3))
        # Start-up is taken out, or it would flatter the long chain.
        short_ms, long_ms = 1000 * (short - start_up) / SHORT, 1000 * (long - start_up) / LONG
        megabytes, stored = max(r[2][1] for r in rounds), rounds[0][2][2] / LONG
        ratio = long_ms / short_ms
        print(f"{name:<24}{short_ms:9.2f}{long_ms:9.2f}{ratio:8.2f}{megabytes:9.0f}{stored:12,.0f}")
        within_limits &= ratio <= MAX_SLOWDOWN and megabytes < MAX_MEGABYTES
    if not within_limits:
        sys.exit(f"over a limit: a ratio of {MAX_SLOWDOWN}, or {MAX_MEGABYTES} MB")


if __name__ == "__main__":
    main()
