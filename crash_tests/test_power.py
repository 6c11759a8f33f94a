"""Power cuts and disk errors break no promise, and the campaigns notice when one is broken."""

import os
import tarfile
from random import Random

import apsw
import pytest

from crash_tests.power import campaign, disk_error_campaign
from crash_tests.power.judge import journal_of
from crash_tests.power.machine import Record, first_moment, powered, scratch_site
from crash_tests.power.medium import ROOT, Chance, File, Medium, Slot, Write, everything, nothing
from crash_tests.power.trial import Trial
from crash_tests.power.workloads import WORKLOADS
from crash_tests.tally import Breach
from melra import disk
from melra.effects.attempt import Attempt
from melra.engine.committer import Committer
from melra.engine.proposals import Proposal
from melra.errors import StoreError
from melra.log import upkeep
from melra.log.sqlite.store import SqliteStore
from tests.format.frozen import archive_of

WAVE = "a wave of file changes"


def workload(name):
    return next(each for each in WORKLOADS if each.name == name)


def finds(breach, run_campaign, name, first=0):
    """The search goes round from `first`, where it was last seen to end."""
    seeds = (*range(first, 30), *range(first))
    tallies = (run_campaign(20, seed, [workload(name)]) for seed in seeds)
    return any(tally.count(breach) for tally in tallies)


@pytest.mark.parametrize(
    ("run_campaign", "size"),
    [
        (campaign, 100),
        (disk_error_campaign, 30),
        pytest.param(campaign, 200, marks=pytest.mark.long),
        pytest.param(disk_error_campaign, 60, marks=pytest.mark.long),
    ],
)
def test_no_promise_is_broken(run_campaign, size):
    before = apsw.vfs_names(), list(apsw.connection_hooks), disk.sync
    tally = run_campaign(size, seed=1)
    assert tally.violations == []
    assert tally.crash_points == tally.completed + tally.parked == size
    assert tally.completed > tally.parked
    assert (apsw.vfs_names(), apsw.connection_hooks, disk.sync) == before


def test_intents_that_are_not_synced_are_caught(monkeypatch):
    def unsynced(stream, commands, synced, *owner):
        return Proposal(stream, commands, False, *owner)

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


@pytest.mark.parametrize(("run_campaign", "size"), [(campaign, 60), (disk_error_campaign, 20)])
def test_a_wave_that_shares_its_syncs_breaks_no_promise(run_campaign, size):
    assert run_campaign(size, 1, [workload(WAVE)]).violations == []


@pytest.mark.parametrize(
    ("module", "breach", "first"),
    [("attempt", Breach.DUPLICATE, 10), ("file.changes", Breach.FALSE_SUCCESS, 0)],
)
def test_a_wave_that_lacks_a_shared_sync_is_caught(monkeypatch, module, breach, first):
    monkeypatch.setattr(f"melra.effects.{module}.sync_directory", lambda descriptor: None)
    assert finds(breach, campaign, WAVE, first)


def test_a_dispatch_after_a_failed_commit_is_caught(monkeypatch):
    def commit(store, commit=SqliteStore.commit):
        # A commit that has failed is not counted, so the engine cannot see that the log went back.
        try:
            commit(store)
        except StoreError:
            store.roll_back()

    monkeypatch.setattr(SqliteStore, "commit", commit)
    assert finds(Breach.UNLOGGED_EFFECT, disk_error_campaign, "a Python map")


def test_a_disk_error_without_a_name_is_caught(monkeypatch):
    monkeypatch.setattr("melra.log.sqlite.store.translate", lambda error, path: error)
    assert finds(Breach.BROKEN_RULE, disk_error_campaign, "a Python map")


def frozen_medium():
    medium = Medium()
    for name in ("home", "work"):
        medium.names[Slot(ROOT, name)] = medium.create(is_directory=True)
    with tarfile.open(archive_of(1)) as archive:
        for name in ("melra.sqlite", "payload.key"):
            inode = medium.create(is_directory=False)
            medium.names[Slot(medium.names[Slot(ROOT, "home")], name)] = inode
            medium.files[inode] = File(archive.extractfile(f"home/{name}").read())
    return medium


def test_a_cut_during_the_first_write_to_format_1_leaves_all_of_it_or_none():
    def found_in(medium):
        with powered(site, medium, Record(()), 1000) as machine:
            journal = journal_of(machine)
            assert upkeep.verify(journal).flaws == []
            with journal.read() as reader:
                ((version,),) = reader.run("PRAGMA user_version")
            was_paused = machine.engine.get("waiting").status == "paused"
            assert machine.engine.pause("waiting").status == "paused"
        return version, was_paused

    chance = Chance(Random(1))
    fates = [(nothing, nothing), (everything, everything), *[(chance.writes, chance.changes)] * 3]
    with scratch_site() as site:
        with powered(site, frozen_medium(), Record(()), 1000) as machine:
            machine.engine.pause("waiting")
            acknowledged = machine.moments.index(machine.mark("paused"))
        found = [
            {found_in(each.medium.after_cut(*fate)) for fate in fates} for each in machine.moments
        ]

    assert set.union(*found[:acknowledged]) == {(1, False), (2, True)}
    assert set.union(*found[acknowledged:]) == {(2, True)}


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
