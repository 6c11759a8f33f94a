"""The console stays quick with 100,000 tasks, and with a run of 10,000 nodes.

It times Chromium from asking for a page until its content is there. A large run is timed from the
click on its row, with a server that has not loaded it, until its graph, the details of a node and
its timeline are drawn. The limits: a page takes at most a second, a move in the graph 100 ms, and a
search that has to read every task 3 seconds.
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

from benchmarks.bench import HOME, melra, run, run_tool, start
from benchmarks.report import at_most, print_limits, print_table, spread
from melra import Engine, read, workflow

TASKS, NODES, STEPS_IN_A_RUN, MOVES = 100_000, 10_000, 100, 50
MAX_PAGE_MS, MAX_MOVE_MS, MAX_SEARCH_MS = 1000, 100, 3000
LARGE_RUNS = {
    "large-map": "A map of {:,} items",
    "large-chain": "A Python chain of {:,} steps",
    "large-definition": "A definition of {:,} nodes",
    "large-batch": "A for_each of {:,} items",
}
RUN_IS_DRAWN = [".node", ".details :is(.rows, .members li)", ".timeline li"]
UNTIL_SHOWN = """async (selectors) => {
    const frame = () => new Promise(requestAnimationFrame);
    while (!selectors.every((each) => document.querySelector(each))) await frame();
    await frame();
    return performance.now();
}"""


@read
def step(number: int) -> int:
    return number


@workflow
def steps(count: int) -> None:
    step.map(range(count))


@workflow
def chain(count: int) -> None:
    for number in range(count):
        step(number)


def definitions(count):
    """Ten chains side by side, and one node with that many items."""
    request = {"goal": "look", "operation": {"kind": "system", "action": "info"}}
    nodes = [
        {"id": f"n{n}", "request": request, "dependsOn": [f"n{n - 10}"] * (n >= 10)}
        for n in range(count)
    ]
    items = {"all": {"type": "array", "default": list(range(count))}}
    each = {"id": "each", "type": "for_each", "items": "inputs.all", "body": [request]}
    return {
        "large-definition": {"name": "nodes", "nodes": nodes},
        "large-batch": {"name": "items", "inputs": items, "nodes": [each | {"maxItems": count}]},
    }


def fill(folder, tasks, nodes):
    with Engine(folder / HOME, workspace=folder) as engine:
        for _ in range((tasks - len(LARGE_RUNS) * nodes) // STEPS_IN_A_RUN):
            engine.run(steps, STEPS_IN_A_RUN)
        engine.run(steps, nodes, run_id="large-map")
        engine.run(chain, nodes, run_id="large-chain")
    for run_id, definition in definitions(nodes).items():
        (path := folder / f"{run_id}.json").write_text(json.dumps(definition))
        run(melra("workflow", "run", path, "--id", run_id), folder)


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
    return page.evaluate(UNTIL_SHOWN, [selector])


def opening_ms(page, link, run_id):
    row = f".rows [data-key={run_id}] a"
    until_shown_ms(page, f"{link}#/runs", row)
    clicked = page.locator(row).evaluate("(row) => (row.click(), performance.now())")
    return page.evaluate(UNTIL_SHOWN, RUN_IS_DRAWN) - clicked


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
    pages = {
        "Overview": ("/", ".rows", MAX_PAGE_MS),
        "Tasks": ("/tasks", ".rows", MAX_PAGE_MS),
        "A search with many matches": ("/tasks?search=step", ".rows", MAX_PAGE_MS),
        "A search with no match": ("/tasks?search=absent", ".notice", MAX_SEARCH_MS),
    }
    runs = {title.format(nodes): run_id for run_id, title in LARGE_RUNS.items()}
    again, moving = "That definition, once the server has loaded it", "A move in its graph"
    times = {name: [] for name in (*pages, *runs, again, moving)}
    with bench.folder() as folder:
        fill(folder, tasks, nodes)
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=chromium).new_page()
            for _ in range(bench.rounds):
                with serving(folder) as link:  # a new one, which has nothing in memory
                    for name, (route, selector, _) in pages.items():
                        times[name].append(until_shown_ms(page, f"{link}#{route}", selector))
                    for name, run_id in runs.items():
                        times[name].append(opening_ms(page, link, run_id))
                    times[again].append(opening_ms(page, link, "large-definition"))
                    times[moving].append(move_ms(page))
    rows = [[name, spread(samples)] for name, samples in times.items()]
    print_table(f"With {tasks:,} tasks, median of {bench.rounds}", ["What", "ms"], rows)
    limits = dict.fromkeys(times, MAX_PAGE_MS) | {moving: MAX_MOVE_MS}
    limits |= {name: limit for name, (*_, limit) in pages.items()}
    return print_limits([at_most(f"{n}, ms", median(times[n]), limits[n]) for n in times])


if __name__ == "__main__":
    run_tool(__doc__, report, rounds=5)
