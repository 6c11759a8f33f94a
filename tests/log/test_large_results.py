"""Beyond some size a stream is loaded without its large results, which are read when needed."""

import pytest

import melra
from melra.core.task import Unloaded
from tests.engine.harness import DONE
from tests.log.stored import opened
from tests.support.documents import definition, file, node, typed, write
from tests.upkeep.stores import engine_of

pytestmark = [pytest.mark.both_stores, pytest.mark.usefixtures("little_room")]

SIZE = 5000
CALLS = []


@pytest.fixture
def little_room(monkeypatch):
    monkeypatch.setattr("melra.log.stream.BYTES_LOADED_WHOLE", 1)
    CALLS.clear()


def take_back(result: str) -> None:
    CALLS.append(("undo", result))


@melra.mutation(undo=take_back)
def make_large(letter: str) -> str:
    CALLS.append(("make", letter))
    return letter * SIZE


@melra.workflow
def enlarging() -> str:
    made = make_large("a") + make_large("b")
    if melra.ask("Keep them?", name="keep") == "no":
        raise melra.Fail("unwanted")
    return made


def unloaded(machine):
    with opened(machine) as journal:
        tasks = journal.stream("run").state.tasks.values()
    return sum(isinstance(task.stored_result, Unloaded) for task in tasks)


def answered(machine, answer):
    with engine_of(machine) as engine:
        assert engine.run(enlarging, run_id="run").status == "awaiting_input"
        engine.answer("run", "keep", answer)
    assert unloaded(machine) == 2


def test_a_body_replays_with_them_and_they_can_be_revealed(machine):
    answered(machine, "yes")

    with engine_of(machine) as engine:
        assert engine.run(enlarging, run_id="run").result == "a" * SIZE + "b" * SIZE

    assert CALLS == [("make", "a"), ("make", "b")]
    run = machine.inspect("run", "--reveal")
    assert "b" * SIZE in str(run["nodes"]["make_large#2"])
    task_id = run["nodes"]["make_large#1"]["taskIds"][0]
    assert "a" * SIZE in str(machine.melra("inspect", task_id, "--reveal"))
    assert [machine.melra("log", each)["ok"] for each in ("verify", "rebuild")] == [True, True]


def test_an_undo_is_given_them(machine):
    answered(machine, "no")

    with engine_of(machine) as engine, pytest.raises(melra.RunFailed):
        engine.run(enlarging, run_id="run")

    assert CALLS[2:] == [("undo", "b" * SIZE), ("undo", "a" * SIZE)]


@pytest.fixture
def copying(machine, little_room):
    """A definition that has read a large file, and been told to go on and copy it."""
    (machine.work / "in").write_text("x" * SIZE)
    content = "${{ nodes.read.result.content }}"
    nodes = (
        node("read", file("read", "in")),
        typed("save", "checkpoint", "read"),
        typed("go", "human_input", "save", prompt="Go on?"),
        node("copy", write("out", content), "go"),
    )
    path = machine.save(definition(*nodes, outputs={"text": content}))
    machine.melra("workflow", "run", path, "--id", "run", "--yes", exit=4)
    assert unloaded(machine) == 1
    return machine.resume("run", "--input", "go=yes")


def test_expressions_read_them(machine, copying):
    assert (copying["status"], (machine.work / "out").read_text()) == (DONE, "x" * SIZE)
    assert machine.inspect("run", "--reveal")["outputs"] == {"text": "x" * SIZE}
    assert machine.melra("log", "verify")["ok"]


@pytest.mark.usefixtures("copying")
def test_a_definitions_outputs_outlast_its_engine(machine):
    with engine_of(machine) as engine:
        run = engine.get("run")

    assert run.result == {"text": "x" * SIZE}


def test_one_that_was_damaged_since_the_run_was_loaded_is_named(machine):
    answered(machine, "yes")
    with opened(machine) as journal:
        task, _ = journal.stream("run").state.tasks.values()
        machine.sql("UPDATE events SET payload = ? WHERE stream = 'run'", b"rot")

        with pytest.raises(melra.MelraError, match="log_damaged"):
            _ = task.result
