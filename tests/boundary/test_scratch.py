"""A file that a command writes does not vanish with the sandbox's private folders."""

import os
from pathlib import Path
from uuid import uuid4

import pytest

from tests.boundary.walls import python
from tests.support.documents import effect, node
from tests.support.machine import last_task, until

WRITES = "import os, sys; open({}, 'w').write('precious')"


@pytest.fixture
def name():
    return f"melra-{uuid4().hex}"


def ways_to_tell(path):
    return {
        "inside an argument": python(WRITES.format(repr(path))),
        "after a short option": python(WRITES.format("sys.argv[1][2:]"), f"-o{path}"),
        "in a variable": python(WRITES.format("os.environ['TO']"), fields={"env": {"TO": path}}),
        "on stdin": python(WRITES.format("input()[6:]"), fields={"input": f".save {path}"}),
        "by its folder": python(WRITES.format("sys.argv[1] + '/x'"), os.path.dirname(path)),
        "by its folder and its name": python(WRITES.format(f"os.path.join{os.path.split(path)}")),
        "by the start of its name": python(WRITES.format(f"{path!r} + str(os.getpid())")),
        "through a symlink": python(WRITES.format("sys.argv[1]"), "link"),
        "with exit code 1 expected": python(
            WRITES.format(repr(path)) + "; sys.exit(1)",
            evidence=[{"type": "exit_code", "value": 1}],
        ),
    }


def kept(result):
    return [path.read_text() for path in Path(result["keptIn"]).rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    ("folder", "how"),
    [*(("/tmp", how) for how in ways_to_tell("")), ("/dev/shm", "inside an argument")],
)
def test_the_task_does_not_succeed_and_the_file_is_kept(machine, name, folder, how):
    (machine.work / "link").symlink_to(path := f"{folder}/{name}")
    done = machine.task(ways_to_tell(path)[how], "--yes", exit=2)
    assert (done["task"]["status"], kept(done["output"])) == ("partial", ["precious"])
    assert done["output"]["keptIn"] in done["task"]["error"]
    assert "sandboxAllows.write" in done["task"]["error"]
    assert not os.path.exists(path)


def test_that_holds_when_the_engine_was_killed_meanwhile(machine, name):
    holding = "sys.argv[1:] = 'a', '0', 'hold'; exec(open('effect.py').read())"
    backup = python(f"{WRITES.format(repr(f'/tmp/{name}'))}; {holding}")
    run_id = machine.plan(node("a", backup), node("b", effect("b"), "a"))
    machine.kill_during(run_id, "a", release=False)
    machine.release("a")
    until(machine.no_attempt_is_running)
    task_id = last_task(machine.resume(run_id, exit=2), "a")
    result = machine.melra("inspect", task_id, "--reveal")["task"]["result"]
    assert (kept(result), machine.ledger) == (["precious"], ["a"])


@pytest.mark.parametrize("folder", ["/dev", "/var/tmp", "/run"])
def test_its_other_private_folders_take_no_file(machine, name, folder):
    done = machine.task(python(WRITES.format(repr(f"{folder}/{name}"))), "--yes", exit=2)
    assert "Read-only file system" in done["output"]["stderr"]


@pytest.mark.parametrize(
    "request_",
    [
        python("import tempfile; tempfile.mkstemp()"),
        python("import os; open('/tmp/step', 'w'); os.remove('/tmp/step')"),
        python("import os, tempfile; os.listdir('/dev/shm'); tempfile.mkstemp()"),
        python("import os; os.listdir('/tmp'); open('/dev/null', 'w')"),
    ],
    ids=["in TMPDIR", "named, and removed", "in a TMPDIR that is spoken of", "none"],
)
def test_a_programs_own_temporary_files_work_and_are_not_kept(machine, request_):
    assert "keptIn" not in machine.task(request_, "--yes")["output"]
    assert not list(machine.home.glob("artifacts/*"))


@pytest.mark.parametrize(
    "request_",
    [
        python("import own"),
        python("import own", fields={"env": {"TMPDIR": "/tmp"}}),
        python("import own; print('nothing goes to /tmp now')"),
        python("import os, own; os.mkdir('/tmp/empty')"),
    ],
    ids=["no mention", "a TMPDIR of /tmp", "a mere mention", "an empty folder is named"],
)
def test_a_file_that_the_request_did_not_name_is_kept_and_fails_nothing(machine, request_):
    (machine.work / "own.py").write_text("open('/tmp/package.tar', 'w').write('precious')")
    result = machine.task(request_, "--yes")["output"]
    assert (result["success"], kept(result)) == (True, ["precious"])


def test_the_remedy_works(machine, name):
    machine.policy(sandboxAllows={"write": ["/tmp"]})
    machine.task(python(WRITES.format(repr(f"/tmp/{name}"))), "--yes")
    written = Path("/tmp", name)
    assert written.read_text() == "precious"
    written.unlink()
