"""File systems and SQLite libraries on which the promises would not hold."""

import errno
import fcntl
import mmap
from functools import partial
from unittest.mock import Mock

import apsw
import pytest

from melra.log import filesystem
from tests.support.documents import definition, effect, info, node


@pytest.fixture
def mount(tmp_path, monkeypatch):
    """Adds a line to the kernel's table of mounts, as the engine sees it."""
    (table := tmp_path / "mounts").write_text("/dev/vda / ext4 rw 0 0\n")
    monkeypatch.setattr(filesystem, "_MOUNTS", table)
    monkeypatch.setattr(filesystem.sys, "platform", "linux")

    def add(point, kind):
        escaped = str(point).replace(" ", r"\040")
        table.write_text(f"{table.read_text()}source {escaped} {kind} rw,relatime 0 0\n")

    return add


def run_a_change(machine):
    return ["workflow", "run", machine.save(definition(node("a", effect("a")))), "--yes"]


def failed_checks(machine):
    checks = machine.melra("doctor", exit=2)["checks"]
    return {each["name"]: each for each in checks if each["status"] == "fail"}


@pytest.mark.both_stores
@pytest.mark.parametrize("kind", ["fakeowner", "nfs4"])
def test_a_used_home_on_a_shared_folder_is_refused_and_the_doctor_says_so(machine, mount, kind):
    machine.plan(node("a", info()))
    mount(machine.root, kind)
    said = machine.error(*run_a_change(machine))
    assert said.startswith(f"melra: home_unfit: {machine.home} is on")
    assert all(words in said for words in (kind, "MELRA_HOME", "named volume"))
    assert (list(failed_checks(machine)), machine.ledger) == (["home"], [])


@pytest.mark.parametrize(
    "kind", ["fuse.grpcfuse", "virtiofs", "9p", "vboxsf", "nfs", "cifs", "fuse.sshfs", "ceph"]
)
def test_no_home_is_made_on_one_even_through_a_link(machine, mount, kind):
    (shared := machine.root / "my files").mkdir()
    (machine.root / "link").symlink_to(shared)
    machine.env["MELRA_HOME"] = str(machine.root / "link" / "home")
    mount(shared, kind)
    assert machine.code(*run_a_change(machine)) == "home_unfit"
    assert (list(shared.iterdir()), machine.ledger) == ([], [])


@pytest.mark.parametrize(
    "kind", ["ext4", "xfs", "btrfs", "zfs", "overlay", "tmpfs", "fuse.fuse-overlayfs", "fuseblk"]
)
def test_a_local_one_is_used_even_inside_a_shared_folder(machine, mount, kind):
    mount(machine.root, "fakeowner")
    mount(machine.home, kind)
    assert machine.melra("workflow", "inspect", machine.plan(node("a", info())))


def test_a_sandboxs_own_root_is_used(machine, mount):
    mount("/", "9p")
    assert machine.melra("workflow", "inspect", machine.plan(node("a", info())))


def test_the_mounts_of_macos_are_understood(tmp_path, monkeypatch):
    listed = f"/dev/disk3s1 on / (apfs, local)\n//ada@nas/x on {tmp_path}/a (b) (smbfs, nodev)\n"
    monkeypatch.setattr(filesystem.sys, "platform", "darwin")
    monkeypatch.setattr("subprocess.run", lambda *_, **__: Mock(stdout=listed.encode()))
    assert filesystem.mount_of(tmp_path / "a (b)" / "home").kind == "smbfs"
    assert filesystem.mount_of(tmp_path).kind == "apfs"


UNSUPPORTED = Mock(side_effect=OSError(errno.ENOLCK, "No locks available"))


@pytest.mark.parametrize("is_used", [False, True], ids=["new", "used"])
@pytest.mark.parametrize("answer", [Mock(), UNSUPPORTED], ids=["granted to all", "unsupported"])
@pytest.mark.parametrize("call", ["flock", "fcntl"])
def test_locks_that_do_not_exclude_are_found_by_trial(machine, monkeypatch, call, answer, is_used):
    if is_used:
        machine.plan(node("a", info()))
    monkeypatch.setattr(fcntl, call, answer)
    assert (machine.code(*run_a_change(machine)), machine.ledger) == ("home_unfit", [])


def test_memory_that_is_not_shared_is_found_by_trial(machine, monkeypatch):
    monkeypatch.setattr(mmap, "mmap", partial(mmap.mmap, access=mmap.ACCESS_COPY))
    assert machine.code(*run_a_change(machine)) == "home_unfit"
    assert list(machine.home.iterdir()) == []


@pytest.mark.parametrize("version", ["3.44.5", "3.45.3", "3.50.6", "3.51.0", "3.51.2"])
def test_an_sqlite_with_the_wal_reset_bug_is_refused(machine, monkeypatch, version):
    with monkeypatch.context() as old:
        old.setattr(apsw, "sqlite_lib_version", lambda: version)
        assert machine.code(*run_a_change(machine)) == "sqlite_too_old"
        assert not (machine.home / "melra.sqlite").exists()
    machine.plan(node("a", info()))
    monkeypatch.setattr(apsw, "sqlite_lib_version", lambda: version)
    assert machine.code("status") == "sqlite_too_old"


def test_the_doctor_says_how_to_get_a_sound_sqlite(machine, monkeypatch):
    machine.plan(node("a", info()))
    monkeypatch.setattr(apsw, "sqlite_lib_version", lambda: "3.51.2")
    (check,) = failed_checks(machine).values()
    assert (check["name"], "--only-binary apsw" in check["fix"]) == ("sqlite", True)


@pytest.mark.parametrize("version", ["3.44.6", "3.50.7", "3.51.3", "3.53.0", "3.100.0"])
def test_an_sqlite_with_the_fix_is_used(machine, monkeypatch, version):
    monkeypatch.setattr(apsw, "sqlite_lib_version", lambda: version)
    assert machine.melra("workflow", "inspect", machine.plan(node("a", info())))
