"""Derived rows may be behind their events, and nobody can tell."""

import sys
import threading
from itertools import product

import pytest

import melra
from melra.api.listings import list_tasks
from melra.core.machines.task import TaskStatus
from melra.engine.runtime import Runtime
from melra.engine.settings import Settings
from melra.errors import StoreError
from melra.log.projections import tenant_filter_of
from melra.log.sqlite.writes import Queries
from melra.log.store import StreamKind, TenantFilter, Window
from tests.engine.harness import DONE
from tests.log.stored import opened
from tests.support.documents import info, node
from tests.support.machine import until

pytestmark = pytest.mark.both_stores

# It writes derived rows for later only when it is told to, so its tail stays.
APP = """\
import os, sys, time
import melra
from melra.engine.committer import Committer

write_rows, Committer.write_derived_rows = Committer.write_derived_rows, lambda self: None

@melra.mutation(check=lambda name: melra.Applied(name))
def land(name: str) -> str:
    if name == "stored":
        write_rows(engine._embedding.runtime.committer)
    with open("ledger", "a") as ledger:
        print(name, file=ledger)
    while name.startswith("held") and not os.path.exists(f"{name}.go"):
        time.sleep(0.005)
    return name

@melra.workflow
def chain() -> None:
    for name in ("first", "stored", "third", "fourth", "held"):
        land(name)

@melra.workflow
def fan() -> None:
    land("stored")
    land.map(["a", "b", "c", "held", "held-too"])

@melra.workflow
def touching() -> None:
    land("first")
    write = {"kind": "file", "action": "write", "path": "out", "content": "text"}
    melra.effect({"goal": "write", "operation": write})
    land("held")

with melra.Engine() as engine:
    workflow = globals()[sys.argv[1]]
    if sys.argv[2] == "start":
        print(engine.start(workflow, run_id="run").wait().status)
    else:
        print(engine.run(workflow, run_id="run").status)
"""
HELD = {"chain": {"held"}, "fan": {"held", "held-too"}, "touching": {"held"}}
KINDS = (StreamKind.RUN, StreamKind.TASK)
STEPS = {"chain": 5, "fan": 6}


def spawn_app(machine, workflow, how="run"):
    (machine.work / "app.py").write_text(APP)
    return machine.spawn("app.py", workflow, how, program=[sys.executable])


def held(machine, workflow, how="run"):
    """Its process, once only the steps that wait to be released are running."""
    process = spawn_app(machine, workflow, how)
    until(lambda: HELD[workflow] <= set(machine.ledger) or process.poll() is not None)
    assert process.poll() is None, process.communicate()
    until(lambda: machine.melra("status")["tasks"].get("running") == len(HELD[workflow]))
    return process


def kill(process):
    process.kill()
    process.communicate()


def rows_in_tail(machine):
    sql = "SELECT count(*) FROM events e JOIN streams s ON stream = id AND e.sequence > s.sequence"
    return machine.sql(sql)[0][0]


def tables(machine):
    return [machine.sql(f"SELECT * FROM {name} ORDER BY 1") for name in ("streams", "tasks")]


def all_that_is_read(machine):
    with opened(machine) as journal, journal.read() as reader:
        ours = tenant_filter_of(journal.keys, str(machine.work), None)
        tenants = (None, ours, ours._replace(client=1), TenantFilter(1))
        ids = [row.id for row in reader.tasks(Window(100))]
        statuses = (None, *map(str, TaskStatus))
        windows = [Window(100, *each) for each in product(statuses, tenants)]
        windows += [Window(2, s, None, before) for s in (None, "running") for before in ids]
        windows += [Window(n, "verified_success") for n in (1, 2)] + [Window(1, "running")]
        rows = reader.projection("run")
        assert reader.tasks(Window(100, None, ours)), "the filter is this workspace's"
        read = {
            "tasks": [reader.task(each) for each in ids],
            "lists": {each: reader.tasks(each) for each in windows},
            "prefixes": [reader.ids_starting(StreamKind.TASK, p[:3], 3) for p in ("", *ids)],
            "counts": [reader.count_by_status(*each) for each in product(KINDS, tenants)],
            "runs": [reader.runs(Window(9, status)) for status in (None, "running")],
            "rows": (reader.stream("run"), rows.stream, set(rows.tasks), reader.count_events()),
        }
    with Runtime(Settings.from_environment(machine.env)) as runtime:
        said = [list_tasks(runtime, Window(2), word) for word in ("land", ids[0], "absent")]
    assert [len(each["tasks"]) for each in said] == [2, 1, 0]
    said += [machine.melra("inspect", ids[0][:13]), machine.melra("log", "verify")]
    return read, said, machine.answers()


@pytest.mark.parametrize(
    ("workflow", "how", "is_killed"),
    [
        ("chain", "run", False),
        ("chain", "start", True),
        ("fan", "start", False),
        ("fan", "run", True),
    ],
)
def test_every_reader_gives_what_it_gives_after_a_rebuild(machine, workflow, how, is_killed):
    machine.task(info())
    process = held(machine, workflow, how)
    if is_killed:
        kill(process)
    stored = tables(machine), machine.events()
    assert rows_in_tail(machine)

    before = all_that_is_read(machine)

    assert (tables(machine), machine.events()) == stored, "looking writes nothing"
    assert len(before[0]["tasks"]) == 1 + STEPS[workflow]
    machine.melra("log", "rebuild")
    assert not rows_in_tail(machine)
    assert all_that_is_read(machine) == before
    machine.release(*HELD[workflow])
    last = spawn_app(machine, workflow, how) if is_killed else process
    assert last.communicate()[0].strip() == DONE
    assert len(machine.ledger) == STEPS[workflow]
    assert machine.melra("log", "verify")["ok"]


@pytest.mark.parametrize("act", ["pause", "cancel"])
def test_anothers_append_writes_the_rows_of_the_tail(machine, act):
    process = held(machine, "chain")
    assert rows_in_tail(machine)
    before = machine.events()

    acting = machine.spawn("workflow", act, "run")

    until(lambda: machine.events() != before)
    statuses = sorted(status for (status,) in machine.sql("SELECT status FROM tasks"))
    assert (rows_in_tail(machine), statuses) == (0, ["running", *["verified_success"] * 4])
    machine.release("held")
    process.communicate()
    acting.communicate()
    assert machine.melra("log", "verify")["ok"]


def test_the_next_owner_writes_the_rows_that_a_killed_one_left(machine):
    kill(held(machine, "chain"))

    assert spawn_app(machine, "chain").communicate()[0].strip() == DONE

    assert machine.sql("SELECT status FROM tasks") == [("verified_success",)] * 5
    assert machine.melra("log", "verify")["ok"]


def test_an_owner_that_lets_go_leaves_no_tail(machine):
    run_id = machine.plan(node("a", info()), node("b", info(), "a"))

    machine.melra("workflow", "advance", run_id)

    assert not rows_in_tail(machine)


def test_a_time_of_the_wrong_type_in_a_tail_breaks_no_list(machine, database):
    kill(held(machine, "chain"))
    harm = "at + 1" if database else "'text'"
    machine.sql(
        f"UPDATE events SET at = {harm} WHERE position = (SELECT max(position) FROM events)"
    )

    assert [run["id"] for run in machine.melra("workflow", "list")["workflows"]] == ["run"]
    assert len(machine.melra("tasks")["tasks"]) >= 4
    assert machine.code("workflow", "inspect", "run") == "log_damaged"


def test_a_backup_has_the_tail(machine):
    held(machine, "chain")
    before = machine.melra("tasks")
    (home := machine.root / "restored").mkdir(mode=0o700)

    machine.melra("log", "backup", "--without-key", home / "melra.sqlite")

    key = (machine.home / "payload.key").read_text()
    machine.env |= {"MELRA_HOME": str(home), "MELRA_PAYLOAD_KEY": key, "MELRA_DATABASE_URL": ""}
    assert machine.melra("tasks") == before
    assert machine.melra("log", "verify")["ok"]


def test_a_copy_has_the_tail_and_is_refused_while_a_step_in_one_runs(machine, database, cluster):
    target = "sqlite:" if database else cluster.new_database().url()
    process = held(machine, "chain")
    assert machine.code("log", "copy", "--to", target) == "store_in_use"
    kill(process)
    before = machine.answers()[1:]

    machine.melra("log", "copy", "--to", target)

    machine.env["MELRA_DATABASE_URL"] = "" if database else target
    assert machine.answers()[1:] == before
    assert spawn_app(machine, "chain").communicate()[0].strip() == DONE
    assert len(machine.ledger) == 5
    assert machine.melra("log", "verify")["ok"]


def test_a_damaged_run_that_is_abandoned_keeps_the_tasks_of_its_tail(machine):
    kill(held(machine, "chain"))
    machine.sql("UPDATE events SET at = at + 1 WHERE stream = 'run' AND sequence = 1")
    before = machine.melra("status")["tasks"]

    machine.melra("workflow", "abandon", "run", "--reason", "bit rot")

    assert machine.melra("status")["tasks"] == before == {"running": 1, "verified_success": 4}


def test_a_task_that_uses_a_grant_is_never_in_a_tail(machine):
    grant = {"id": "few", "capability": "python.call", "effects": ["mutate"], "maxOperations": 9}
    machine.policy(capabilities=[grant])

    held(machine, "chain")

    assert machine.sql("SELECT count(grant_used) FROM tasks") == [(5,)]
    assert not rows_in_tail(machine)


def test_a_task_that_touches_a_file_or_counts_for_the_breaker_is_never_in_a_tail(machine):
    machine.policy(preapproved=[{"capability": each} for each in ("file.write", "python.call")])

    held(machine, "touching")

    sql = "SELECT status, target IS NOT NULL FROM tasks JOIN touches ON id = task"
    assert set(machine.sql(sql)) == {("verified_success", True)}
    assert rows_in_tail(machine) == 1, "only the intent of the last step"


def test_a_batch_of_rows_that_fails_is_written_with_a_later_commit(machine, monkeypatch):
    project, failed = Queries.project, threading.Event()

    def unless_in_a_batch(self, projection):
        if projection.tasks and not failed.is_set():
            failed.set()
            raise StoreError("store_full", "no room")
        project(self, projection)

    step = melra.mutation(name="waits_for_the_batch")(lambda waits: waits and failed.wait(60))
    monkeypatch.setattr(Queries, "project", unless_in_a_batch)
    with melra.Engine(machine.home) as engine:
        assert engine.run(melra.workflow(name="two")(lambda: step(False) or step(True))).result
    assert machine.melra("log", "verify")["problems"] == []
