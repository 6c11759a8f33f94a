import os
from dataclasses import replace

import pytest

from melra.workspace import OutsideWorkspace, Workspace
from tests.effects.bench import python, tree
from tests.support.documents import file, write


def every_action(path):
    plain = [file(action, path) for action in ("list", "read", "stat", "hash", "mkdir", "delete")]
    moves = [file("move", path, destination="b"), file("move", "a", destination=path)]
    return [*plain, write(path), *moves]


def assert_refused(bench, *documents):
    for document in documents:
        assert bench.classify(document).escape, document
        with pytest.raises(OutsideWorkspace):
            bench.perform(document)


@pytest.mark.parametrize(
    "path",
    [
        "../outside/secret",
        "missing/../../outside/secret",
        "{outside}/secret",
        "link/secret",
        "link/new",
        "link/../outside/secret",
        "loop/../link/secret",
        "../work-too/a",
        "..",
    ],
)
def test_no_action_leaves_the_workspace(bench, path):
    bench.make(a="a")
    (bench.work / "link").symlink_to(bench.outside)
    (bench.work / "loop").symlink_to("loop")
    assert_refused(bench, *every_action(path.format(outside=bench.outside)))
    assert tree(bench.outside) == {"secret": "secret"}


@pytest.mark.parametrize("cwd", ["..", "link", "loop/../link"])
def test_no_command_starts_outside_the_workspace(bench, cwd):
    (bench.work / "link").symlink_to(bench.outside)
    (bench.work / "loop").symlink_to("loop")
    assert_refused(bench, python("open('new', 'w')", cwd=cwd))


@pytest.mark.parametrize("target", ["secret", "missing"])
def test_a_final_symlink_is_not_followed_out(bench, target):
    (bench.work / "link").symlink_to(bench.outside / target)
    assert_refused(bench, file("read", "link"), file("stat", "link"), write("link"))


def test_moving_or_deleting_a_symlink_acts_on_the_link_alone(bench):
    bench.make(d__a="")
    for name in ("link", "d/link"):
        (bench.work / name).symlink_to(bench.outside)
    bench.perform(file("move", "link", destination="moved"))
    bench.perform(file("delete", "moved", recursive=True))
    bench.perform(file("delete", "d", recursive=True))
    assert (tree(bench.work), tree(bench.outside)) == ({}, {"secret": "secret"})


def test_paths_that_stay_inside_work_and_are_named_by_where_they_lead(bench):
    bench.make(d__a="old")
    (bench.work / "link").symlink_to("d/a")
    assert bench.perform(write("link", "new"))["path"] == "d/a"
    assert (bench.work / "link").is_symlink()
    assert bench.perform(file("read", str(bench.work / "d/a")))["content"] == "new"


def test_a_symlink_to_a_name_that_cannot_be_recorded_is_refused(bench):
    os.symlink(b"\xff", os.fsencode(bench.work / "link"))
    assert_refused(bench, write("link"))


@pytest.mark.parametrize(
    ("document", "swapped"),
    [
        (file("read", "d/secret"), "d"),
        (file("read", "d/secret"), "d/secret"),
        (file("hash", "d/secret"), "d"),
        (file("list", "d"), "d"),
        (write("d/secret"), "d"),
        (write("d/secret"), "d/secret"),
        (file("mkdir", "d/x/y", recursive=True), "d"),
        (file("delete", "d/secret"), "d"),
        (file("move", "d/secret", destination="b"), "d"),
    ],
)
def test_a_symlink_swapped_in_after_the_check_leads_nowhere(bench, monkeypatch, document, swapped):
    bench.make(d__secret="mine")
    resolve, path = Workspace.resolve, bench.work / swapped

    def resolve_then_swap(*args, **options):
        real = resolve(*args, **options)
        if not path.is_symlink():
            path.rename(bench.work / "aside")
            path.symlink_to(bench.outside / path.relative_to(bench.work / "d"))
        return real

    ended = bench.failure(
        document, prepare=lambda _: monkeypatch.setattr(Workspace, "resolve", resolve_then_swap)
    )
    assert ended.fault.code in ("file_error", "file_not_found")
    assert tree(bench.outside) == {"secret": "secret"}


@pytest.fixture
def guarded(bench):
    bench.make(a="a", state__home__key="key", conf__policy="{}", state__homely="free")
    home, policy = bench.work / "state/home", bench.work / "conf/policy"
    bench.workspace = replace(bench.workspace, home=home, policy_file=policy)
    (bench.work / "link").symlink_to("state/home")
    return bench


@pytest.mark.parametrize("path", ["state/home", "state/home/key", "link/key", "conf/policy"])
def test_the_home_and_the_policy_are_out_of_reach_inside_the_workspace(guarded, path):
    assert_refused(guarded, *every_action(path))


@pytest.mark.parametrize("path", ["state", "conf", "."])
def test_a_directory_that_holds_them_cannot_be_deleted_moved_or_replaced(guarded, path):
    moves = [file("move", path, destination="b"), file("move", "a", destination=path)]
    assert_refused(guarded, file("delete", path, recursive=True), *moves)


def test_what_lies_beside_the_home_is_in_reach_and_a_listing_stops_at_its_door(guarded):
    assert guarded.perform(file("read", "state/homely"))["content"] == "free"
    listed = guarded.perform(file("list", "state", recursive=True))["entries"]
    assert [entry["name"] for entry in listed] == ["home", "homely"]


@pytest.mark.parametrize("document", [file("read", "pipe"), file("hash", "pipe"), write("pipe")])
def test_a_named_pipe_fails_instead_of_blocking(bench, document):
    os.mkfifo(bench.work / "pipe")
    assert "Not a regular file" in bench.failure(document).fault.message
    assert (bench.work / "pipe").is_fifo()


def test_the_command_guards_a_home_and_a_policy_that_are_in_its_workspace(machine):
    machine.env["MELRA_WORKSPACE"] = str(machine.root)
    machine.policy()
    for document in (file("read", "home/payload.key"), write("policy.json", "{}")):
        task = machine.task(document, "--yes", exit=4)["task"]
        assert task["policyDecision"]["reason"] == "path_outside_workspace"


@pytest.mark.parametrize("link", ["policy.json", "settings"])
def test_a_symlink_that_leads_to_the_policy_cannot_be_replaced(machine, link):
    real = machine.policy()
    (machine.work / "settings").symlink_to(real.parent)
    (machine.work / "policy.json").symlink_to("settings/policy.json")
    machine.env["MELRA_POLICY"] = str(machine.work / "policy.json")
    blocked = machine.task(file("move", "effect.py", destination=link), "--yes", exit=4)
    assert blocked["task"]["policyDecision"]["reason"] == "path_outside_workspace"
