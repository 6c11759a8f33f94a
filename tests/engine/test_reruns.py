"""What a person types next must not repeat an effect, or pass for a success."""

import re
import shlex

import pytest

import melra
from tests.engine.harness import DONE, finish, witnessed
from tests.support.documents import definition, effect, node, typed
from tests.support.machine import MELRA, until

PAYING = """
import os, melra

@melra.mutation
def pay(who: str):
    with open("ledger", "a") as ledger:
        print(who, file=ledger)

@melra.workflow
def bill(who: str):
    pay(who)
    melra.ask("Arrived?")
"""
ASKING = typed("who", "human_input", prompt="Who?")


def typed_out(command):
    return shlex.split(command)[1:]


def kill_during(machine, name, *args):
    process = machine.spawn(*args)
    until(lambda: name in machine.ledger)
    process.kill()
    process.communicate()
    machine.lose_outcomes(name)


@pytest.mark.both_stores
def test_the_same_command_after_a_kill_is_refused_and_offers_the_way_on(machine):
    path = machine.save(definition(node("a", effect("a", hold=True, **witnessed("a")))))
    kill_during(machine, "a", *(run := ["workflow", "run", path, "--yes"]))
    refusal = machine.error(*run)
    assert "--new" in refusal
    resume = typed_out(refusal.partition("continue it: ")[2])
    assert (machine.melra(*resume)["status"], machine.ledger) == (DONE, ["a"])
    assert (machine.melra(*run)["status"], machine.ledger) == (DONE, ["a", "a"])


def test_so_is_a_lone_task(machine):
    path = machine.save(effect("a", hold=True))
    kill_during(machine, "a", *(run := ["run", "--request", path, "--yes"]))
    assert "continue it: melra run --task" in machine.error(*run)
    machine.melra(*run, "--new")
    assert machine.ledger == ["a", "a"]


def test_a_run_that_waits_after_a_change_is_begun_again_only_on_request(machine):
    (machine.work / "app.py").write_text(PAYING)

    def run(who, *flags):
        argv = ["workflow", "run", "app.py:bill", "--set", f"who={who}", *flags]
        return machine.call(*argv, program=MELRA).returncode

    assert [run("a"), run("a"), run("b"), run("a", "--new"), run("a", "--id", "x")] == [
        4,
        1,
        4,
        4,
        4,
    ]
    assert machine.ledger == ["a", "b", "a", "a"]


def test_a_run_that_has_changed_nothing_or_is_in_live_hands_is_no_obstacle(machine):
    path = machine.save(definition(node("a", effect("a", hold=True))))
    machine.melra("workflow", "run", path, exit=3)
    both = [machine.spawn("workflow", "run", path, "--yes")]
    until(lambda: machine.ledger == ["a"])
    both.append(machine.spawn("workflow", "run", path, "--yes"))
    until(lambda: machine.ledger == ["a", "a"])
    machine.release("a")
    assert [finish(each)[0] for each in both] == [0, 0]


@pytest.mark.parametrize("halt", ["pause", "suspend"])
def test_a_command_that_a_pause_has_stopped_does_not_exit_0(machine, halt):
    run_id = machine.plan(node("a", effect("a", hold=True)), node("b", effect("b"), "a"))
    driver = machine.start(run_id, "a")
    machine.melra("workflow", halt, run_id)
    machine.release("a")
    assert (finish(driver)[0], machine.ledger) == (5, ["a"])


def test_no_printed_command_works_with_its_placeholder_left_in(machine):
    waiting = machine.run(ASKING, exit=4)
    parked = machine.inspect(machine.parked(node("a", effect("a")))[0])
    printed = [each["command"] for run in (waiting, parked) for each in run["next"]]
    with machine.open_engine() as engine, pytest.raises(melra.RecoveryRequired) as raised:
        engine.get(parked["id"]).result  # noqa: B018 (it raises)
    printed += re.findall("`(melra .*?)`", str(raised.value))
    unfinished = [each for each in printed if re.search("ANSWER|TEXT|OUTCOME", each)]
    before = machine.events()
    assert [machine.code(*typed_out(each)) for each in unfinished] == ["usage"] * 3
    assert machine.events() == before
