import shutil
import stat

import pytest

from melra.log import backup
from melra.log.sqlite.database import WalDatabase
from tests.engine.harness import DONE
from tests.support.documents import effect, node, typed
from tests.upkeep.stores import finish_runs, kept_busy, kill_after, limited


@pytest.fixture
def copy(machine):
    (machine.root / "backups").mkdir()
    return machine.root / "backups" / "it's monday?.sqlite"


def restore(machine, copy):
    """As the docs say to. The machine then uses the new home."""
    (home := machine.root / f"{machine.home.name}-restored").mkdir(mode=0o700)
    shutil.copy(copy, home / "melra.sqlite")
    shutil.copy(machine.home / "payload.key", home)
    machine.home, machine.env["MELRA_HOME"] = home, str(home)
    machine.database = machine.env["MELRA_DATABASE_URL"] = ""


@pytest.mark.both_stores
def test_unfinished_runs_are_paused_in_the_copy_alone_and_say_why(machine, copy, database):
    finish_runs(machine, "done")
    planned, paused = (machine.plan(node("a", effect(name))) for name in ("planned", "paused"))
    machine.melra("workflow", "pause", paused)
    asking = machine.run(typed("go", "human_input", prompt="Go on?"), exit=4)["id"]
    running = machine.plan(node("held", effect("held", hold=True)))
    machine.start(running, "held")
    before = machine.events()

    report = machine.melra("log", "backup", "--without-key", copy)

    assert machine.events() == before
    assert (report["pausedWorkflows"], report["bytes"]) == (4, copy.stat().st_size)
    assert report["key"] == str(machine.home / "payload.key")
    assert (list(copy.parent.iterdir()), stat.S_IMODE(copy.stat().st_mode)) == ([copy], 0o600)
    restore(machine, copy)
    for _ in range(2):
        assert machine.melra("log", "verify")["ok"]
        assert machine.inspect("done")["status"] == DONE
        for run in map(machine.inspect, (planned, paused, asking, running)):
            assert run["status"] == "paused"
            assert "restored_from_backup" in str(run["error"])
        assert machine.sql("SELECT id FROM streams WHERE due_at IS NOT NULL") == []
        machine.melra("log", "rebuild")
    for run_id in (running, planned) if database else ():
        assert machine.code("workflow", "resume", run_id) == "workflow_on_other_host"
        machine.melra("workflow", "rehost", run_id)
    assert machine.resume(running, exit=2)["status"] == "recovery_required"
    assert machine.resume(planned)["status"] == DONE
    assert machine.ledger == ["held", "planned"]


def test_a_copy_made_amid_writes_has_all_that_was_acknowledged(machine, copy):
    with kept_busy(machine) as finished:
        acknowledged = list(finished)
        machine.melra("log", "backup", "--without-key", copy, cwd=machine.work)

    restore(machine, copy)
    assert machine.melra("log", "verify")["ok"]
    assert {machine.inspect(run_id)["status"] for run_id in acknowledged} == {DONE}


def test_a_run_that_the_derived_tables_have_lost_is_paused_too(machine, copy):
    run_id = machine.plan(node("a", effect("a")))
    machine.sql("DELETE FROM streams WHERE id = ?", run_id)

    machine.melra("log", "backup", "--without-key", copy)

    restore(machine, copy)
    machine.melra("log", "rebuild")
    assert machine.inspect(run_id)["status"] == "paused"


def test_the_copy_does_not_open_without_the_key(machine, copy):
    finish_runs(machine, "done")
    machine.melra("log", "backup", "--without-key", copy)
    restore(machine, copy)
    (machine.home / "payload.key").unlink()

    assert machine.code("status") == "payload_key_missing"


@pytest.mark.parametrize(
    "function", ["melra.log.sqlite.store.SqliteStore.copy_to", "melra.log.backup._pause_unfinished"]
)
def test_a_kill_leaves_no_backup_and_the_next_one_tidies_up(machine, copy, function):
    machine.plan(node("a", effect("a")))

    kill_after(machine, function, 1, "log", "backup", copy)

    assert [path.name[0] for path in copy.parent.iterdir()] == ["."]
    machine.melra("log", "backup", "--without-key", copy)
    assert list(copy.parent.iterdir()) == [copy]


def test_one_backup_does_not_tidy_away_another_that_is_under_way(machine, copy):
    finish_runs(machine, "done")
    with backup._staging(copy.parent) as staged:
        machine.melra("log", "backup", "--without-key", copy)
        assert staged.exists()


def test_a_full_disk_leaves_nothing(machine, copy):
    finish_runs(machine, "done")

    said = machine.error("log", "backup", copy, **limited("RLIMIT_FSIZE", 40_000))

    assert said.startswith(f"melra: backup_failed: cannot write {copy}: the disk is full")
    assert list(copy.parent.iterdir()) == []


def test_a_copy_whose_pauses_did_not_reach_its_file_is_not_published(machine, copy, monkeypatch):
    machine.plan(node("a", effect("a")))
    monkeypatch.setattr(WalDatabase, "_prepare_to_close", lambda database: None)

    assert machine.code("log", "backup", copy) == "backup_failed"
    assert list(copy.parent.iterdir()) == []


def test_a_store_with_a_broken_page_is_not_passed_off_as_a_backup(machine, copy):
    finish_runs(machine, "done")
    ((page,),) = machine.sql("SELECT rootpage FROM sqlite_schema WHERE name = 'touches'")
    with (machine.home / "melra.sqlite").open("r+b") as file:
        file.seek((page - 1) * machine.sql("PRAGMA page_size")[0][0])
        file.write(bytes(100))

    assert machine.code("log", "backup", copy) == "log_damaged"
    assert list(copy.parent.iterdir()) == []


def test_bad_paths_are_refused_by_name(machine, copy):
    assert machine.code("log", "backup", copy) == "store_missing"
    finish_runs(machine, "done")
    copy.write_text("precious")
    (link := copy.with_name("link")).symlink_to("nowhere")

    for taken in (copy, copy.parent, link, machine.home / "melra.sqlite", ""):
        assert machine.code("log", "backup", taken) == "backup_exists"
    for unusable in (copy / "inside", copy.parent / "no" / "folder", copy.with_name("x" * 300)):
        assert machine.code("log", "backup", unusable) == "backup_failed"
    assert (copy.read_text(), set(copy.parent.iterdir())) == ("precious", {copy, link})
