"""`melra log copy` leaves no memory behind."""

import pytest

from tests.engine.harness import QuickMachine
from tests.memory.test_governed import memory
from tests.upkeep.stores import kill_after
from tests.upkeep.test_backup import restore
from tests.upkeep.test_memories import back_up, listed, put

URL = "MELRA_DATABASE_URL"


@pytest.fixture
def shared(tmp_path, database):
    made = QuickMachine(tmp_path, database)
    yield made
    made.close()


def go_to(machine, home):
    key = (machine.home / "payload.key").read_text()
    machine.env |= {URL: "", "MELRA_HOME": str(home), "MELRA_PAYLOAD_KEY": key}


def test_they_go_to_another_home_and_the_report_says_what_does_not(shared):
    put(shared, "kept")
    moved = shared.melra("log", "copy", "--to", f"sqlite://{shared.root}/new")
    assert {"the policy", "other hosts' memories"} <= set(moved["leftOut"])
    go_to(shared, shared.root / "new")
    assert listed(shared) == ["kept"]


def test_what_changes_after_a_killed_move_goes_with_the_next(shared):
    put(shared, "kept", "doomed")
    moving = ["log", "copy", "--to", f"sqlite://{shared.root}/new"]
    kill_after(shared, "melra.log.shelves.copy", 1, *moving)
    shared.task(memory("delete", id="doomed"), "--yes")
    put(shared, "later")
    shared.melra(*moving)
    go_to(shared, shared.root / "new")
    assert listed(shared) == ["later", "kept"]


def test_a_restored_backup_keeps_them_when_it_is_moved_to_a_server(tmp_path, database):
    local = QuickMachine(tmp_path)
    put(local, "kept")
    back_up(local, copy := tmp_path / "backup")
    restore(local, copy)
    local.melra("log", "copy", "--to", database.url())
    local.env[URL] = database.url()
    assert listed(local) == ["kept"]
