"""MELRA's definitions, with `python` operations on the same steps. Planning is part of the work.

A policy preapproves the changes, since nobody is there to be asked.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import melra
from benchmarks.contenders.ours import HOME, KINDS, STEPS
from benchmarks.work import CONCURRENCY, MAX_LIVE_RUNS, STEPS_IN_A_RUN

POLICY = {
    "preapproved": [
        {"capability": "python.call", "target": "change"},
        {"capability": "file.write", "target": "*.out"},
    ]
}


def call(kind, argument):
    function = STEPS[kind].fn.__name__
    operation = {"kind": "python", "action": "call", "function": function, "args": [argument]}
    return {"goal": "Add one", "operation": operation}


def complete(engine, nodes, output, **more):
    planned = engine.plan({"name": "bench", "nodes": nodes, "outputs": {"result": output}, **more})
    return engine.resume(planned.id).result["result"]


def chain(engine, kind, length, first=0):
    nodes = [
        {"id": f"n{n}", "dependsOn": [f"n{n - 1}"] if n else [], "request": call(kind, first + n)}
        for n in range(length)
    ]
    return complete(engine, nodes, f"nodes.n{length - 1}.result.value")


def fan_out(engine, kind, width):
    node = {
        "id": "each",
        "type": "for_each",
        "items": "inputs.items",
        "maxItems": width,
        "concurrency": CONCURRENCY,
        "body": [call(kind, "${{ item }}")],
    }
    items = {"items": {"type": "array", "default": list(range(width))}}
    return complete(engine, [node], "nodes.each.result.results[*].value", inputs=items)


def runs(engine, kind, count):
    with ThreadPoolExecutor(MAX_LIVE_RUNS) as threads:
        return list(threads.map(partial(chain, engine, kind, STEPS_IN_A_RUN), range(count)))


def writes(engine, is_chain, count):
    """Each new file holds its number plus one. The result is what is then on disk."""
    paths, nodes = [Path(f"{count}-{n}.out") for n in range(count)], []
    for n, path in enumerate(paths):
        write = {"kind": "file", "action": "write", "path": str(path), "content": str(n + 1)}
        before = [f"n{n - 1}"] if n and is_chain else []
        request = {"goal": "Write", "operation": write}
        nodes.append({"id": f"n{n}", "dependsOn": before, "request": request})
    complete(engine, nodes, "run.id")
    return [int(path.read_text()) for path in paths]


@contextmanager
def opened(shape, kind):
    policy = Path("policy.json")
    policy.write_text(json.dumps(POLICY))
    with melra.Engine(HOME, policy=policy) as engine:
        yield partial(shape, engine, kind)


WAYS = {
    shape.__name__: {kind: partial(opened, shape, kind) for kind in KINDS}
    for shape in (chain, fan_out, runs)
}
WAYS["fan_out"] |= {
    "writes in a chain": partial(opened, writes, True),
    "writes in a wave": partial(opened, writes, False),
}
