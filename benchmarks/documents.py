"""Definitions for the tools that go through the command line."""

import json


def read(number):
    return {"request": {"goal": "look", "operation": {"kind": "system", "action": "info"}}}


def write(number):
    operation = {"kind": "file", "action": "write", "path": "out.txt", "content": str(number)}
    return {"request": {"goal": "write", "operation": operation}}


def read_or_checkpoint(number):
    return {"type": "checkpoint"} if number % 2 else read(number)


def save_chain(folder, make_node, length):
    nodes = [
        {"id": f"n{n}", "dependsOn": [f"n{n - 1}"] if n else [], **make_node(n)}
        for n in range(length)
    ]
    path = folder / "chain.json"
    path.write_text(json.dumps({"name": "chain", "nodes": nodes}))
    return path
