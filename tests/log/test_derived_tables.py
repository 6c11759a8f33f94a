"""Projections and snapshots add nothing to the events."""

import pytest

from melra.log import lines
from tests.engine.harness import DONE, clock_moved, finish, missing_file, witnessed
from tests.support.documents import effect, info, node, typed, undo, write

TABLES = ["streams", "pruned_uses", "tasks", "touches", "snapshots"]
GRANTS = [
    {"id": "once", "capability": "file.write", "effects": ["mutate"], "maxOperations": 1},
    {"id": "commands", "capability": "terminal.*", "effects": ["mutate"]},
    {"id": "reads", "capability": "*", "effects": ["read"]},
]


@pytest.fixture
def run_id(machine):
    """A run that waits after a checkpoint, in a store with a little of everything."""
    machine.policy(capabilities=GRANTS, circuitBreaker={"threshold": 1, "cooldownMs": 600_000})
    machine.task(info())
    machine.melra("log", "prune", "--older-than", "0s")
    machine.task({**write("out"), "requestKey": "key"}, "--yes")
    machine.task(effect("waiting"), exit=3)
    machine.run(node("a", info()), node("f", missing_file(), "a"), undo("a"), exit=2)
    return machine.run(
        typed("loop", "bounded_loop", body=[info()], maxIterations=2),
        typed("fan", "parallel", branches=[[info()], [effect("a")]]),
        typed("ask", "human_input", prompt="Well?"),
        typed("save", "checkpoint", "loop", "fan"),
        node("last", effect("last"), "ask", "save"),
        exit=4,
    )["id"]


def problems(machine):
    return {each["code"] for each in machine.melra("log", "verify", exit=2)["problems"]}


@pytest.mark.parametrize("harm", ["DROP TABLE", "DELETE FROM"])
@pytest.mark.parametrize("tables", [*([table] for table in TABLES), TABLES], ids="+".join)
def test_the_log_is_the_truth_a_rebuild_gives_the_same_answers(machine, run_id, harm, tables):
    before, events = machine.answers(), machine.events()
    for table in tables:
        assert machine.sql(f"SELECT * FROM {table}")
        machine.sql(f"{harm} {table}")
    assert machine.melra("log", "rebuild")["ok"]
    assert (machine.answers(), machine.events()) == (before, events)
    assert machine.melra("log", "verify")["ok"]
    assert machine.resume(run_id, "--input", "ask=yes")["status"] == DONE


@pytest.mark.usefixtures("run_id")
def test_keys_grants_and_open_circuits_outlive_a_rebuild(machine):
    stored = machine.sql("SELECT name FROM sqlite_schema WHERE type = 'table' AND name != 'events'")
    assert {name for (name,) in stored} == {*TABLES, *lines.TABLES}
    for table in TABLES:
        machine.sql(f"DROP TABLE {table}")
    machine.melra("log", "rebuild")
    assert machine.task({**write("out"), "requestKey": "key"})["task"]["attempts"] == 1
    assert machine.task(write("other"), "--yes", exit=4)["task"]["status"] == "policy_blocked"
    assert "circuit_open" in machine.task(missing_file(), exit=2)["task"]["error"]


@pytest.mark.parametrize("table", TABLES)
def test_a_missing_table_stops_work_cleanly_and_names_the_remedy(machine, table):
    machine.policy(capabilities=[{**GRANTS[1], "maxOperations": 5}])
    run_id = machine.plan(node("a", effect("a", **witnessed("a"))))
    machine.sql(f"DROP TABLE {table}")
    assert "melra log rebuild" in machine.error("workflow", "resume", run_id, "--yes")
    assert problems(machine) == {"projection_missing"}
    assert machine.ledger == []
    machine.melra("log", "rebuild")
    assert machine.resume(run_id)["status"] == DONE


@pytest.mark.usefixtures("run_id")
@pytest.mark.parametrize(
    "drift",
    [
        "UPDATE streams SET status = 'paused' WHERE kind = 'run'",
        "UPDATE streams SET sequence = 1",
        "UPDATE tasks SET status = 'failed'",
        "UPDATE tasks SET grant_used = NULL",
        "DELETE FROM tasks",
        "DELETE FROM touches",
        "UPDATE tasks SET position = 0",
        "UPDATE streams SET born = -born",
        (
            "INSERT INTO tasks SELECT 'ghost', stream, status, node_sequence, first_sequence,"
            " last_sequence, updated_at, target, failed, grant_used, spend, spent_at, workspace,"
            " client, -1, position FROM tasks LIMIT 1"
        ),
    ],
    ids=lambda drift: drift[:40],
)
def test_verify_finds_drift_and_rebuild_mends_it(machine, drift):
    before = machine.answers()
    machine.sql(drift)
    assert problems(machine) == {"projection_drift"}
    machine.melra("log", "rebuild")
    assert machine.answers() == before


def test_a_run_loads_the_same_from_its_snapshot_as_from_its_events(machine, run_id):
    machine.melra("workflow", "resume", run_id, "--input", "ask=yes", exit=3)
    ((snapshot,),) = machine.sql("SELECT sequence FROM snapshots WHERE stream = ?", run_id)
    assert snapshot < machine.inspect(run_id)["stateVersion"]
    assert machine.melra("log", "verify")["ok"]
    from_snapshot = machine.answers()
    machine.sql("DELETE FROM snapshots")
    assert machine.answers() == from_snapshot


@pytest.mark.parametrize(
    "change", ["payload = randomblob(200)", "payload = 'text'", "sequence = 3", "sequence = 9999"]
)
def test_a_bad_snapshot_is_passed_over_for_the_events(machine, run_id, change):
    before = machine.inspect(run_id)
    machine.sql(f"UPDATE snapshots SET {change}")
    assert machine.inspect(run_id) == before
    assert machine.resume(run_id, "--input", "ask=yes")["status"] == DONE
    assert machine.ledger == ["undo-a", "a", "last"]


def test_a_rebuild_does_not_disturb_a_live_run(machine):
    run_id = machine.plan(node("a", effect("a", hold=True)), node("b", effect("b"), "a"))
    owner = machine.start(run_id, "a")
    machine.melra("log", "rebuild")
    machine.release("a")
    assert finish(owner)[1]["status"] == DONE
    assert machine.melra("log", "verify")["ok"]


def test_lists_keep_the_order_of_the_log_when_the_clock_steps_back(machine):
    older = machine.run(node("a", info()))["id"]
    with clock_moved(hours=-48):
        newer = machine.run(node("a", info()))["id"]
    for _ in range(2):
        assert [run["id"] for run in machine.melra("workflow", "list")["workflows"]] == [
            newer,
            older,
        ]
        assert [task["workflowId"] for task in machine.melra("tasks")["tasks"]] == [newer, older]
        machine.melra("log", "rebuild")
