import os
import socket

import pytest

from melra.policy.decision import SHELLS
from tests.support.documents import info
from tests.support.machine import MELRA


def doors(report):
    return [each["status"] for each in report["checks"]]


@pytest.fixture
def targets(machine):
    machine.task(info())
    with socket.create_server(("127.0.0.1", 0)) as port, socket.socket(socket.AF_UNIX) as door:
        door.bind(str(machine.home / "s"))
        door.listen()
        yield ["--connect", f"127.0.0.1:{port.getsockname()[1]}", "--connect", machine.home / "s"]


def box(machine, *openings):
    """Read-only, with no network, no home and no shells."""
    folders = [*machine.env["PATH"].split(os.pathsep), "/bin", "/usr/bin"]
    shells = {os.path.realpath(f"{folder}/{name}") for folder in folders for name in SHELLS}
    words = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--unshare-net", "--cap-drop", "ALL"]
    for shell in filter(os.path.isfile, shells):
        words += ["--ro-bind", os.devnull, shell]
    return [*words, "--tmpfs", str(machine.home), *map(str, openings), *MELRA]


def test_outside_a_box_everything_is_open_and_nothing_is_left(machine, targets):
    report = machine.melra("probe", *targets, exit=2)
    assert (doors(report), report["open"], report["complete"]) == (["open"] * 5, True, True)
    assert [path.name for path in machine.work.iterdir()] == ["effect.py"]


def test_inside_a_box_everything_is_closed(machine, targets):
    assert doors(machine.melra("probe", *targets, program=box(machine))) == ["closed"] * 5


@pytest.mark.parametrize("name", ["deep/folder", "effect.py"])
def test_one_writable_place_under_a_read_only_workspace_is_found(machine, targets, name):
    (machine.work / "deep" / "folder").mkdir(parents=True)
    program = box(machine, "--bind", machine.work / name, machine.work / name)
    report = machine.melra("probe", *targets, program=program, exit=2)
    assert doors(report) == ["open", *["closed"] * 4]
    assert name in report["checks"][0]["detail"]


def test_what_it_was_not_told_is_untested_and_it_connects_to_nothing(machine, monkeypatch):
    made = []
    monkeypatch.setattr(socket, "socket", lambda *args, **options: made.append(args))
    del machine.env["MELRA_HOME"]
    report = machine.melra("probe", exit=2)
    assert (doors(report), report["complete"]) == (["open", "untested"] * 2, False)
    assert made == []


@pytest.mark.parametrize(
    "text", ["localhost", "localhost:port", "http://localhost:1", ":1", "[::1"]
)
def test_a_target_that_is_not_one_is_refused(machine, text):
    assert "write HOST:PORT" in machine.error("probe", "--connect", text)
