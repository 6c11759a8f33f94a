"""Power cuts and disk errors break no promise, and the campaigns notice when one is broken."""

import os
from random import Random

import apsw
import pytest

from crash_tests.power import campaign, disk_error_campaign
from crash_tests.power.machine import first_moment, scratch_site
from crash_tests.power.medium import ROOT, Chance, Medium, Slot, Write, everything, nothing
from crash_tests.power.trial import Trial
from crash_tests.power.workloads import WORKLOADS
from crash_tests.tally import Breach
from melra import disk
from melra.effects.attempt import Attempt
from melra.engine.committer import Committer, Proposal
from melra.errors import StoreError
from melra.log.sqlite.writes import Queries


def workload(name):
    return next(each for each in WORKLOADS if each.name == name)


def finds(breach, run_campaign, name):
    tallies = (run_campaign(20, seed, [workload(name)]) for seed in range(30))
    return any(tally.count(breach) for tally in tallies)


@pytest.mark.parametrize(("run_campaign", "size"), [(campaign, 200), (disk_error_campaign, 60)])
def test_no_promise_is_broken(run_campaign, size):
    before = apsw.vfs_names(), list(apsw.connection_hooks), disk.sync
    tally = run_campaign(size, seed=1)
    assert tally.violations == []
    assert tally.crash_points == tally.completed + tally.parked == size
    assert tally.completed > tally.parked
    assert (apsw.vfs_names(), apsw.connection_hooks, disk.sync) == before


def test_intents_that_are_not_synced_are_caught(monkeypatch):
    def unsynced(stream, commands, synced, epoch):
        return Proposal(stream, commands, False, epoch)

    monkeypatch.setattr("melra.engine.admission.Proposal", unsynced)
    assert finds(Breach.UNLOGGED_EFFECT, campaign, "a Python map")
    assert finds(Breach.UNLOGGED_EFFECT, disk_error_campaign, "a Python map")


def test_acknowledgements_that_are_not_synced_are_caught(monkeypatch):
    def append(committer, stream, *commands):
        return committer.commit(Proposal(stream, commands, synced=False))

    monkeypatch.setattr(Committer, "append", append)
    assert finds(Breach.LOST_ACKNOWLEDGEMENT, campaign, "an answer and an approval")


@pytest.mark.long
def test_a_trace_that_is_not_synced_as_its_attempt_begins_is_caught(monkeypatch):
    def begin(attempt, leader=None):
        for descriptor in attempt.inheritable:
            os.ftruncate(descriptor, 0)

    monkeypatch.setattr(Attempt, "begin", begin)
    assert finds(Breach.DUPLICATE, campaign, "commands")


def test_a_file_change_that_is_not_synced_is_caught(monkeypatch):
    class Forgetful:
        sync = staticmethod(lambda descriptor: None)

    monkeypatch.setattr("melra.effects.file.changes.disk", Forgetful)
    assert finds(Breach.FALSE_SUCCESS, campaign, "file changes")


def test_a_dispatch_after_a_failed_commit_is_caught(monkeypatch):
    def run(queries, sql, *values, run=Queries.run):
        try:
            return run(queries, sql, *values)
        except StoreError:
            if sql != "COMMIT":
                raise

    monkeypatch.setattr(Queries, "run", run)
    # Otherwise the engine would notice that the log has gone back, and stop.
    monkeypatch.setattr(Queries, "note_commit", lambda queries: None)
    assert finds(Breach.UNLOGGED_EFFECT, disk_error_campaign, "a Python map")


def test_a_disk_error_without_a_name_is_caught(monkeypatch):
    monkeypatch.setattr("melra.log.sqlite.reads.translate", lambda error, path: error)
    assert finds(Breach.BROKEN_RULE, disk_error_campaign, "a Python map")


def test_the_medium_sees_every_byte_and_the_wal_restarts():
    files = workload("file changes")
    _, medium, record = first_moment(files)
    with scratch_site() as site:
        trial = Trial(site, files, 8, "")
        with trial.powered(medium, record) as machine:
            trial.operate(machine)
            last = machine.mark("the end")
            real = contents(site.disk)
        with trial.powered(last.medium.after_cut(everything, everything), record):
            assert contents(site.disk) == real
    assert {"melra.sqlite", "melra.sqlite-wal", "moved.txt"} <= {path.name for path in real}
    wal = next(inode for slot, inode in last.medium.names.items() if slot.name.endswith("-wal"))
    versions = (each.medium.files[wal] for each in machine.moments if wal in each.medium.files)
    assert len({version.synced[:32] for version in versions if version.synced}) > 2


def contents(root):
    files = (path for path in root.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if not path.name.endswith("-shm")}


def test_a_cut_drops_tears_and_reorders_only_what_is_unsynced():
    medium = Medium()
    inode = medium.names[Slot(ROOT, "file")] = medium.create(is_directory=False)
    medium.write(inode, Write(0, b"s" * 1536))
    medium.sync(inode)
    medium.write(inode, Write(512, b"a" * 1024), Write(512, b"b" * 1024))
    chance = Chance(Random(1))
    left = {medium.after_cut(chance.writes, nothing).files[inode].synced for _ in range(1000)}
    assert {content[:512] for content in left} == {b"s" * 512}
    sectors = {(content[512:1024], content[1024:]) for content in left}
    s, a, b = (letter * 512 for letter in (b"s", b"a", b"b"))
    assert {(s, s), (a, a), (b, b), (a, s), (a, b)} <= sectors
    assert any(set(first) == set(b"ab") for first, _ in sectors)


def test_a_name_lasts_once_its_directory_is_synced_and_a_rename_is_never_halved():
    medium, old, new = Medium(), Slot(ROOT, "old"), Slot(ROOT, "new")
    inode = medium.create(is_directory=False)
    medium.unsynced_changes = ({old: inode}, {old: None, new: inode})
    medium.sync(inode)
    chance = Chance(Random(1))
    left = {tuple(medium.after_cut(nothing, chance.changes).names) for _ in range(100)}
    assert left == {(), (old,), (new,)}
    medium.sync(ROOT)
    assert medium.after_cut(nothing, nothing).names == {new: inode}
