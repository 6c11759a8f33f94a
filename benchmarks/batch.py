"""A CSV file is posted row by row, by `melra workflow run` and by a bare loop over httpx.

The limits: a third of the loop's rate at the same concurrency, and 300 MB. Each side is timed as a
whole process. With a check, the loop too asks for each row before it posts it.
"""

import asyncio
import csv
import json
import re
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import product

import httpx

from benchmarks.bench import Bench, above_zero, melra, parser_for, run, start
from benchmarks.report import at_least, at_most, median_of, print_limits, print_table

ROWS, CONCURRENCIES = 100_000, (1, 8)
MIN_RATIO, MAX_MEGABYTES = 1 / 3, 300
DEFINITION = """\
name: import
inputs: {api: {}}
steps:
  - for: {csv: users.csv, key: id}
    concurrency: CONCURRENCY
    post: ${{ inputs.api }}/users
    json: ${{ item }}
"""
CHECK = '    check: {get: "${{ inputs.api }}/users/${{ item.id }}"}\n'
LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


class Api(asyncio.Protocol):
    """It does as little as it can, so as to slow neither side."""

    def __init__(self, users, counts):
        self.users, self.counts, self.unread = users, counts, b""

    def connection_made(self, transport):
        self.transport = transport
        self.counts["connections"] += 1

    def data_received(self, data):
        self.unread += data
        head, is_whole, body = self.unread.partition(b"\r\n\r\n")
        if is_whole and len(body) >= (int(found[1]) if (found := LENGTH.search(head)) else 0):
            self.unread = b""
            status, text = self.answer(*head.decode().split(" ", 2)[:2], body)
            fields = f"Content-Type: application/json\r\nContent-Length: {len(text)}"
            self.transport.write(f"HTTP/1.1 {status}\r\n{fields}\r\n\r\n{text}".encode())

    def answer(self, method, path, body):
        if path == "/counts":
            self.counts["connections"] -= 1
            return "200 OK", json.dumps({**self.counts, "users": len(self.users)})
        self.counts[method] += 1
        if method == "POST":
            self.users.add(json.loads(body)["id"])
            return "201 Created", "{}"
        return "200 OK" if path.removeprefix("/users/") in self.users else "404 Not Found", "{}"


def serve():
    async def forever():
        users, counts, loop = set(), Counter(GET=0, POST=0), asyncio.get_running_loop()
        server = await loop.create_server(lambda: Api(users, counts), "127.0.0.1", 0)
        print(server.sockets[0].getsockname()[1], flush=True)
        await server.serve_forever()

    asyncio.run(forever())


def bare_loop(api, concurrency, is_checked):
    with open("users.csv", newline="") as file, httpx.Client() as client:
        rows, lock = csv.DictReader(file), threading.Lock()

        def next_row():
            with lock:
                return next(rows, None)

        def work(_):
            for row in iter(next_row, None):
                if not (is_checked and client.get(f"{api}/users/{row['id']}").is_success):
                    client.post(f"{api}/users", json=row).raise_for_status()

        with ThreadPoolExecutor(concurrency) as threads:
            list(threads.map(work, range(concurrency)))


def calling(function, *arguments):
    name = function.__name__
    return [sys.executable, "-c", f"from benchmarks.batch import {name}; {name}(*{arguments!r})"]


@contextmanager
def served(folder):
    with start(calling(serve), folder, stdout=subprocess.PIPE) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.kill()


def measure(bench, size, side, concurrency, is_checked):
    with bench.folder() as folder, served(folder) as api:
        with open(folder / "users.csv", "w") as file:
            file.write("id,name,email,city\n")
            file.writelines(f"{n},User {n},user{n}@example.com,Lisbon\n" for n in range(size))
        definition = DEFINITION.replace("CONCURRENCY", str(concurrency)) + CHECK * is_checked
        (folder / "import.yaml").write_text(definition)
        ours = melra("workflow", "run", "import.yaml", "--set", f"api={api}", "--yes")
        theirs = calling(bare_loop, api, concurrency, is_checked)
        finished = run(ours if side == "melra" else theirs, folder)
        counts = httpx.get(f"{api}/counts", trust_env=False).json()
    if not counts["POST"] == counts["users"] == size:
        sys.exit(f"{side} made {counts['POST']} posts for {counts['users']} of {size} rows")
    requests = counts["GET"] + counts["POST"]
    return counts | {"rate": size / finished.seconds, "MB": finished.megabytes, "sent": requests}


def main():
    parser = parser_for(__doc__, rounds=1)
    parser.add_argument("--rows", type=above_zero(int), default=ROWS, help="default: %(default)s")
    options = parser.parse_args()
    (bench := Bench.of(options)).compile_bytecode()
    size, rows, limits = bench.scaled(options.rows), [], []
    cases = list(product(CONCURRENCIES, (False, True)))
    samples = bench.interleaved(
        [(side, *case) for case in cases for side in ("melra", "httpx")],
        lambda case: measure(bench, size, *case),
    )
    for case in cases:
        ours, theirs = samples["melra", *case], samples["httpx", *case]
        name = f"Concurrency {case[0]}, {'with a' if case[1] else 'no'} check"
        rates = median_of(ours, "rate"), median_of(theirs, "rate")
        ratio, peak = rates[0] / rates[1], max(sample["MB"] for sample in ours)
        counts = ours[0]["sent"], ours[0]["connections"], theirs[0]["connections"]
        rows.append([name, *rates, ratio, peak, *counts])
        limits += [
            at_least(f"{name}, share of the loop's rate", ratio, MIN_RATIO),
            at_most(f"{name}, peak MB", peak, MAX_MEGABYTES),
        ]
    header = ["Case", "Rows/s", "The loop's", "Ratio", "Peak MB", "Requests", "Connections"]
    print_table(f"Posting {size:,} rows", [*header, "The loop's"], rows)
    sys.exit(0 if print_limits(limits) else 1)


if __name__ == "__main__":
    main()
