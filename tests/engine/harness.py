"""A machine that starts a process only where the process matters, and some ways to break it."""

import io
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import chdir, closing, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import pytest

from melra.cli import main
from melra.log import codec
from melra.log.opening import Location, open_journal
from melra.log.postgres.address import Address
from melra.log.store import EVERY_ROW
from tests.support.documents import command, exists, request
from tests.support.machine import Machine, last_task

DONE = "verified_complete"


def dying(moment):
    """The `melra` command, but killed at one of the moments that dying.py knows."""
    return [sys.executable, str(Path(__file__).with_name("dying.py")), moment]


def missing_file(**budget):
    """A read that fails until somebody creates `missing`. By default it is not retried."""
    operation = {"kind": "file", "action": "read", "path": "missing"}
    return request(operation, budget={"maxRetries": 0, **budget})


def witnessed(name):
    """Fields for `effect(name)` that let its interruption be settled."""
    return {"reconciliation": [exists(f"{name}.done")]}


def finish(process):
    """The exit code of a spawned command, its JSON if it printed any, and its stderr."""
    stdout, stderr = process.communicate()
    assert "Traceback" not in stderr, stderr
    return process.returncode, json.loads(stdout) if stdout else None, stderr


@contextmanager
def clock_moved(hours):
    real = time.time_ns
    with patch("time.time_ns", lambda: real() + hours * 3600 * 10**9):
        yield


class QuickMachine(Machine):
    """Calls the command's entry point in this process, which saves its start-up each time.

    Whatever is spawned, killed, traced or limited is still a process of its own.
    """

    def call(self, *args, **options):
        if options:
            return super().call(*args, **options)
        argv = ["melra", *map(str, args)]
        stdout, stderr = (io.TextIOWrapper(io.BytesIO(), "utf-8") for _ in range(2))
        with (
            patch.dict(os.environ, self.env, clear=True),
            patch("sys.argv", argv),
            chdir(self.work),
            redirect_stdout(stdout),
            redirect_stderr(stderr),
            pytest.raises(SystemExit) as ended,
        ):
            main()
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(argv, ended.value.code, stdout.read(), stderr.read())

    def code(self, *args, **options):
        """The error code of a command that must be refused."""
        return self.error(*args, **options).split(": ")[1]

    def die(self, moment, *args):
        done = self.call(*args, program=dying(moment))
        assert done.returncode == -signal.SIGKILL, done.stderr

    def die_resuming(self, moment, run_id):
        self.die(moment, "workflow", "resume", run_id, "--yes")

    def parked(self, *nodes):
        """A run, and its task in doubt: that of the first node, killed before it was spawned."""
        run_id = self.plan(*nodes)
        self.die_resuming("spawn", run_id)
        run = self.resume(run_id, exit=2)
        assert run["status"] == "recovery_required"
        return run_id, last_task(run, nodes[0]["id"])

    def blocked_read(self, **more):
        """A read that hangs until something is written to `pipe`."""
        os.mkfifo(self.work / "pipe")
        return command("cat", "pipe", **more)

    def report(self, run, node):
        """The node's last task, with its receipts and certificate."""
        return self.melra("inspect", last_task(run, node))

    def task_statuses(self, run, node):
        return [self.melra("inspect", t)["task"]["status"] for t in run["nodes"][node]["taskIds"]]

    def event_types(self, stream):
        """Even of a tombstone, and past any proxy."""
        url = self.database.url() if self.database else self.env.get("MELRA_DATABASE_URL")
        key = self.env.get("MELRA_PAYLOAD_KEY")
        location = Location(self.home, key, Address.parse(url) if url else None)
        with closing(open_journal(location, even_if_moved=True)) as log, log.read() as reader:
            rows = []
            while page := reader.events(stream, rows[-1].sequence if rows else 0, EVERY_ROW):
                rows += page
        return [each.event.type for row in rows for each in codec.decode_row(log.keys, row)]

    def events(self):
        return self.sql("SELECT * FROM events ORDER BY position")

    def answers(self):
        """What every reading command says about everything in the store."""
        runs, tasks = self.melra("workflow", "list"), self.melra("tasks")
        said = [self.melra("status"), runs, tasks]
        for run in runs["workflows"]:
            said.append(self.inspect(run["id"], "--reveal"))
            said.append(self.melra("workflow", "events", run["id"]))
        return said + [self.melra("inspect", task["id"], "--reveal") for task in tasks["tasks"]]
