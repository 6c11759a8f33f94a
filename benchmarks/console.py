"""The console stays quick with 100,000 tasks, and with a run of 10,000 nodes.

It times Chromium from asking for a page until its content is there. The limits: a page takes at
most a second, a move in the graph 100 ms, and a search that has to read every task 3 seconds.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import takewhile
from statistics import median

from playwright.sync_api import sync_playwright

from benchmarks.bench import HOME, melra, run_tool, start
from benchmarks.report import at_most, print_limits, print_table, spread
from melra import Engine, read, workflow

TASKS, NODES, STEPS_IN_A_RUN, MOVES = 100_000, 10_000, 100, 50
MAX_PAGE_MS, MAX_MOVE_MS, MAX_SEARCH_MS = 1000, 100, 3000


@read
def step(number: int) -> int:
    return number


@workflow
def steps(count: int) -> None:
    step.map(range(count))


@contextmanager
def serving(folder):
    """Gives the console's link."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with start(melra("serve", "--http", "--port", "0"), folder, **pipes) as server:
        try:
            shown = "".join(takewhile(lambda line: line != "}\n", server.stdout))
            yield json.loads(shown + "}")["console"]
        finally:
            server.terminate()
            server.communicate()


def until_shown_ms(page, link, selector):
    page.goto("about:blank")
    page.goto(link, wait_until="commit")
    return page.evaluate(
        """async (selector) => {
            const frame = () => new Promise(requestAnimationFrame);
            while (!document.querySelector(selector)) await frame();
            await frame();
            return performance.now();
        }""",
        selector,
    )


def move_ms(page):
    page.get_by_role("listbox").focus()
    began = time.perf_counter()
    for _ in range(MOVES):
        page.keyboard.press("ArrowDown")
        page.evaluate("new Promise(requestAnimationFrame)")
    return 1000 * (time.perf_counter() - began) / MOVES


def report(bench):
    if not (chromium := shutil.which(os.environ.get("CHROMIUM", "chromium"))):
        sys.exit("this needs Chromium: install it, or name it in CHROMIUM")
    tasks, nodes = bench.scaled(TASKS), bench.scaled(NODES)
    large_run = f"A run of {nodes:,} nodes"
    pages = {
        "Overview": ("/", ".rows", MAX_PAGE_MS),
        "Tasks": ("/tasks", ".rows", MAX_PAGE_MS),
        "A search with many matches": ("/tasks?search=step", ".rows", MAX_PAGE_MS),
        "A search with no match": ("/tasks?search=absent", ".notice", MAX_SEARCH_MS),
        large_run: ("/runs/large", ".node", MAX_PAGE_MS),
        "The same, once the server has loaded it": ("/runs/large", ".node", MAX_PAGE_MS),
    }
    moving = "A move in its graph"
    times = {name: [] for name in (*pages, moving)}
    with bench.folder() as folder:
        with Engine(folder / HOME, workspace=folder) as engine:
            engine.run(steps, nodes, run_id="large")
            for _ in range((tasks - nodes) // STEPS_IN_A_RUN):
                engine.run(steps, STEPS_IN_A_RUN)
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=chromium).new_page()
            for _ in range(bench.rounds):
                with serving(folder) as link:  # a new one, which has nothing in memory
                    for name, (route, selector, _) in pages.items():
                        times[name].append(until_shown_ms(page, f"{link}#{route}", selector))
                    times[moving].append(move_ms(page))
    rows = [[name, spread(samples)] for name, samples in times.items()]
    print_table(f"With {tasks:,} tasks, median of {bench.rounds}", ["What", "ms"], rows)
    limits = {name: limit for name, (*_, limit) in pages.items()} | {moving: MAX_MOVE_MS}
    return print_limits([at_most(f"{n}, ms", median(times[n]), limits[n]) for n in times])


if __name__ == "__main__":
    run_tool(__doc__, report, rounds=5)
