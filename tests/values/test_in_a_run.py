"""A body meets the same values and failures the first time and on replay."""

import os
import subprocess
import sys
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

import melra
from tests.values.failures import FAILURES, portrait
from tests.values.trips import exactly


@dataclass
class Order:
    lines: list


@pytest.fixture
def engine(tmp_path):
    with melra.Engine(tmp_path / "home", workspace=tmp_path) as opened:
        yield opened


def run_and_replay(engine, workflow, *args):
    engine.run(workflow, *args, run_id="run")
    engine.answer("run", "go", True)
    return engine.run(workflow, *args, run_id="run")


def test_values_are_exact_as_arguments_and_as_results(engine):
    value = [
        {"z": (1, 1.0, True), "a": {2: b"\xff"}, "password": "hunter2"},
        [float("nan"), -0.0, 2**70, "\ud800\0", Decimal("1.10"), {"$": {1, 2}}],
        datetime(2025, 10, 26, 2, 30, tzinfo=ZoneInfo("Europe/Paris"), fold=1),
    ]
    in_step, in_body = [], []

    @melra.mutation
    def echo(order: Order) -> Order:
        in_step.append(exactly(order.lines))
        return order

    @melra.workflow
    def echoes(order: Order) -> Order:
        back = echo(order)
        in_body.append(exactly(back.lines))
        melra.ask("Go on?", name="go")
        return back

    run = run_and_replay(engine, echoes, Order(value))
    assert (in_step, in_body) == ([exactly(value)], [exactly(value)] * 2)
    assert exactly(run.result.lines) == exactly(value)


def test_a_step_cannot_change_the_bodys_value(engine):
    @melra.read
    def grow(items):
        items.append(2)
        return items

    @melra.workflow
    def grows():
        items = [1]
        return grow(items), items

    assert engine.run(grows).result == ([1, 2], [1])


def test_an_argument_is_refused_before_dispatch_and_a_result_after_one_effect(engine):
    calls = []

    @melra.mutation
    def send(payload):
        calls.append(payload)
        return object()

    @melra.workflow
    def sends(storable):
        send(1 if storable else {"a": [object()]})

    with pytest.raises(melra.UsageError, match=r"payload of send#1 cannot be stored at \['a'\]"):
        engine.run(sends, False)
    assert calls == []
    for _ in range(2):
        with pytest.raises(melra.MelraError, match="send#1"):
            engine.run(sends, True, run_id="run")
    assert calls == [1]


def test_every_failure_is_the_same_the_first_time_and_on_replay(engine):
    calls, caught = [], []

    @melra.read
    def fail(index):
        calls.append(index)
        raise FAILURES[index]

    @melra.workflow
    def catches():
        for index in range(len(FAILURES)):
            try:
                fail(index)
            except Exception as error:
                caught.append(portrait(error))
        melra.ask("Go on?", name="go")

    run_and_replay(engine, catches)
    assert caught == [portrait(error) for error in FAILURES] * 2
    assert len(calls) == len(FAILURES)


LIBRARY = """
import melra
hooks = []

@melra.read
def elsewhere():
    hooks[0]()
"""
SCRIPT = """
import dataclasses, melra, library

class Declined(Exception): ...

@dataclasses.dataclass
class Card:
    number: int

def decline():
    print("called")
    raise Declined(set("abcdefgh"))

library.hooks.append(decline)
here = melra.read(decline)

@melra.read
def load() -> Card:
    return Card(1)

@melra.workflow
def pay():
    for step in (here, library.elsewhere):
        try:
            step()
        except Declined as error:
            print(len(error.args[0]))
    print(load() == Card(1))
    melra.ask("Go on?", name="go")

def main(again):
    with melra.Engine("home") as engine:
        if again:
            engine.answer("run", "go", True)
        engine.run(pay, run_id="run")

if __name__ == "__main__":
    import sys
    main(sys.argv[1] == "True")
"""


@pytest.mark.parametrize("script_first", [True, False])
def test_a_scripts_classes_are_found_whether_it_is_run_or_imported(tmp_path, script_first):
    (tmp_path / "library.py").write_text(LIBRARY)
    (tmp_path / "shop.py").write_text(SCRIPT)

    def printed(as_script, again):
        how = ["shop.py", str(again)] if as_script else ["-c", f"import shop; shop.main({again})"]
        env = {**os.environ, "PYTHONHASHSEED": str(1 + again)}
        return subprocess.check_output([sys.executable, *how], cwd=tmp_path, env=env, text=True)

    assert printed(script_first, False).split() == ["called", "8", "called", "8", "True"]
    assert printed(not script_first, True).split() == ["8", "8", "True"]
