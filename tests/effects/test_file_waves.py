"""Changes that are made together share their syncs, and none relies on a sync that is to come."""

import errno
import os
import stat
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from melra import disk
from melra.effects import company
from melra.effects.company import COMPANY, Company
from tests.effects.bench import tree
from tests.support.documents import file, node, write
from tests.support.machine import until

WIDTH = 8


@pytest.fixture
def late(monkeypatch):
    """Those that were given up on. Patience is so long that a slow machine makes nobody late."""
    found, go_on = [], Company._go_on

    def noting(self):
        found.extend(self._awaited)
        go_on(self)

    COMPANY.reset()
    monkeypatch.setattr(company, "_PATIENCE_SECONDS", 30)
    monkeypatch.setattr(Company, "_go_on", noting)
    return found


def syncs_of(machine, monkeypatch, nodes):
    """Leaves out the log's."""
    run_id, made, sync = machine.plan(*nodes), [], disk.sync

    def counted(descriptor):
        made.append("directory" if stat.S_ISDIR(os.fstat(descriptor).st_mode) else "file")
        sync(descriptor)

    monkeypatch.setattr(disk, "sync", counted)
    monkeypatch.setattr("melra.engine.driver._WAVE_SECONDS", 30)
    assert machine.resume(run_id)["status"] == "verified_complete"
    return Counter(made)


@pytest.mark.parametrize(("are_new", "shared"), [(True, 3), (False, 2)])
def test_in_a_wave_only_the_content_has_a_sync_of_its_own(
    machine, monkeypatch, late, are_new, shared
):
    names = [f"n{number}" for number in range(WIDTH)]
    for name in () if are_new else names:
        (machine.work / name).write_text("old")
    made = syncs_of(machine, monkeypatch, [node(name, write(name)) for name in names])
    assert (made, late) == ({"file": WIDTH, "directory": shared}, [])
    assert {(machine.work / name).read_text() for name in names} == {"text"}
    assert tree(machine.home / "attempts") == {}


def test_a_wave_of_directories_shares_the_sync_of_its_traces(machine, monkeypatch, late):
    """Each syncs its own name at once, since a write that finds it made relies on that."""
    nodes = [node(f"n{number}", file("mkdir", f"n{number}")) for number in range(WIDTH)]
    assert (syncs_of(machine, monkeypatch, nodes), late) == ({"directory": 1 + WIDTH}, [])


def test_a_chain_waits_for_nobody(machine, monkeypatch, late):
    nodes = [node("a", write("a")), node("b", write("b"), "a")]
    assert (syncs_of(machine, monkeypatch, nodes), late) == ({"file": 2, "directory": 6}, [])


def test_one_that_never_comes_is_waited_for_once(bench, monkeypatch, late):
    monkeypatch.setattr(company, "_PATIENCE_SECONDS", 0.001)
    COMPANY.expect("never started")
    bench.perform(write("a"))
    assert late == ["never started"]


def test_one_that_fails_lets_the_rest_go_on(bench, late):
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(KeyError), COMPANY.joined("failing"):  # noqa: PT012
            writing = pool.submit(bench.perform, write("a"))
            until(lambda: COMPANY._arrived)
            raise KeyError
        assert writing.result()["written"]
    assert late == []


def test_a_write_waits_for_the_sync_of_a_parent_that_another_is_making(bench, monkeypatch):
    is_syncing, second_has_come, order = threading.Event(), threading.Event(), []

    class Noted:
        lock = threading.Lock()

        def __enter__(self):
            if is_syncing.is_set():
                second_has_come.set()
            self.lock.acquire()

        def __exit__(self, *error):
            self.lock.release()

    def sync(descriptor):
        if os.path.samestat(os.fstat(descriptor), bench.work.stat()):
            is_syncing.set()
            assert second_has_come.wait(60)
            order.append("the parent's name")
        else:
            order.append("anything else")

    monkeypatch.setattr(disk, "sync", sync)
    monkeypatch.setattr("melra.workspace.MAKING_A_DIRECTORY", Noted())
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(bench.perform, write("new/a"))
        assert is_syncing.wait(60)
        bench.perform(write("new/b"))
        first.result()
    assert order[0] == "the parent's name"


def test_a_parent_whose_sync_fails_is_not_left_for_another_to_rely_on(bench, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.EIO, "lost")

    monkeypatch.setattr(disk, "sync", fail)
    assert bench.failure(write("new/a")).no_effect
    assert tree(bench.work) == {}
