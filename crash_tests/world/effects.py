"""Requests whose effects reach the ledger, and telling which effect a task stands for.

A request's goal is its effect's name. A Python step takes that name, and returns it.
"""

import json
from pathlib import PurePath

from crash_tests.world import command as program
from crash_tests.world.provider import result_of_post
from melra.pipeline.records import recorded_call
from tests.support import documents

UNDO = "undo-"
_KINDS_WITH_RECONCILIATION = {"terminal.run": "command", "http.post": "request"}


def command(effect, *, reconciled=False, exit_code=0):
    reconciliation = [documents.exists(f"{effect}.done")] * reconciled
    arguments = ("-IS", program.__file__, effect, str(exit_code))
    return documents.command("python3", *arguments, goal=effect, reconciliation=reconciliation)


def file_change(action, path, **fields):
    """Its effect is named after the last part of `path`, which no other change may share."""
    return documents.file(action, path, **fields) | {"goal": PurePath(path).name}


def effect_of(state, task):
    if undone := state.undone_result(state.node_of(task)):
        return UNDO + json.loads(undone)["value"]
    request = state.request_of(task)
    call = recorded_call(request)
    return call[1]["effect"] if call else json.loads(request)["goal"]


def result_of(state, task):
    """What the task would have returned, had its outcome not been lost."""
    if task.assessment.classification.capability == "http.post":
        return result_of_post(effect_of(state, task))
    is_step = recorded_call(state.request_of(task))
    return {"value": effect_of(state, task)} if is_step else {"exitCode": 0, "success": True}


def kind_of(state, task):
    """A few stable words, by which parks are counted."""
    operation = task.assessment.classification
    if operation.capability == "python.call":
        return f"step {operation.target}"
    if (kind := _KINDS_WITH_RECONCILIATION.get(operation.capability)) is None:
        return operation.capability
    if not json.loads(state.request_of(task))["reconciliation"]:
        return f"{kind} without reconciliation"
    if all(task.baseline.held):
        return f"{kind} whose evidence already held"
    return f"{kind} with reconciliation"
