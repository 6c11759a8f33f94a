"""`workflow move` carries a workspace's memories."""

import pytest

from melra.effects.memory.shelf import Shelf
from tests.support.documents import request


def do(machine, folder, action, **fields):
    folder.mkdir(parents=True, exist_ok=True)
    machine.env["MELRA_WORKSPACE"] = str(folder)
    asked = request({"kind": "memory", "action": action, **fields})
    return machine.task(asked, "--yes")["output"]


def values(machine, folder, **fields):
    return [each["value"] for each in do(machine, folder, "list", **fields)["memories"]]


def move(machine, old, new):
    machine.env["MELRA_WORKSPACE"] = str(new)
    return machine.melra("workflow", "move", old, new)["memories"]


@pytest.fixture
def places(machine):
    return [machine.root / name for name in "abc"]


def test_memories_follow_whole_through_two_moves_and_others_stay(machine, places):
    a, b, c = places
    do(machine, a, "put", id="old", key="day", value="Monday")
    do(machine, a, "put", key="day", value="Thursday", supersedesId="old", tags=["release"])
    do(machine, a / "part", "put", key="k", value="within", scope="project")
    do(machine, a, "put", key="k", value="shared", scope="user")
    do(machine, machine.work, "put", key="k", value="another's")
    before = do(machine, a, "list", includeSuperseded=True)

    assert [move(machine, a, a.rename(b)), move(machine, b, b.rename(c))] == [3, 3]

    assert do(machine, c, "list", includeSuperseded=True) == before
    assert values(machine, c, query="days", tags=["release"]) == ["Thursday"]
    assert values(machine, c / "part", scope="project") == ["within"]
    assert values(machine, c, scope="user") == ["shared"]
    assert (values(machine, a), values(machine, machine.work)) == ([], ["another's"])


def test_none_is_overwritten_and_one_that_stayed_moves_once_its_id_is_free(machine, places):
    a, b, _ = places
    do(machine, a, "put", id="pet", key="k", value="cat")
    do(machine, a, "put", key="k", value="free")
    do(machine, b, "put", id="pet", key="k", value="dog")

    said = machine.error("workflow", "move", a, b)

    assert "memory_conflict" in said
    assert "pet in the scope workspace" in said
    assert (values(machine, a), values(machine, b)) == (["cat"], ["free", "dog"])
    do(machine, b, "delete", id="pet")
    assert (move(machine, a, b), values(machine, b)) == (1, ["cat", "free"])


def test_a_move_that_stopped_halfway_is_finished_with_no_double(machine, places, monkeypatch):
    a, b, _ = places
    do(machine, a, "put", key="k", value="once")
    with monkeypatch.context() as patch:
        patch.setattr(Shelf, "erase", lambda shelf, numbers: None)
        move(machine, a, a.rename(b))
    assert (values(machine, a), move(machine, a, b)) == (["once"], 1)
    assert (values(machine, a), values(machine, b)) == ([], ["once"])


def test_a_link_left_in_the_old_place_does_not_hide_them(machine, places):
    a, b, _ = places
    do(machine, a, "put", key="k", value="kept")
    a.symlink_to(a.rename(b))
    assert (move(machine, a, b), move(machine, b, b), values(machine, b)) == (1, 0, ["kept"])


def test_a_home_with_no_store_is_left_untouched(machine):
    assert move(machine, machine.root / "gone", machine.work) == 0
    assert not machine.home.exists()
