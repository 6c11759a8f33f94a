"""The home is deleted, moved or restored under a live engine."""

import shutil
from contextlib import closing

import pytest

import melra
from melra.effects.memory import shelf
from melra.log.opening import Location, create_store, open_journal
from melra.log.sealing import Keys
from tests.log.neighbours import from_another_process
from tests.support.documents import definition, info, node

FILES = ["melra.sqlite", "melra.sqlite-wal", "melra.sqlite-shm"]
ONE_READ = definition(node("a", info()))


def restore(home):
    shutil.copytree(home.rename(home.with_name("old")), home)


def renew(path):
    shutil.copy(path, path.with_name("copy")).replace(path)


HARMS = {
    "home deleted": shutil.rmtree,
    "home moved": lambda home: home.rename(home.with_name("moved")),
    "home restored": restore,
    **{f"{name} deleted": lambda home, name=name: (home / name).unlink() for name in FILES},
    **{f"{name} replaced": lambda home, name=name: renew(home / name) for name in FILES},
}


@pytest.mark.parametrize("harm", HARMS)
def test_nothing_more_is_dispatched_or_acknowledged(tmp_path, harm):
    home, charges = tmp_path / "home", []

    @melra.read
    def meddle() -> None:
        HARMS[harm](home)

    @melra.mutation
    def charge() -> None:
        charges.append(1)

    @melra.workflow
    def bill() -> None:
        meddle()
        charge()

    with melra.Engine(home) as engine:
        with pytest.raises(melra.MelraError, match=r"store_replaced: .*melra.sqlite.* Stop every"):
            engine.run(bill)
        with pytest.raises(melra.MelraError, match="store_replaced"):
            engine.plan(ONE_READ)
    assert charges == []


@pytest.mark.parametrize("harm", HARMS)
def test_neither_a_commit_under_way_nor_an_earlier_one_is_called_durable(tmp_path, harm):
    create_store(place := Location(tmp_path / "home"))
    with closing(open_journal(place)) as journal:
        journal.sync()
        with pytest.raises(melra.MelraError, match="store_replaced"), journal.write(synced=True):
            HARMS[harm](place.home)
        with pytest.raises(melra.MelraError, match="store_replaced"):
            journal.sync()


@pytest.mark.parametrize("names", [FILES[1:], FILES[1:2], FILES[2:]], ids=["both", "wal", "shm"])
def test_a_deleted_wal_keeps_others_out_until_its_engine_has_saved_it(tmp_path, names):
    with melra.Engine(tmp_path) as engine:
        engine.plan(ONE_READ, run_id="acknowledged")
        for name in names:
            (tmp_path / name).unlink()
        with pytest.raises(melra.MelraError, match=r"store_replaced.*Stop that process"):
            melra.Engine(tmp_path)
    with melra.Engine(tmp_path) as engine:
        assert engine.get("acknowledged").status == "planned"


def test_closing_leaves_the_wal_of_a_restored_home_alone(tmp_path):
    with melra.Engine(home := tmp_path / "home") as engine:
        engine.plan(ONE_READ)
        renew(home / FILES[1])
        before = (home / FILES[1]).read_bytes()
    assert (home / FILES[1]).read_bytes() == before


def test_an_older_copy_that_is_written_over_the_files_is_noticed(tmp_path):
    with melra.Engine(home := tmp_path / "home") as engine:
        engine.plan(ONE_READ)
        shutil.copytree(home, tmp_path / "copy")
        engine.plan(ONE_READ, run_id="forgotten")
        shutil.copytree(tmp_path / "copy", home, dirs_exist_ok=True)
        for _ in range(2):
            with pytest.raises(melra.MelraError, match=r"store_replaced.*older copy"):
                engine.plan(ONE_READ, run_id="forgotten")
    assert from_another_process(home / FILES[0], "PRAGMA integrity_check") == "[('ok',)]"


def test_a_change_to_memories_that_went_to_a_deleted_file_is_not_called_done(tmp_path):
    with (  # noqa: PT012
        pytest.raises(melra.MelraError, match="store_replaced"),
        shelf.opened(tmp_path, Keys(bytes(32)), "scope", writing=True) as memories,
    ):
        memories.note_change("task", {})
        renew(tmp_path / "memory" / "scope.sqlite")
