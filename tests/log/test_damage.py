"""A damaged run is named, dispatches nothing, can be abandoned, and holds up no other."""

import pytest

from tests.log.stored import frame_holding, frames
from tests.support.documents import definition, effect, node, typed

RUN = "victim"
WHERE = f"WHERE stream = '{RUN}' AND sequence"


@pytest.fixture
def head(machine):
    """The sequence of the last row of a run that has made one change, and would make another."""
    nodes = (node("a", effect("a")), node("b", effect("b"), "a"))
    machine.melra("workflow", "plan", machine.save(definition(*nodes)), "--id", RUN)
    machine.melra("workflow", "advance", RUN, "--yes")
    return frames(machine, RUN)[-1]


def flip(machine, column, sequence, bit=1):
    ((value,),) = machine.sql(f"SELECT {column} FROM events {WHERE} = ?", sequence)
    if isinstance(value, int):
        flipped, slot = value ^ 1 << 20, "?"
    else:
        data = value.encode() if isinstance(value, str) else value
        flipped = data[:-1] + bytes([(data or b"\0")[-1] ^ bit])
        slot = "CAST(? AS TEXT)" if isinstance(value, str) else "?"
    machine.sql(f"UPDATE events SET {column} = {slot} {WHERE} = ?", flipped, sequence)


def intent(machine):
    return frame_holding(machine, RUN, "task.started")


def assert_contained(machine):
    assert machine.code("workflow", "resume", RUN, "--yes") == "log_damaged"
    assert machine.code("workflow", "inspect", RUN) == "log_damaged"
    problems = machine.melra("log", "verify", exit=2)["problems"]
    assert ("log_damaged", RUN) in {(each["code"], each["stream"]) for each in problems}

    other = machine.run(node("other", effect("other")))["id"]
    assert {RUN, other} <= {run["id"] for run in machine.melra("workflow", "list")["workflows"]}
    assert other in {task.get("workflowId") for task in machine.melra("tasks")["tasks"]}
    assert machine.code("log", "rebuild") == "log_damaged"
    assert machine.code("workflow", "resume", RUN, "--yes") == "log_damaged"

    run = machine.melra("workflow", "abandon", RUN, "--reason", "bit rot")
    assert (run["status"], "bit rot" in run["error"]) == ("cancelled", True)
    machine.call("log", "rebuild")
    assert machine.resume(RUN, exit=2)["status"] == "cancelled"
    listed = machine.melra("workflow", "list", "--status", "cancelled")["workflows"]
    assert [run["id"] for run in listed] == [RUN]
    assert machine.ledger == ["a", "other"]


@pytest.mark.usefixtures("head")
@pytest.mark.parametrize("column", ["stream", "sequence", "type", "task", "at", "payload", "hash"])
def test_a_flipped_bit_in_any_column_of_an_intent_is_contained(machine, column):
    flip(machine, column, intent(machine))
    assert_contained(machine)


@pytest.mark.usefixtures("head")
@pytest.mark.parametrize(
    "column",
    [
        "stream",
        "sequence",
        "type",
        "at",
        "payload",
        "hash",
    ],
)
def test_a_flipped_bit_in_a_runs_first_event_is_contained(machine, column):
    flip(machine, column, 1)
    assert_contained(machine)


@pytest.mark.parametrize("column", ["stream", "sequence", "type", "at", "payload", "hash"])
def test_a_flipped_bit_in_a_runs_last_event_is_contained(machine, head, column):
    flip(machine, column, head)
    assert_contained(machine)


@pytest.mark.parametrize("column", ["stream", "type"])
def test_a_flipped_bit_that_leaves_text_undecodable_is_contained(machine, head, column):
    flip(machine, column, head, bit=0x80)
    assert_contained(machine)


@pytest.mark.parametrize("column", ["sequence", "at", "payload", "hash"])
def test_a_value_of_the_wrong_type_is_contained(machine, head, column):
    machine.sql(f"UPDATE events SET {column} = 'text' {WHERE} = ?", head)
    assert_contained(machine)


@pytest.mark.usefixtures("head")
@pytest.mark.parametrize(
    "which",
    [
        "= 1",
        "= {intent}",
        ">= {intent}",
        "> 0",
    ],
    ids=["the first", "the intent", "all from the intent on", "all"],
)
def test_the_loss_of_events_is_contained(machine, which):
    machine.sql(f"DELETE FROM events {WHERE} {which.format(intent=intent(machine))}")
    assert_contained(machine)


@pytest.mark.usefixtures("head")
def test_two_events_that_changed_places_are_contained(machine):
    first, second, *_ = (each for each in frames(machine, RUN) if each >= intent(machine))
    for old, new in ((first, -1), (second, first), (-1, second)):
        machine.sql(f"UPDATE events SET sequence = ? {WHERE} = ?", new, old)
    assert_contained(machine)


def test_an_event_that_was_appended_twice_is_contained(machine, head):
    copy = f"SELECT NULL, stream, ?, type, task, at, payload, hash FROM events {WHERE} = ?"
    machine.sql(f"INSERT INTO events {copy}", len(machine.event_types(RUN)) + 1, head)
    assert_contained(machine)


def test_a_snapshot_does_not_hide_damage_behind_it(machine):
    nodes = (
        node("a", effect("a")),
        typed("save", "checkpoint", "a"),
        node("b", effect("b"), "save"),
    )
    machine.melra("workflow", "plan", machine.save(definition(*nodes)), "--id", RUN)
    for _ in range(2):
        machine.melra("workflow", "advance", RUN, "--yes")
    assert machine.sql("SELECT sequence FROM snapshots")[0][0] > intent(machine)
    flip(machine, "payload", intent(machine))
    assert_contained(machine)


def test_damage_and_a_rebuild_do_not_hand_back_a_grant_that_was_used(machine):
    grant = {"id": "once", "capability": "terminal.run", "effects": ["mutate"], "maxOperations": 1}
    machine.policy(capabilities=[grant])
    path = machine.save(definition(node("a", effect("a"))))
    machine.melra("workflow", "run", path, "--id", RUN, "--yes")
    flip(machine, "payload", 1)
    machine.call("log", "rebuild")
    machine.task(effect("b"), "--yes", exit=4)
    assert machine.ledger == ["a"]


def test_a_damaged_lone_task_is_not_planned_afresh_under_its_request_key(machine):
    path = machine.save(effect("a", requestKey="key"))
    task_id = machine.melra("run", "--request", path, "--yes")["task"]["id"]
    machine.sql("DELETE FROM events WHERE stream = ?", task_id)
    assert machine.code("run", "--request", path, "--yes") == "log_damaged"
    assert machine.ledger == ["a"]


@pytest.mark.usefixtures("head")
@pytest.mark.parametrize("harm", ["overwritten", "cut short", "without its events"])
def test_a_ruined_database_is_named_and_dispatches_nothing(machine, harm):
    path = machine.home / "melra.sqlite"
    data = path.read_bytes()
    if harm == "without its events":
        machine.sql("DROP TABLE events")
    else:
        path.write_bytes(data[:4096].ljust(len(data) if harm == "overwritten" else 0, b"\xa5"))
    assert machine.code("workflow", "resume", RUN, "--yes") == "log_damaged"
    assert not machine.melra("log", "verify", exit=2)["ok"]
    assert machine.ledger == ["a"]
