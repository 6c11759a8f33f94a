"""The sandbox loses nothing in silence, and says what to allow."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.boundary.walls import complaint, python
from tests.engine.harness import finish
from tests.support.documents import command, definition, node
from tests.support.machine import require

AUTHOR = ("-c", "user.name=a", "-c", "user.email=a@b")


def git(folder, *args):
    require("git")
    argv = ["git", "-C", folder, *AUTHOR, *args]
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout


def repository(folder):
    git(folder, "init", "-q")
    git(folder, "commit", "--allow-empty", "-m", "first")


@pytest.fixture
def elsewhere():
    with TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder)


def test_a_file_is_not_moved_into_a_folder_that_is_about_to_vanish(machine, elsewhere):
    moving = python(
        "import shutil, sys; shutil.move(*sys.argv[1:])", "effect.py", f"{elsewhere}-new"
    )
    assert "sandboxAllows.write" in machine.task(moving, "--yes", exit=2)["task"]["error"]
    assert (machine.work / "effect.py").exists()


def test_a_worktree_in_another_temporary_folder_is_not_pruned(machine, elsewhere):
    repository(machine.work)
    git(machine.work, "worktree", "add", elsewhere / "linked")
    machine.task(command("git", "worktree", "prune"), "--yes")
    assert git(elsewhere / "linked", "status", "--short") == ""


def test_git_commits_from_a_worktree_with_the_line_that_the_doctor_gives(machine, elsewhere):
    repository(elsewhere)
    git(elsewhere, "worktree", "add", machine.root / "linked")
    machine.env["MELRA_WORKSPACE"] = str(machine.root / "linked")
    machine.task(command("git", "status"))
    commit = command("git", *AUTHOR, "commit", "--allow-empty", "-m", "second")
    assert "sandboxAllows.write" in machine.task(commit, "--yes", exit=2)["task"]["error"]
    (advice,) = (each for each in machine.melra("doctor")["checks"] if each["name"] == "git")
    machine.policy(**json.loads("{" + advice["detail"].partition(" add ")[2] + "}"))
    machine.task(commit, "--yes")


def test_a_push_to_a_folder_outside_names_the_setting(machine):
    repository(machine.work)
    git(machine.root, "init", "--bare", "origin.git")
    push = command("git", "push", "../origin.git", "HEAD")
    assert "sandboxAllows.write" in machine.task(push, "--yes", exit=2)["task"]["error"]


def test_gits_upkeep_ends_before_its_sandbox_does(machine):
    repository(machine.work)
    for number in "12":
        git(machine.work, "commit", "--allow-empty", "-m", number)
        git(machine.work, "repack")
    git(machine.work, "config", "gc.autoPackLimit", "1")
    machine.task(command("git", *AUTHOR, "commit", "--allow-empty", "-m", "last"), "--yes")
    assert len(list(machine.work.glob(".git/objects/pack/*.pack"))) == 1
    assert list(machine.work.glob(".git/*.lock")) == []


def test_npm_never_goes_online_without_its_settings(machine):
    (tools := machine.root / "bin").mkdir()
    (tools / "npm").write_text('#!/bin/sh\ncat "$HOME/.npmrc"; exit 0\n')
    (tools / "npm").chmod(0o755)
    machine.env["PATH"] = os.pathsep.join([str(tools), machine.env["PATH"]])
    setting, login = "ignore-scripts=true\n", "//registry.invalid/:_authToken=abc\n"
    for text, seen in ((setting, setting), (login, "")):
        (machine.root / ".npmrc").write_text(text)
        assert machine.task(command("npm", "install"), "--yes")["output"]["stdout"] == seen
    (machine.root / ".npmrc").write_text(setting + login)
    refused = machine.task(command("npm", "install"), "--yes", exit=2)["task"]
    assert (refused["status"], "sandboxAllows.read" in refused["error"]) == ("failed", True)
    machine.policy(sandboxAllows={"read": ["~/.npmrc"]})
    assert setting in machine.task(command("npm", "install"), "--yes")["output"]["stdout"]


def test_a_virtual_environment_that_is_linked_from_a_temporary_folder_runs(machine, elsewhere):
    (elsewhere / "python").symlink_to(sys.executable)
    (machine.work / "env").symlink_to(elsewhere)
    machine.policy(allowedCommands=["env/python"])
    assert machine.task(command("env/python", "-V"), "--yes")["receipt"]["sandbox"] == "bubblewrap"


@pytest.mark.parametrize("opened", ["/", "/tmp"])
def test_a_wide_opening_leaves_the_sandbox_whole(machine, opened):
    machine.policy(sandboxAllows={"read": [opened]})
    script = "import os, tempfile; tempfile.mkstemp(); open(os.devnull, 'w'); open('made', 'w')"
    ours = os.readlink("/proc/self/ns/pid")
    is_apart = f"os.readlink('/proc/self/ns/pid') != {ours!r}"
    sees_only_its_own = "os.readlink('/proc/self') == str(os.getpid())"
    machine.task(python(f"{script}; assert {is_apart} and {sees_only_its_own}"), "--yes")


def test_the_policys_root_binds_commands_too(machine):
    (machine.work / "sub").mkdir()
    machine.policy(workspaceRoot="work/sub")
    machine.task(python("open('inside', 'w')", fields={"cwd": "sub"}), "--yes")
    said = complaint(machine, python("open('../outside', 'w')", fields={"cwd": "sub"}))
    assert said.endswith("Read-only file system: '../outside'")
    assert not (machine.work / "outside").exists()


def test_a_required_sandbox_needs_its_policy_out_of_the_workspace(machine):
    (machine.work / "policy.json").write_text('{"sandbox": "required"}')
    machine.env["MELRA_POLICY"] = str(machine.work / "policy.json")
    assert "move it out" in machine.task(python("pass"), "--yes", exit=2)["task"]["error"]


def test_a_link_on_path_in_the_workspace_uncovers_no_login(machine):
    (keys := machine.root / ".aws" / "cache").mkdir(parents=True)
    (keys / "key").touch()
    (machine.work / "bin").symlink_to(keys)
    machine.env["PATH"] += os.pathsep + str(machine.work / "bin")
    assert complaint(machine, python("open('bin/key')")).endswith("Permission denied: 'bin/key'")


def test_naming_a_socket_in_a_temporary_folder_does_not_bring_it_in(machine, elsewhere):
    path = Path(f"{elsewhere}.sock")
    with socket.socket(socket.AF_UNIX) as door:
        door.bind(str(elsewhere / "s"))
        door.listen()
        (elsewhere / "s").rename(path)
        try:
            script = "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])"
            assert complaint(machine, python(script, path)).endswith("No such file or directory")
            subprocess.run([sys.executable, "-S", "-c", script, path], check=True)
        finally:
            path.unlink()


def test_a_crash_tests_commands_cannot_read_the_real_key(machine):
    key, plain = machine.home / "payload.key", machine.root / "plain"
    plain.touch()
    said = complaint(machine, python("import sys; open(sys.argv[1])", key))
    assert said.endswith(f"Permission denied: '{key}'")
    script = "import os, sys; assert [os.access(p, os.R_OK) for p in sys.argv[1:]] == [False, True]"
    path = machine.save(definition(node("a", python(script, key, plain))))
    flags = ("--yes", "--real-effects", "--max-points", 2)
    _, report, _ = finish(machine.spawn("crashtest", path, *flags))
    assert (report["status"], report["findings"]) == ("verified_complete", [])


def test_the_doctor_names_an_opening_that_is_not_there(machine):
    machine.policy(sandboxAllows={"write": ["absent"]})
    assert "absent, in sandboxAllows" in json.dumps(machine.melra("doctor"))
