import hashlib
import stat
from pathlib import Path

import pytest

from melra.effects import artifacts
from melra.errors import MelraError
from melra.workspace import Workspace
from tests.support.documents import info, write


@pytest.mark.parametrize(
    ("name", "kept"),
    [("a.png", "a.png"), ("../../x", "_.._x"), ("..", "file"), ("\x1b[2J é", "_2J_"), ("", "file")],
)
def test_an_artifact_is_hashed_private_and_in_its_tasks_folder(bench, name, kept):
    saved = artifacts.save(bench.workspace, "task", name, [b"ab", b"c"])
    path = bench.home / "artifacts" / "task" / kept
    assert saved == {"path": str(path), "size": 3, "sha256": hashlib.sha256(b"abc").hexdigest()}
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"abc", 0o600)


def test_one_over_the_limit_leaves_nothing(bench):
    with pytest.raises(MelraError, match="maxFileBytes of 1000"):
        artifacts.save(bench.workspace, "task", "big", iter(lambda: b"x" * 600, None))
    assert list((bench.home / "artifacts").iterdir()) == []


def test_pruning_a_task_removes_its_artifacts_and_no_others(machine):
    ended, waiting = machine.task(info()), machine.task(write("a"), exit=3)
    workspace = Workspace(machine.work, machine.home, 10)
    saved = [artifacts.save(workspace, t["task"]["id"], "a", [b"x"]) for t in (ended, waiting)]
    for flags, left in ((["--dry-run"], [True, True]), ([], [False, True])):
        machine.melra("log", "prune", "--older-than", "0s", *flags)
        assert [Path(each["path"]).exists() for each in saved] == left
