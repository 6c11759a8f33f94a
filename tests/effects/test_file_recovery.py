"""A real process is killed at each step of a change, and the run is resumed."""

import signal
import sys
from pathlib import Path

import pytest

from tests.effects.bench import tree
from tests.support.documents import file, node, write

DYING = [sys.executable, str(Path(__file__).with_name("dying.py"))]
BEFORE = {"old": "old", "dir": None, "dir/leaf1": "1", "dir/leaf2": "2"}
CHANGES = {
    "write": (write("w/new", "new"), {**BEFORE, "new": "new"}),
    "overwrite": (write("w/old", "new"), {**BEFORE, "old": "new"}),
    "move": (
        file("move", "w/old", destination="w/new"),
        {"new": "old", "dir": None, "dir/leaf1": "1", "dir/leaf2": "2"},
    ),
    "mkdir": (file("mkdir", "w/new"), {**BEFORE, "new": None}),
    "delete": (file("delete", "w/old"), {"dir": None, "dir/leaf1": "1", "dir/leaf2": "2"}),
    "delete tree": (file("delete", "w/dir", recursive=True), {"old": "old"}),
}


def kill(machine, change, point):
    (machine.work / "w/dir").mkdir(parents=True)
    for name, text in BEFORE.items():
        if text:
            (machine.work / "w" / name).write_text(text)
    run_id = machine.plan(node("n", CHANGES[change][0]))
    done = machine.call(*point.split(), "workflow", "resume", run_id, "--yes", program=DYING)
    assert done.returncode == -signal.SIGKILL, done.stderr
    return run_id


def inspect_tasks(machine, run):
    return [machine.melra("inspect", task_id) for task_id in run["nodes"]["n"]["taskIds"]]


@pytest.mark.parametrize(
    ("change", "point"),
    [
        ("write", "before open .melra-"),
        ("write", "after open .melra-"),
        ("write", "before replace begin"),
        ("write", "after replace begin"),
        ("write", "before rename .melra-"),
        ("overwrite", "before rename .melra-"),
        ("move", "before replace begin"),
        ("move", "after replace begin"),
        ("move", "before rename old"),
        ("mkdir", "before replace begin"),
        ("mkdir", "before mkdir new"),
        ("delete", "before replace begin"),
        ("delete", "before unlink old"),
        ("delete tree", "before rename dir"),
    ],
)
def test_a_change_killed_before_it_lands_fails_and_a_fresh_task_makes_it(machine, change, point):
    run = machine.resume(kill(machine, change, point))
    first, second = inspect_tasks(machine, run)
    assert (first["task"]["status"], second["task"]["status"]) == ("failed", "verified_success")
    assert "not applied" in first["task"]["error"]
    assert tree(machine.work / "w") == CHANGES[change][1]
    assert tree(machine.home / "attempts") == {}


@pytest.mark.parametrize(
    ("change", "point"),
    [
        ("write", "after rename .melra-"),
        ("overwrite", "after rename .melra-"),
        ("move", "after rename old"),
        ("mkdir", "after mkdir new"),
        ("delete", "after unlink old"),
        ("delete tree", "after rename dir"),
        ("delete tree", "after unlink leaf"),
    ],
)
def test_a_change_killed_after_it_lands_is_reconciled_and_not_repeated(machine, change, point):
    run = machine.resume(kill(machine, change, point))
    [only] = inspect_tasks(machine, run)
    assert (only["task"]["status"], only["task"]["attempts"]) == ("verified_success", 1)
    assert only["receipts"][-1]["reconciled"]
    assert tree(machine.work / "w") == CHANGES[change][1]


def replace_file(path):
    path.with_name("theirs").write_text("theirs")
    path.with_name("theirs").replace(path)


@pytest.mark.parametrize(
    ("change", "point", "meddle"),
    [
        ("overwrite", "after rename .melra-", lambda w: (w / "old").write_text("old")),
        ("write", "after rename .melra-", lambda w: (w / "new").unlink()),
        ("move", "after rename old", lambda w: replace_file(w / "new")),
        ("move", "after rename old", lambda w: (w / "new").rename(w / "old")),
        ("mkdir", "after mkdir new", lambda w: (w / "new").rmdir()),
        ("delete", "after unlink old", lambda w: replace_file(w / "old")),
    ],
)
def test_a_change_that_somebody_has_undone_since_is_parked(machine, change, point, meddle):
    run_id = kill(machine, change, point)
    meddle(machine.work / "w")
    before = tree(machine.work)
    run = machine.resume(run_id, exit=2)
    assert (run["status"], len(run["nodes"]["n"]["taskIds"])) == ("recovery_required", 1)
    assert tree(machine.work) == before


def test_a_path_that_now_leads_elsewhere_proves_nothing(machine):
    run_id = kill(machine, "write", "before rename .melra-")
    (machine.work / "w").rename(machine.work / "was")
    (machine.work / "other").mkdir()
    (machine.work / "other/new").write_text("new")
    (machine.work / "w").symlink_to("other")
    assert machine.resume(run_id, exit=2)["status"] == "recovery_required"
