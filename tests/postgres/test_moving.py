"""`melra log copy`. Whatever happens, no two copies can both run."""

import signal
import sys

import pytest

from melra.errors import MelraError
from tests.engine.harness import DONE, QuickMachine
from tests.support.documents import effect, info, node, typed, undo
from tests.support.machine import ROOT, until
from tests.support.postgres import PASSWORD

DYING = [sys.executable, ROOT / "tests/upkeep/dying.py"]
URL = "MELRA_DATABASE_URL"


@pytest.fixture
def local(tmp_path):
    """On SQLite, until it is told otherwise."""
    (tmp_path / "local").mkdir()
    made = QuickMachine(tmp_path / "local")
    yield made
    made.close()


def waiting_run(machine):
    nodes = typed("go", "human_input", prompt="Go on?"), node("a", effect("a"), "go")
    return machine.resume(machine.plan(*nodes), exit=4)["id"]


def said(machine):
    """All but the status, which names the store and counts its own events."""
    return machine.answers()[1:]


def can_run(machine, url):
    machine.env[URL] = url
    return machine.call("run", "--request", machine.save(info())).returncode == 0


def test_a_store_goes_there_and_back_whole(local, database):
    local.run(node("x", effect("x")), undo("x"), node("y", effect("y", exit=1), "x"), exit=2)
    waiting, (parked, doubted) = waiting_run(local), local.parked(node("p", effect("p")))
    before = said(local)

    moved = local.melra("log", "copy", "--to", database.url())

    assert (moved["ok"], PASSWORD in str(moved)) == (True, False)
    assert local.code("workflow", "resume", waiting, "--input", "go=yes") == "store_moved"
    assert local.code("worker") == "store_moved"
    assert local.melra("log", "verify")["ok"]
    local.env[URL] = database.url()
    assert said(local) == before
    assert local.resume(waiting, "--input", "go=yes")["status"] == DONE

    before = said(local)
    local.melra("log", "copy", "--to", "sqlite:")

    assert local.code("workflow", "resume", parked) == "store_moved"
    del local.env[URL]
    assert said(local) == before
    local.melra("resolve", doubted, "--as", "not-applied")
    assert local.resume(parked)["status"] == DONE
    assert local.ledger == ["x", "y", "undo-x", "a", "p"]


def test_the_home_that_moved_it_is_still_the_host_of_its_runs(local, machine, database):
    run_id = waiting_run(local)

    local.melra("log", "copy", "--to", database.url())

    machine.env["MELRA_PAYLOAD_KEY"] = (local.home / "payload.key").read_text()
    assert machine.code("workflow", "resume", run_id) == "workflow_on_other_host"


def test_pruned_ids_stay_taken(local, database):
    path = local.save({"name": "test", "nodes": [node("a", effect("a"))]})
    local.melra("workflow", "run", path, "--id", "once", "--yes")
    local.melra("log", "prune", "--older-than", "0s")

    local.melra("log", "copy", "--to", database.url())

    local.env[URL] = database.url()
    assert local.code("workflow", "run", path, "--id", "once", "--yes") == "workflow_pruned"


def test_an_engine_that_had_the_old_store_open_runs_nothing_more(local, database):
    run_id = waiting_run(local)

    with local.open_engine() as engine:
        local.melra("log", "copy", "--to", database.url())

        with pytest.raises(MelraError, match="store_moved"):
            engine.answer(run_id, "go", "yes")


def test_workers_that_were_left_running_notice_the_move(machine, database):
    machine.env[URL], machine.database = "", None
    run_id = machine.asking(node("a", effect("a"), "go"))
    machine.worker()
    machine.env[URL] = database.url()
    machine.worker()
    machine.env[URL] = ""

    machine.melra("log", "copy", "--to", database.url())

    machine.env[URL], machine.database = database.url(), database
    machine.answer(run_id)
    machine.reaches(run_id)
    until(lambda: any("store_moved" in each for each in machine.errors(None)))


def test_what_a_worker_has_declared_in_the_target_is_no_obstacle(local, machine, database):
    local.env["MELRA_PAYLOAD_KEY"] = (machine.home / "payload.key").read_text()
    run_id = waiting_run(local)
    (app := machine.home / "declaring.py").write_text(
        "import melra\n"
        "@melra.schedule('0 0 29 2 *')\n"
        "@melra.workflow(limit=melra.Limit('one', concurrency=1))\n"
        "def seldom(at): ...\n"
    )
    machine.worker_process("--app", str(app))
    until(
        lambda: machine.melra("limits")["limits"] and machine.melra("schedule", "list")["schedules"]
    )

    assert local.melra("log", "copy", "--to", database.url())["ok"]

    assert machine.inspect(run_id)["status"] == "awaiting_input"


def test_a_mistyped_command_does_not_echo_the_password(local, database):
    assert PASSWORD not in local.error("log", "copy", "--to", "sqlite:", database.url())


def test_it_is_refused_while_a_step_runs(local, database):
    run_id = local.plan(node("a", effect("a", hold=True)))
    process = local.start(run_id, "a")

    assert local.code("log", "copy", "--to", database.url()) == "store_in_use"

    local.release("a")
    assert process.wait() == 0
    assert local.melra("log", "copy", "--to", database.url())["ok"]


def test_another_stores_runs_are_never_overwritten(local, machine, database):
    local.env["MELRA_PAYLOAD_KEY"] = (machine.home / "payload.key").read_text()
    mine, theirs = waiting_run(local), waiting_run(machine)

    assert local.code("log", "copy", "--to", database.url()) == "copy_target_taken"

    assert local.inspect(mine)["status"] == machine.inspect(theirs)["status"] == "awaiting_input"


def test_a_store_that_has_moved_cannot_be_copied_to_a_second_place(local, database, cluster):
    waiting_run(local)
    local.melra("log", "copy", "--to", database.url())

    assert local.code("log", "copy", "--to", cluster.new_database().url()) == "store_moved"
    database.sql(f"DROP SCHEMA {database.schema} CASCADE")
    assert local.code("log", "copy", "--to", database.url()) == "store_moved"


@pytest.mark.parametrize(
    ("target", "code"),
    [
        ("sqlite:", "copy_target_invalid"),
        ("sqlite:///tmp/other.db", "database_url_invalid"),
        ("sqlite:relative", "database_url_invalid"),
        ("/a/path", "database_url_invalid"),
    ],
)
def test_a_target_that_makes_no_sense(local, target, code):
    waiting_run(local)

    assert local.code("log", "copy", "--to", target) == code


def test_from_postgresql_to_a_new_home_with_its_key(machine, tmp_path):
    run_id = waiting_run(machine)

    moved = machine.melra("log", "copy", "--to", f"sqlite://{tmp_path / 'new'}")

    assert "MELRA_PAYLOAD_KEY" in str(moved["next"])
    key = (machine.home / "payload.key").read_text()
    machine.env |= {URL: "", "MELRA_HOME": str(tmp_path / "new"), "MELRA_PAYLOAD_KEY": key}
    assert machine.code("workflow", "resume", run_id) == "workflow_on_other_host"
    machine.melra("workflow", "rehost", run_id)
    assert machine.resume(run_id, "--input", "go=yes")["status"] == DONE


def test_a_step_from_another_host_is_still_in_doubt_back_on_sqlite(fleet, machine, other):
    fleet.held_at("before-one", other, "fleet_checked")
    other.proxy.block()

    machine.melra("log", "copy", "--to", "sqlite:")

    del machine.env[URL]
    assert machine.finish("fleet_checked") == "recovery_required"
    assert fleet.ledger == []


@pytest.mark.parametrize("there", [True, False], ids=["to PostgreSQL", "to SQLite"])
@pytest.mark.parametrize(
    ("after", "old_runs", "new_runs"),
    [("transfer", True, False), ("_retire", False, False), ("_copy", False, True)],
)
def test_a_kill_midway_is_mended_by_copying_again(
    local, database, there, after, old_runs, new_runs
):
    old, new = ("", database.url()) if there else (database.url(), "")
    local.env |= {URL: old, "MELRA_PAYLOAD_KEY": "C" * 43}
    run_id, copying = waiting_run(local), ("log", "copy", "--to", new or "sqlite:")

    killed = local.call(f"melra.log.moving.{after}", 1, *copying, program=map(str, DYING))

    assert killed.returncode == -signal.SIGKILL
    assert (can_run(local, new), can_run(local, old)) == (new_runs, old_runs)
    assert local.melra(*copying)["ok"]
    assert (can_run(local, old), can_run(local, new)) == (False, True)
    assert local.resume(run_id, "--input", "go=yes")["status"] == DONE
    assert local.ledger == ["a"]
