"""The promises about the disk, seen in system calls. A kill cannot reveal a missing sync."""

import re

import pytest

from tests.engine.harness import DONE
from tests.support.documents import definition, effect, info, node, typed, write
from tests.support.machine import MELRA, last_task, require

CALLS = {
    "log write": r"pwrite64\(\d+<[^>]*melra\.sqlite-wal>",
    "log sync": r"f(data)?sync\(\d+<[^>]*melra\.sqlite-wal>",
    "spawn": r'execve\(.*"effect\.py"',
    "answer": r'write\(1<[^>]*>, "\{',
    "file sync": r"f(data)?sync\(\d+<[^>]*/work/[^>]*>",
    "directory sync": r"f(data)?sync\(\d+<[^>]*/work>",
    "rename": r'rename\w*\(.*"out\.txt"',
    "key sync": r"f(data)?sync\(\d+<[^>]*/payload\.\w+>",
    "home sync": r"f(data)?sync\(\d+<[^>]*/home>",
}


def traced(machine, *args, exit=0):
    """The calls that matter, in order, up to the command's answer."""
    require("strace")
    output = machine.root / "trace"
    watched = "trace=pwrite64,write,fsync,fdatasync,execve,/^rename"
    strace = ["strace", "-f", "-y", "--seccomp-bpf", "-e", watched, "-o", str(output)]
    machine.melra(*args, exit=exit, program=[*strace, *MELRA])
    lines = output.read_text().splitlines()
    calls = [name for line in lines for name, call in CALLS.items() if re.search(call, line)]
    return calls[: calls.index("answer")]


def ends_synced(calls):
    return [call for call in calls if call.startswith("log")][-2:] == ["log write", "log sync"]


def test_log_first_each_intent_is_synced_before_its_command_is_spawned(machine):
    run_id = machine.plan(node("a", effect("a")), node("b", effect("b"), "a"))
    calls = traced(machine, "workflow", "resume", run_id, "--yes")
    spawns = [index for index, call in enumerate(calls) if call == "spawn"]
    assert [ends_synced(calls[:index]) for index in spawns] == [True, True]
    assert ends_synced(calls)


def test_log_first_a_file_and_its_directory_are_synced_between_intent_and_outcome(machine):
    calls = traced(machine, "run", "--request", machine.save(write("out.txt")), "--yes")
    start = calls.index("file sync")
    assert ends_synced(calls[:start])
    assert calls[start : start + 5] == [
        "file sync",
        "directory sync",
        "rename",
        "directory sync",
        "log write",
    ]
    assert ends_synced(calls)


def test_acknowledged_is_durable_for_the_first_plan_and_the_key_that_seals_it(machine):
    calls = traced(machine, "workflow", "plan", machine.save(definition(node("a", info()))))
    assert calls[:2] == ["key sync", "home sync"]
    assert ends_synced(calls)


@pytest.mark.parametrize(
    ("line", "exit"),
    [
        ("approve {task}", 0),
        ("reject {task}", 0),
        ("workflow resume {run} --input ask=yes", 3),
        ("workflow pause {run}", 0),
        ("workflow cancel {run}", 0),
        ("workflow abandon {run} --reason late", 0),
    ],
)
def test_acknowledged_is_durable_for_each_decision_of_a_person(machine, line, exit):
    run_id = machine.plan(node("a", effect("a")), typed("ask", "human_input", prompt="Well?"))
    task_id = last_task(machine.melra("workflow", "resume", run_id, exit=3), "a")
    assert ends_synced(traced(machine, *line.format(run=run_id, task=task_id).split(), exit=exit))


def test_acknowledged_is_durable_for_a_resolution(machine):
    _, task_id = machine.parked(node("a", effect("a")))
    assert ends_synced(traced(machine, "resolve", task_id, "--as", "applied"))


def test_acknowledged_is_durable_when_the_last_owner_died_before_its_final_sync(machine):
    run_id = machine.plan(node("a", effect("a")))
    machine.die_resuming(f"status:{DONE}", run_id)
    assert "log sync" in traced(machine, "workflow", "resume", run_id)


@pytest.mark.parametrize("change", [True, False], ids=["a fan-out of changes", "a chain of reads"])
def test_syncs_are_shared(machine, change):
    names = "abcdefgh"
    changes = [node(name, effect(name)) for name in names]
    reads = [node(name, info(), *names[:index]) for index, name in enumerate(names)]
    run_id = machine.plan(*(changes if change else reads))
    calls = traced(machine, "workflow", "resume", run_id, "--yes")
    assert calls.count("spawn") == len(names) * change
    # One for the header of the new WAL, one for all the intents, and one before answering.
    assert calls.count("log sync") <= 2 + change
    assert ends_synced(calls)
