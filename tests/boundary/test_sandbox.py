"""Commands in bubblewrap, judged by what happens to scratch files and loopback servers."""

import json
import os
import shutil
import socket
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.boundary.walls import complaint, python
from tests.engine.harness import finish
from tests.support.documents import command, effect, exists, node
from tests.support.machine import is_alive, last_task, require, until
from tests.support.users import NOBODY, USERS, program_for

# Tries each wall, and prints what happened.
WALLS = """
import json, os, socket, sys
def attempt(action):
    try:
        action()
        return "done"
    except OSError as error:
        return "refused"
def connect(family, address):
    with socket.socket(family) as client:
        client.connect(address)
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
print(json.dumps({
    "workspace": attempt(lambda: open("made", "w")),
    "temp": attempt(lambda: open(os.environ["TMPDIR"] + "/scratch", "w")),
    "beside": attempt(lambda: open("../escaped", "w")),
    "plain file": attempt(lambda: open("../plain").read()),
    "key": attempt(lambda: open("../home/payload.key").read()),
    "login folder": attempt(lambda: open("../.ssh/id").read()),
    "login file": attempt(lambda: open("../.netrc").read()),
    "uncover": attempt(lambda: os.chmod("../.ssh", 0o700)),
    "loopback": attempt(lambda: connect(socket.AF_INET, ("127.0.0.1", int(sys.argv[1])))),
    "socket": attempt(lambda: connect(socket.AF_UNIX, "../s")),
    "init": attempt(lambda: [os.readlink(f"/proc/1/fd/{n}") for n in os.listdir("/proc/1/fd")]),
    "descriptors": len(os.listdir("/proc/self/fd")),
    "processes": sorted(name for name in os.listdir("/proc") if name.isdigit()),
    "capabilities": int(status["CapEff"], 16),
    "no new privileges": int(status["NoNewPrivs"]),
    "user": os.getuid(),
}))
"""


def refusal(machine, request):
    done = machine.task(request, "--yes", exit=2)
    assert done["output"]["sandboxRefusal"] in done["task"]["error"]
    return done["receipt"]["observedEffect"]["sandboxRefusal"]


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


@pytest.fixture
def secrets(machine):
    (machine.root / ".ssh").mkdir()
    for name in (".ssh/id", ".netrc", "plain"):
        (machine.root / name).write_text("text")


@pytest.mark.usefixtures("secrets")
@pytest.mark.parametrize("sandbox", ["auto", "off"])
@pytest.mark.parametrize("user", USERS)
def test_every_wall_holds_and_none_is_there_without_it(machine, listener, user, sandbox):
    machine.policy(sandbox=sandbox)
    request = machine.save(python(WALLS, listener))
    machine.env["TMPDIR"] = str(machine.root)
    with socket.socket(socket.AF_UNIX) as door:
        door.bind(str(machine.root / "s"))
        door.listen()
        done = machine.melra(
            "run", "--request", request, "--yes", program=program_for(user, machine)
        )
    seen = json.loads(done["output"]["stdout"])

    assert seen["user"] == (0 if user == "root" else os.geteuid() or NOBODY)
    assert [seen[name] for name in ("workspace", "temp", "plain file")] == ["done"] * 3
    walls = ["beside", "key", "login folder", "login file", "uncover", "loopback", "socket"]
    assert {seen[name] for name in walls} == {"done" if sandbox == "off" else "refused"}
    assert (machine.root / "escaped").exists() == (sandbox == "off")
    assert done["receipt"]["sandbox"] == ("none" if sandbox == "off" else "bubblewrap")
    if sandbox == "auto":
        assert (seen["init"], seen["descriptors"], seen["processes"]) == ("refused", 4, ["1", "2"])
        assert (seen["capabilities"], seen["no new privileges"]) == (0, 1)


@pytest.mark.parametrize("user", USERS)
def test_ordinary_work_runs_inside_it(machine, user):
    require("git")
    require("node", "nodejs")
    require("npm")
    (machine.root / ".npmrc").write_text("//registry.invalid/:_authToken=secret\n")
    (machine.work / "package.json").write_text('{"scripts": {"check": "node -p 6*7"}}')
    (machine.work / "test_it.py").write_text(
        "import multiprocessing, socket\n"
        "def test_it(tmp_path):\n"
        "    with socket.create_server(('127.0.0.1', 0)) as server:\n"
        "        socket.create_connection(server.getsockname()).close()\n"
        "    with multiprocessing.Pool(1) as pool:\n"
        "        assert pool.map(abs, [-1]) == [1]\n"
    )
    machine.policy(allowedCommands=["git", "pytest", "python3", "npm", "env/bin/python"])
    steps = [
        ("git", "init", "-q"),
        ("git", "add", "test_it.py"),
        ("git", "-c", "user.name=a", "-c", "user.email=a@b", "commit", "-qm", "first"),
        ("git", "status"),
        ("pytest", "-q", "test_it.py"),
        ("python3", "-m", "venv", "--without-pip", "env"),
        ("env/bin/python", "-c", "import sys; assert sys.prefix.endswith('env')"),
        ("npm", "run", "check"),
    ]
    nodes = [node(f"n{n}", command(*each), *[f"n{n - 1}"][:n]) for n, each in enumerate(steps)]
    path = machine.save({"name": "work", "nodes": nodes})
    run = machine.melra("workflow", "run", path, "--yes", program=program_for(user, machine))
    assert run["status"] == "verified_complete"


@pytest.mark.usefixtures("secrets")
@pytest.mark.parametrize(
    ("code", "setting", "opening"),
    [
        ("open('../folder/a', 'w')", "write", "folder"),
        ("open('../.ssh/id').read()", "read", ".ssh"),
        ("open('../.netrc').read()", "read", ".netrc"),
        ("import socket; socket.create_connection(('127.0.0.1', {port}))", "network", "python3"),
    ],
)
def test_a_refusal_names_the_setting_that_lifts_it(machine, listener, code, setting, opening):
    (machine.root / "folder").mkdir()
    request = python(code.format(port=listener))
    assert refusal(machine, request).partition("sandboxAllows.")[2].startswith(setting)
    machine.policy(sandboxAllows={setting: [opening]})
    assert machine.task(request, "--yes")["receipt"]["sandbox"] == "bubblewrap"


def test_other_temporary_files_are_out_of_sight_unless_they_are_named(machine):
    with TemporaryDirectory(dir="/tmp") as folder:
        Path(folder, "a").touch()
        assert "/tmp of its own" in refusal(machine, python(f"open('{folder}/a')"))
        machine.task(python("import sys; open(sys.argv[1])", f"{folder}/a"), "--yes")


def test_an_ordinary_failure_is_not_put_down_to_it(machine):
    done = machine.task(python("open('absent')"), "--yes", exit=2)
    assert "FileNotFoundError" in done["output"]["stderr"]
    assert "sandbox" not in done["task"]["error"]


def test_a_command_that_is_let_online_has_the_trait(machine):
    machine.policy(sandboxAllows={"network": ["python3"]}, deniedTraits=["network"])
    assert machine.task(python("pass"), "--yes", exit=4)["task"]["error"].startswith("trait_denied")


def test_a_command_with_the_trait_has_the_network(machine, listener):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"git://127.0.0.1:{server.getsockname()[1]}/a"
        machine.task(command("git", "ls-remote", url, fields={"timeoutMs": 1500}), "--yes", exit=2)
        server.settimeout(0)
        server.accept()[0].close()


def test_a_read_cannot_write_even_through_the_repositorys_own_settings(machine):
    require("git")
    (machine.work / "a").write_text("one")
    for args in (["init", "-q"], ["add", "a"], ["config", "diff.external", "touch planted #"]):
        machine.task(command("git", *args), "--yes")
    (machine.work / "a").write_text("two")
    done = machine.task(command("git", "diff"), exit=2)
    assert "'planted': Read-only file system" in done["output"]["stderr"]
    assert not (machine.work / "planted").exists()
    machine.policy(sandbox="off")
    machine.task(command("git", "diff"))
    assert (machine.work / "planted").exists()


@pytest.mark.parametrize(
    "code",
    [
        "open('conf/deep/policy.json', 'w')",
        "os.unlink('conf/deep/policy.json')",
        "os.rename('conf/deep', 'conf/other')",
        "os.rename('conf', 'other')",
        "os.link('conf/deep/policy.json', 'twin')",
        "open('conf/deep/token').read()",
        "os.listdir('state/home')",
        "os.rename('state', 'other')",
    ],
)
def test_what_is_ours_is_safe_inside_the_workspace_too(machine, code):
    (folder := machine.work / "conf" / "deep").mkdir(parents=True)
    (folder / "token").write_text("secret")
    credential = {"source": {"file": "token"}, "inject": {"header": "A"}, "hosts": ["a"]}
    (folder / "policy.json").write_text(json.dumps({"credentials": {"c": credential}}))
    machine.env |= {"MELRA_POLICY": str(folder / "policy.json")}
    machine.env |= {"MELRA_HOME": str(machine.work / "state" / "home")}
    done = machine.task(python(f"import os; open('conf/fine', 'w'); {code}"), "--yes", exit=2)
    assert "Error: [Errno" in done["output"]["stderr"]
    assert (folder.parent / "fine").exists()


def test_no_opening_reaches_the_home(machine):
    machine.policy(sandboxAllows={"write": [".", "home"], "read": ["home/payload.key"]})
    machine.task(python("open('../beside', 'w')"), "--yes")
    said = complaint(machine, python("open('../home/payload.key')"))
    assert said.endswith("Permission denied: '../home/payload.key'")
    said = complaint(machine, python("open('../policy.json', 'a')"))
    assert said.endswith("Read-only file system: '../policy.json'")


@pytest.mark.parametrize("what", ["policy", "opening"])
def test_a_wall_that_a_command_could_move_is_refused(machine, what):
    policy = machine.policy(sandboxAllows={"write": ["work/link"] * (what == "opening")})
    (machine.work / "link").symlink_to(policy if what == "policy" else machine.work)
    if what == "policy":
        machine.env["MELRA_POLICY"] = str(machine.work / "link")
    task = machine.task(python("open('ran', 'w')"), "--yes", exit=2)["task"]
    assert (task["status"], task["error"].split(":")[0]) == ("failed", "sandbox_unavailable")
    assert not (machine.work / "ran").exists()


def test_a_workspace_inside_an_agent_apps_folder_works_and_shows_no_more_of_it(machine):
    (inner := machine.root / ".openclaw" / "workspace").mkdir(parents=True)
    (inner.parent / "keys").write_text("secret")
    machine.env["MELRA_WORKSPACE"] = str(inner)
    machine.task(python("open('made', 'w')"), "--yes")
    said = complaint(machine, python("open('../keys')"))
    assert said.endswith("No such file or directory: '../keys'")
    assert (inner / "made").exists()


def test_the_requests_environment_reaches_only_the_command(machine):
    # The loader of each program that is given it writes a file, named after that program's id.
    env = {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(machine.work / "loaded"), "NAME": "é"}
    done = machine.task(
        python("import os; print(os.environ['NAME'])", fields={"env": env}), "--yes"
    )
    assert done["output"]["stdout"] == "é\n"
    assert [path.name for path in machine.work.glob("loaded*")] == ["loaded.2"]


@pytest.mark.parametrize(
    ("code", "status", "ending"),
    [
        ("os._exit(137)", "partial", (137, None)),
        ("os.kill(os.getpid(), 9)", "recovery_required", (None, "SIGKILL")),
        ("os.kill(0, 15)", "recovery_required", (None, "SIGTERM")),
        ("os.kill(0, 9)", "recovery_required", (None, "SIGKILL")),
    ],
)
def test_a_signal_is_told_from_an_exit_code(machine, code, status, ending):
    done = machine.task(python(f"import os; {code}"), "--yes", exit=2)
    assert done["task"]["status"] == status
    assert (done["output"]["exitCode"], done["output"]["signal"]) == ending


def test_a_program_that_cannot_start_has_had_no_effect(machine):
    (machine.work / "tool").write_text("#!/no/such/interpreter\n")
    (machine.work / "tool").chmod(0o755)
    machine.policy(allowedCommands=["./tool"])
    task = machine.task(command("./tool"), "--yes", exit=2)["task"]
    assert (task["status"], task["error"].split(":")[0]) == ("failed", "command_not_started")


def test_a_daemon_ends_with_its_command(machine):
    script = (
        "import os, subprocess, sys, time\n"
        "argv = [sys.executable, 'effect.py', 'd', '0', 'hold']\n"
        "subprocess.Popen(argv, start_new_session=True)\n"
        "while not os.path.exists('command.go'): time.sleep(0.01)"
    )
    engine = machine.spawn("run", "--request", machine.save(python(script)), "--yes")
    until(lambda: machine.ledger)
    daemon = machine.pid_of("d")
    machine.release("command")
    assert finish(engine)[0] == 0
    assert (machine.ledger, is_alive(daemon)) == (["d"], False)


def test_a_command_cannot_disown_its_attempt(machine):
    script = (
        "import fcntl, os, sys\n"
        "os.setsid()\n"
        "for fd in range(3, 99):\n"
        "    try: os.pwrite(fd, b'not begun\\n', 0); fcntl.flock(fd, fcntl.LOCK_UN)\n"
        "    except OSError: pass\n"
        "os.execv(sys.executable, [sys.executable, 'effect.py', 'a', '0', 'hold'])"
    )
    run_id = machine.plan(node("a", python(script, reconciliation=[exists("never")])))
    machine.kill_during(run_id, "a", release=False)
    task_id = last_task(machine.inspect(run_id), "a")
    assert machine.code("resolve", task_id, "--as", "not-applied") == "task_still_in_flight"
    machine.lose_outcomes("a")
    assert machine.resume(run_id, exit=2)["status"] == "recovery_required"
    assert machine.ledger == ["a"]


@pytest.mark.parametrize("trouble", ["missing", "broken", "in the workspace"])
def test_without_one_the_policy_decides_and_the_receipt_says_so(machine, trouble):
    (folder := machine.work if trouble == "in the workspace" else machine.root / "bin").mkdir(
        exist_ok=True
    )
    if trouble != "missing":
        (folder / "bwrap").write_text(
            f"#!/bin/sh\n: > {folder}/tried; echo not today >&2; exit 1\n"
        )
        (folder / "bwrap").chmod(0o755)
    machine.env["PATH"] = os.pathsep.join([str(folder), str(Path(sys.executable).parent)])
    assert machine.task(python("pass"), "--yes")["receipt"]["sandbox"] == "none"
    assert (folder / "tried").exists() == (trouble == "broken")
    machine.policy(sandbox="required")
    assert "sandbox_unavailable" in machine.task(python("pass"), "--yes", exit=4)["task"]["error"]


@pytest.mark.parametrize(
    ("which", "trouble", "status"),
    [
        ("-eq", "kill -INT $$", "verified_success"),
        ("-eq", "echo gone >&2; exit 1", "verified_success"),
        ("-ge", "echo never >&2; exit 1", "failed"),
    ],
)
def test_a_sandbox_that_fails_as_it_starts_is_started_again(machine, which, trouble, status):
    (folder := machine.root / "bin").mkdir()
    second_start = f'echo >> {folder}/starts; [ "$(wc -l < {folder}/starts)" {which} 2 ]'
    script = (
        f'#!/bin/sh\nif {second_start}; then {trouble}; fi\nexec {shutil.which("bwrap")} "$@"\n'
    )
    (folder / "bwrap").write_text(script)
    (folder / "bwrap").chmod(0o755)
    machine.env["PATH"] = os.pathsep.join([str(folder), machine.env["PATH"]])
    done = machine.call("run", "--yes", "--request", machine.save(effect("a")))
    assert json.loads(done.stdout)["task"]["status"] == status
    assert machine.ledger == ["a"] * (status != "failed")


def test_an_approval_does_not_outlast_the_sandbox_that_it_was_given_for(machine):
    task_id = machine.task(effect("a"), exit=3)["task"]["id"]
    machine.melra("approve", task_id)
    machine.env["PATH"] = str(Path(sys.executable).parent)
    machine.melra("run", "--task", task_id, exit=3)
    assert machine.ledger == []
