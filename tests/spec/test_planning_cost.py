"""What planning does for each node, in Python calls, which do not depend on the machine."""

import gc
import json
import sys

import pytest

import melra
from melra.spec import written
from melra.spec.spelling import as_it_stands

NODES = 200
PREAPPROVED = {"preapproved": [{"capability": "python.call"}]}


@melra.mutation
def counted_step(number: int) -> int:
    return number


def step(number):
    return {"kind": "python", "action": "call", "function": "counted_step", "args": [number]}


def step_with_an_expression(number):
    return step(f"${{{{ nodes.n{number - 1}.result.value }}}}" if number else 0)


def chain(operation, length):
    nodes = [
        {
            "id": f"n{number}",
            "dependsOn": [f"n{number - 1}"] if number else [],
            "request": {"goal": "Count", "operation": operation(number)},
        }
        for number in range(length)
    ]
    return {"name": "chain", "nodes": nodes}


def calls_in(function, *args):
    calls = 0

    def count(frame, event, argument):
        nonlocal calls
        calls += event == "call"

    before = sys.getprofile()
    sys.setprofile(count)
    try:
        function(*args)
    finally:
        sys.setprofile(before)
    return calls


@pytest.mark.parametrize(
    ("operation", "suffix", "most"),
    [
        (step, None, 105),
        (step, "json", 105),
        (step, "yaml", 200),
        (step_with_an_expression, None, 375),
    ],
)
def test_planning_a_node_takes_few_calls(tmp_path, operation, suffix, most):
    def definition(length):
        if suffix is None:
            return chain(operation, length)
        path = tmp_path / f"{length}.{suffix}"
        path.write_text(json.dumps(chain(operation, length)))
        return path

    (home := tmp_path / "home").mkdir(mode=0o700)
    (home / "policy.json").write_text(json.dumps(PREAPPROVED))
    with melra.Engine(home) as engine:
        engine.plan(definition(2))
        few, many = (calls_in(engine.plan, definition(each)) for each in (2, 2 + NODES))
    assert 0 < (many - few) / NODES <= most


def test_no_collection_walks_a_file_while_it_is_planned(tmp_path):
    (path := tmp_path / "chain.json").write_text(json.dumps(chain(step, 10 * NODES)))
    (home := tmp_path / "home").mkdir(mode=0o700)
    (home / "policy.json").write_text(json.dumps(PREAPPROVED))
    phases = []
    with melra.Engine(home) as engine:
        engine.plan(chain(step, 2))
        gc.callbacks.append(lambda phase, _: phases.append(phase))
        try:
            engine.plan(path)
        finally:
            gc.callbacks.pop()
        with pytest.raises(melra.MelraError, match="cannot be read"):
            engine.plan(tmp_path / "missing.json")
    assert phases.count("start") <= 2
    assert gc.isenabled()


@pytest.mark.parametrize(
    "raw",
    [
        {"nodes": [{"depends_on": []}]},
        {"args": [None, float("nan")]},
        {"args": [written.real("1e999")]},
        {"args": [2**63]},
        {"args": [written.integer(str(-(2**63)))]},
        {"goal": "\ud800"},
    ],
)
def test_the_walk_is_not_skipped_for_what_pydantic_may_let_pass(raw):
    assert as_it_stands(raw) is None


def test_the_walk_is_skipped_for_data_that_only_looks_like_a_fault():
    raw = {"kwargs": {"customer_name": "depends_on", "note": None, "price": written.real("1.50")}}
    assert json.loads(as_it_stands(raw)) == raw
