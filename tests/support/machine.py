"""A scratch home and workspace, with the real `melra` command run against them."""

import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import apsw
import pytest

import melra
from melra.disk import FileLock
from melra.log.sqlite.ids import packed
from tests.support import processes
from tests.support.documents import definition
from tests.support.postgres import KEY
from tests.support.processes import ROOT as ROOT

MELRA = [sys.executable, "-m", "melra"]
# Never forked: a new interpreter, and a child of the test's own process.
FRESH_MELRA = [sys.executable, "-B", "-m", "melra"]

# The ledger is the judge of how often an effect happened. It is kept outside the engine.
EFFECT = """\
import os, sys, time
name, code, *hold = sys.argv[1:]
with open(name + ".pid", "w") as pid:
    pid.write(str(os.getpid()))
open(name + ".done", "w").close()
with open("ledger", "a") as ledger:
    ledger.write(name + "\\n")
deadline = time.monotonic() + 100
while hold and not os.path.exists(name + ".go") and time.monotonic() < deadline:
    time.sleep(0.005)
if int(code):
    print(name, "went wrong", file=sys.stderr)
sys.exit(int(code))
"""


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)
    return value


def require(program, package=None):
    if shutil.which(program) is None:
        pytest.skip(f"needs {program}; install it, as with: apt-get install {package or program}")


def long_beyond(count, values):
    """Parameters, of which `make test` takes `count`, evenly spread, and `make test-long` all."""
    usual = (values := list(values))[:: len(values) // count]
    return [
        each if each in usual else pytest.param(each, marks=pytest.mark.long) for each in values
    ]


def is_alive(pid):
    """A zombie counts as dead: in a container nobody may be there to reap it."""
    try:
        os.kill(pid, 0)
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except ProcessLookupError:
        return False
    except FileNotFoundError:
        return not Path("/proc/self").exists()


def _as_stored(value):
    return packed(value) if isinstance(value, str) else value


def statuses(run):
    return {name: node["status"] for name, node in run["nodes"].items()}


def last_task(run, node):
    return run["nodes"][node]["taskIds"][-1]


def phrase_for(holder):
    """The value of --approval for a node or a task."""
    return f"{holder['approval']['approvalId']}:{holder['approval']['phrase']}"


class Machine:
    def __init__(self, root, database=None):
        self.root = root.resolve()
        self.home, self.work = self.root / "home", self.root / "work"
        self.work.mkdir()
        (self.work / "effect.py").write_text(EFFECT)
        self.env = {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "HOME": str(self.root),
            "MELRA_HOME": str(self.home),
            "MELRA_WORKSPACE": str(self.work),
            **processes.START_UP,
        }
        self._numbers = itertools.count()
        self._spawned = []
        self.database = database
        if database:
            self.env["MELRA_DATABASE_URL"] = database.url()
            self.home.mkdir(mode=0o700)
            (self.home / "payload.key").touch(mode=0o600)
            (self.home / "payload.key").write_text(KEY)

    def open_engine(self, kind=melra.Engine, **options):
        return kind(self.home, database_url=self.env.get("MELRA_DATABASE_URL"), **options)

    def policy(self, **fields):
        self.env["MELRA_POLICY"] = str(path := self.root / "policy.json")
        path.with_suffix(".new").write_text(json.dumps(fields))
        path.with_suffix(".new").replace(path)
        return path

    def save(self, document):
        path = self.root / f"document-{next(self._numbers)}.json"
        path.write_text(document if isinstance(document, str) else json.dumps(document))
        return str(path)

    def call(self, *args, program=MELRA, **options):
        options = {"cwd": self.work, "input": "", **options}
        # Under a limit on files' sizes, Python would cache half of a module for every other test.
        env = self.env | ({"PYTHONDONTWRITEBYTECODE": "1"} if "preexec_fn" in options else {})
        done = processes.run([*program, *args], env=env, **options)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def melra(self, *args, exit=0, **options):
        """The JSON that the command prints."""
        done = self.call(*args, **options)
        assert done.returncode == exit, f"{done.stdout[-2000:]}\n{done.stderr[-2000:]}"
        return json.loads(done.stdout)

    def error(self, *args, **options):
        """What a command that must exit 1 says on stderr."""
        done = self.call(*args, **options)
        assert done.returncode == 1, f"{done.stdout[-2000:]}\n{done.stderr[-2000:]}"
        assert done.stderr.startswith("melra: ")
        return done.stderr

    def spawn(self, *args, program=MELRA, stdin=subprocess.DEVNULL):
        process = processes.start(
            [*program, *args],
            env=self.env,
            cwd=self.work,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self._spawned.append(process)
        return process

    def plan(self, *nodes, **more):
        return self.melra("workflow", "plan", self.save(definition(*nodes, **more)))["id"]

    def run(self, *nodes, exit=0, **more):
        path = self.save(definition(*nodes, **more))
        return self.melra("workflow", "run", path, "--yes", exit=exit)

    def resume(self, run_id, *flags, exit=0):
        return self.melra("workflow", "resume", run_id, "--yes", *flags, exit=exit)

    def inspect(self, run_id, *flags):
        return self.melra("workflow", "inspect", run_id, *flags)

    def task(self, request, *flags, exit=0):
        return self.melra("run", "--request", self.save(request), *flags, exit=exit)

    def start(self, run_id, *held):
        """Drives the run in another process, and returns once the effects in `held` have landed."""
        process = self.spawn("workflow", "resume", run_id, "--yes")
        until(lambda: set(held) <= set(self.ledger))
        return process

    def kill_during(self, run_id, *held, release=True):
        """Kills the engine after the effects in `held` have landed, before it knows that.

        Unless they are left running, their outcomes are lost too, as in a power cut.
        """
        process = self.start(run_id, *held)
        process.kill()
        process.communicate()
        if release:
            self.lose_outcomes(*held)

    def lose_outcomes(self, *held):
        """Lets commands that have outlived their engine end, and leaves them in doubt."""
        self.release(*held)
        until(self.no_attempt_is_running)
        for path in self.outcome_files():
            path.unlink()

    def outcome_files(self):
        return list((self.home / "attempts").glob("*.outcome"))

    def kill_supervisor(self):
        """Of the only command. Outside a sandbox, the command lives on."""
        (outcome,) = self.outcome_files()
        os.kill(supervisor := int(outcome.with_suffix("").read_text().split()[0]), signal.SIGKILL)
        until(lambda: not is_alive(supervisor))

    def release(self, *names):
        for name in names:
            (self.work / f"{name}.go").touch()

    def no_attempt_is_running(self):
        locks = [FileLock.acquire(path) for path in (self.home / "attempts").glob("*")]
        for lock in filter(None, locks):
            lock.close()
        return all(locks)

    def pid_of(self, name):
        """Of a server, or of an effect that is still running."""
        own = (self.work / f"{name}.pid").read_text().strip()
        if name not in self.ledger or sys.platform != "linux":
            return int(own)
        # In a sandbox it knows itself by another number.
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                numbers = re.search("NSpid:(.*)", (process / "status").read_text())[1].split()
                words = (process / "cmdline").read_bytes().split(b"\0")
                is_it = numbers[-1] == own and name.encode() in words
                if is_it and (process / "cwd").readlink() == self.work:
                    return int(process.name)
        raise AssertionError(f"{name} is not running; ask for its id while it is")

    @property
    def ledger(self):
        path = self.work / "ledger"
        return path.read_text().split() if path.exists() else []

    def sql(self, statement, *values):
        if self.database:
            return self.database.sql(statement, *values)
        with closing(apsw.Connection(str(self.home / "melra.sqlite"))) as connection:
            connection.set_busy_timeout(30_000)
            return connection.execute(statement, [_as_stored(each) for each in values]).fetchall()

    def close(self):
        self.release(*self.ledger)
        for process in self._spawned:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            with suppress(ValueError):
                process.communicate()
