import signal
import stat
import sys
from pathlib import Path

import pytest

from melra.core.values import Effect
from melra.effects.file.saved import ABSENT, Saved
from tests.effects.bench import tree
from tests.support.documents import file, node, write

DYING = [sys.executable, str(Path(__file__).with_name("dying.py"))]


def snapshot(bench, path):
    return bench.perform(file("snapshot", path))["saved"]


def restore(path, saved):
    return file("restore", path, content=saved)


@pytest.mark.parametrize("data", [b"", b"absent", bytes(range(256))])
@pytest.mark.parametrize("meddle", [lambda path: path.write_text("new"), Path.unlink])
def test_it_puts_back_the_bytes_and_the_mode_but_makes_no_program(bench, data, meddle):
    (path := bench.work / "a").write_bytes(data)
    path.chmod(0o750)
    saved = snapshot(bench, "a")
    meddle(path)
    runs = 0o110 * path.exists()
    assert bench.perform(restore("a", saved)) == {"path": "a", "restored": True, "exists": True}
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (data, 0o640 | runs)


@pytest.mark.parametrize("path", ["a", "no/folder/a"])
def test_it_removes_what_was_not_there_even_if_that_is_gone(bench, path):
    seen = bench.perform(file("snapshot", path))
    assert seen == {"path": path, "exists": False, "saved": ABSENT}
    assert bench.perform(restore(path, ABSENT))["exists"] is False
    bench.perform(write(path, "new"))
    bench.perform(restore(path, ABSENT))
    assert not (bench.work / path).exists()


def test_it_goes_through_a_symlink_as_the_write_did(bench):
    (bench.work / "link").symlink_to("real")
    saved = snapshot(bench, "link")
    bench.perform(write("link", "new"))
    bench.perform(restore("link", saved))
    assert tree(bench.work) == {"link": None}


def test_it_refuses_a_folder_a_large_file_and_altered_text(bench):
    bench.make(folder__a="a", large="x" * 1001, small="small")
    assert "Not a regular file" in bench.failure(file("snapshot", "folder")).fault.message
    assert "Not a regular file" in bench.failure(restore("folder", ABSENT)).fault.message
    assert bench.failure(file("snapshot", "large")).fault.code == "file_too_large"
    for text in ("", "small", snapshot(bench, "small")[:-4]):
        failure = bench.failure(restore("small", text))
        assert "is not the `saved` of a snapshot" in failure.fault.message
        assert failure.no_effect
    assert (bench.work / "small").read_text() == "small"


def test_the_policy_sees_a_read_and_a_write(bench):
    bench.make(a="a")
    seen = bench.classify(file("snapshot", "a")).classification
    assert (seen.capability, seen.effect) == ("file.read", Effect.READ)
    for saved in (ABSENT, snapshot(bench, "a")):
        assert bench.classify(restore("a", saved)) == bench.classify(write("a"))
        assert bench.classify(restore("../outside/secret", saved)).escape


@pytest.mark.parametrize(
    ("saved", "point", "tasks", "after"),
    [
        (Saved(b"old", 0o644).text(), "before rename .melra-", 2, {"kept": "old"}),
        (Saved(b"old", 0o644).text(), "after rename .melra-", 1, {"kept": "old"}),
        (ABSENT, "before unlink kept", 2, {}),
        (ABSENT, "after unlink kept", 1, {}),
    ],
)
def test_a_killed_restore_is_settled(machine, saved, point, tasks, after):
    (machine.work / "w").mkdir()
    (machine.work / "w/kept").write_text("new")
    run_id = machine.plan(node("n", restore("w/kept", saved)))
    done = machine.call(*point.split(), "workflow", "resume", run_id, "--yes", program=DYING)
    assert done.returncode == -signal.SIGKILL, done.stderr
    assert len(machine.resume(run_id)["nodes"]["n"]["taskIds"]) == tasks
    assert tree(machine.work / "w") == after


def test_an_absence_that_already_holds_is_a_success(machine):
    run = machine.resume(machine.plan(node("n", restore("a", ABSENT))))
    assert run["nodes"]["n"]["status"] == "verified_complete"
