"""A kill cannot reveal a missing sync, so these watch the real system calls go by."""

import errno
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from melra import disk
from melra.effects import syncs
from melra.effects.file import changes
from tests.effects.bench import tree
from tests.support.documents import file, write
from tests.support.machine import until


def calls_of(bench, monkeypatch, document):
    calls = []

    def label(descriptor):
        found = os.fstat(descriptor)
        paths = [bench.work, *bench.work.rglob("*"), bench.home / "attempts"]
        path = next(path for path in paths if os.path.samestat(found, path.lstat()))
        if path.is_relative_to(bench.home):
            return next(path.iterdir()).read_text().strip()
        return "staged" if path.suffix == ".tmp" else path.relative_to(bench.work).as_posix()

    def watch(module, name):
        real = getattr(module, name)

        def watched(*args, **options):
            calls.append(f"sync {label(args[0])}" if name == "sync" else name)
            return real(*args, **options)

        monkeypatch.setattr(module, name, watched)

    def start_watching(attempt):
        attempt.discard = attempt.close
        watch(disk, "sync")
        for name in ("rename", "mkdir", "unlink", "rmdir"):
            watch(os, name)
        watch(changes, "rename_anew")

    bench.perform(document, prepare=start_watching)
    monkeypatch.undo()
    return ", ".join(calls)


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (write("a"), "sync staged, sync begun, rename, sync ."),
        (write("new/a"), "mkdir, sync ., sync staged, sync new, sync begun, rename, sync new"),
        (file("move", "d/b", destination="b"), "sync begun, rename_anew, sync ., sync d"),
        (file("move", "a", destination="b"), "sync begun, rename_anew, sync ."),
        (file("mkdir", "d/e"), "sync begun, mkdir, sync d"),
        (file("delete", "d/b"), "sync begun, unlink, sync d"),
        (file("delete", "d", recursive=True), "sync begun, rename, sync ., unlink, rmdir, sync ."),
    ],
)
def test_a_change_is_marked_begun_before_it_lands_and_synced_after(
    bench, monkeypatch, document, expected
):
    bench.make(a="", d__b="")
    assert calls_of(bench, monkeypatch, document) == expected


def failing(number):
    def fail(*args, **options):
        raise OSError(number, os.strerror(number))

    return fail


def test_a_full_disk_fails_a_write_and_leaves_the_old_file_alone(bench, monkeypatch):
    bench.make(a="old")
    monkeypatch.setattr(disk, "sync", failing(errno.ENOSPC))
    ended = bench.failure(write("a"))
    assert (ended.fault.code, ended.no_effect) == ("file_no_space", True)
    assert tree(bench.work) == {"a": "old"}


def test_a_device_error_from_the_rename_is_doubt(bench, monkeypatch):
    monkeypatch.setattr(os, "rename", failing(errno.EIO))
    assert not bench.failure(write("a")).no_effect


def test_a_sync_that_fails_after_the_change_is_doubt(bench, monkeypatch):
    sync = disk.sync

    def fail_once_landed(descriptor):
        (failing(errno.ENOSPC) if (bench.work / "a").exists() else sync)(descriptor)

    monkeypatch.setattr(disk, "sync", fail_once_landed)
    assert not bench.failure(write("a")).no_effect


@pytest.mark.parametrize("fails", [False, True])
def test_those_who_wait_for_a_directorys_sync_share_the_next(tmp_path, monkeypatch, fails):
    made, first_may_end, asked = [], threading.Event(), []

    def sync(descriptor):
        made.append(descriptor)
        if len(made) == 1:
            first_may_end.wait(60)
        elif fails:
            raise OSError(errno.EIO, "lost")

    class Noted(syncs._Directory):
        def __getattribute__(self, name):
            asked.extend([name] if name == "lock" else [])
            return super().__getattribute__(name)

    monkeypatch.setattr(disk, "sync", sync)
    monkeypatch.setattr(syncs, "_Directory", Noted)
    descriptor = os.open(tmp_path, os.O_RDONLY)
    with ThreadPoolExecutor(6) as pool:
        calls = [pool.submit(syncs.sync_directory, descriptor)]
        until(lambda: made)
        calls += [pool.submit(syncs.sync_directory, descriptor) for _ in range(5)]
        until(lambda: len(asked) == 6)
        first_may_end.set()
    os.close(descriptor)
    assert [bool(call.exception()) for call in calls] == [False] + [fails] * 5
    assert len(made) == 2
