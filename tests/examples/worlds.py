"""What the release, the import and the migration act on, with ledgers that the engine never sees.

Each world has the `command` to type, and `assert_ended`, which holds however that was interrupted.
"""

import csv
import io
import shutil
import signal
import sqlite3
import sys
import tarfile
import threading
from contextlib import ExitStack, closing

from tests.engine.harness import QuickMachine
from tests.support.machine import ROOT, require
from workflows.csv_import.directory import Directory
from workflows.release.registry import Registry
from workflows.release.repositories import make_repositories, tags

WORKFLOWS = ROOT / "workflows"
RUN = "example"
KILLED_AT = [sys.executable, "-m", "crash_tests.kills.command_line"]

# It stands first on PATH. A check's sandbox lets it write nothing, which must not fail the check.
COUNTING = """\
{{ echo {name} "$@" >> '{ledger}'; }} 2>/dev/null
exec '{program}' "$@"
"""


def script(path, lines):
    path.write_text(f"#!/bin/sh\n{lines}\n")
    path.chmod(0o755)
    return path


class World(ExitStack):
    def __init__(self, root):
        super().__init__()
        root.mkdir(exist_ok=True)
        self.machine = QuickMachine(root)
        self.callback(self.machine.close)
        self.work = self.machine.work
        self.kills = 0
        self._ledger = self.work / "commands"
        self._ledger.touch()
        (self.work / "bin").mkdir()
        self.machine.env["PATH"] = f"{self.work / 'bin'}:{self.machine.env['PATH']}"

    def count_calls_of(self, name):
        require(name)
        lines = COUNTING.format(name=name, ledger=self._ledger, program=shutil.which(name))
        script(self.work / "bin" / name, lines)

    def calls(self, *beginnings):
        return [
            each for each in self._ledger.read_text().splitlines() if each.startswith(beginnings)
        ]

    def serve(self, server):
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.enter_context(server)
        self.callback(server.shutdown)
        return server

    def die_at(self, point):
        done = self.machine.call(*self.command, program=[*KILLED_AT, point])
        assert done.returncode == -signal.SIGKILL, f"it never came to {point}: {done.stderr}"
        self.kills += 1

    def assert_refused(self, refusals, expected):
        """A refusal changes nothing. If a kill has lost it, that request is sent once more."""
        assert set(refusals) == expected
        assert len(refusals) <= len(expected) + self.kills

    def go_on(self):
        """What a person types after a kill. With its `--id`, that is the same command."""
        return self.machine.melra(*self.command, exit=self.exit)


def running(definition, **inputs):
    settings = [f"--set={name}={value}" for name, value in inputs.items()]
    return ["workflow", "run", WORKFLOWS / definition, "--id", RUN, "--yes", *settings]


class Release(World):
    version, exit = "1.4.0", 0

    def __init__(self, root):
        super().__init__(root)
        self.count_calls_of("git")
        self.count_calls_of("make")
        self.origin, self.tag = self.machine.root / "origin.git", f"v{self.version}"
        make_repositories(self.work, self.origin)
        self.registry = self.serve(Registry())
        self.machine.env["REGISTRY_TOKEN"] = self.registry.token
        inputs = {"registry": self.registry.url, "version": self.version}
        self.command = [*running("release/release.yaml", **inputs), "--allow-needs"]
        self.forward = ["make test package", f"git tag {self.tag}", f"git push origin {self.tag}"]
        self.backward = [f"git push origin :refs/tags/{self.tag}", f"git tag --delete {self.tag}"]

    def hook(self, name, line):
        return script(self.origin / "hooks" / name, line)

    @property
    def changes(self):
        return self.calls("make", "git tag", "git push")

    def assert_ended(self, run):
        assert run["status"] == "verified_complete"
        assert self.changes == self.forward
        assert self.registry.ledger == ["PUT /greeter/1.4.0 201"]
        assert tags(self.work) == tags(self.origin) == [self.tag]
        with tarfile.open(fileobj=io.BytesIO(self.registry.packages["/greeter/1.4.0"])) as package:
            assert "greeter.py" in package.getnames()


class RefusedRelease(Release):
    version, exit = "next", 2

    def assert_ended(self, run):
        assert run["status"] == "failed"
        assert "answered 422" in run["nodes"]["publish"]["error"]
        assert self.changes == self.forward + self.backward
        self.assert_refused(self.registry.ledger, {"PUT /greeter/next 422"})
        assert tags(self.work) == tags(self.origin) == []


class Import(World):
    """Of the file with its two bad rows."""

    exit = 2

    def __init__(self, root):
        super().__init__(root)
        self.table = self.work / "users.csv"
        shutil.copy(WORKFLOWS / "csv_import" / "users.csv", self.table)
        self.directory = self.serve(Directory(retry_after=0))
        self.command = running("csv_import/import.yaml", api=self.directory.url)

    def rows_that_were(self, outcome):
        return [line.split()[0] for line in self.directory.ledger if line.endswith(outcome)]

    def assert_ended(self, run):
        assert run["status"] == "failed"
        assert sorted(self.rows_that_were("created")) == ["1", "3", "4", "6"]
        self.assert_refused(self.rows_that_were("refused"), {"2", "5"})
        assert self.rows_that_were("told to wait")


class MendedImport(Import):
    exit = 0

    def __init__(self, root):
        super().__init__(root)
        super().assert_ended(self.machine.melra(*self.command, exit=2))
        self.table.write_bytes(self.table.read_bytes().replace(b" at ", b"@"))
        self.command = ["workflow", "retry", RUN, "--yes"]

    def go_on(self):
        was_recorded = self.machine.inspect(RUN)["status"] != "failed"
        return self.machine.resume(RUN) if was_recorded else super().go_on()

    def assert_ended(self, run):
        assert run["status"] == "verified_complete"
        rows = list(csv.DictReader(self.table.read_text("utf-8").splitlines()))
        assert sorted(self.directory.users, key=lambda user: user["id"]) == rows
        assert sorted(self.rows_that_were("refused")) == ["2", "5"]
        assert len(self.rows_that_were("told to wait")) > 1


class Migration(World):
    scripts, exit = ("shop.sql",), 0
    forward = (f".backup backup-{RUN}.db", ".read 1-cents.sql", ".read 2-unique-emails.sql")

    def __init__(self, root):
        super().__init__(root)
        self.count_calls_of("sqlite3")
        shutil.copytree(WORKFLOWS / "migration", self.work, dirs_exist_ok=True)
        with self.open("shop.db") as shop:
            for name in self.scripts:
                shop.executescript((self.work / name).read_text())
        self.before = self.dump("shop.db")
        self.command = [*running("migration/migrate.yaml"), "--allow-needs"]

    def open(self, name):
        return closing(sqlite3.connect(self.work / name))

    def dump(self, name):
        with self.open(name) as database:
            return list(database.iterdump())

    @property
    def changes(self):
        calls = self.calls("sqlite3")
        return tuple(each.partition("shop.db ")[2] for each in calls if "SELECT" not in each)

    def assert_ended(self, run):
        assert run["status"] == "verified_complete"
        assert self.changes == self.forward
        assert self.dump(f"backup-{RUN}.db") == self.before
        with self.open("shop.db") as shop:
            assert shop.execute("SELECT cents FROM orders").fetchall() == [(2450,), (399,)]
            emails = shop.execute("SELECT email FROM customers INDEXED BY one_per_email")
            assert sorted(emails) == [("ada@example.org",), ("grace@example.org",)]


class FailingMigration(Migration):
    scripts, exit = ("shop.sql", "duplicate.sql"), 2

    def assert_ended(self, run):
        assert run["status"] == "failed"
        assert "the exit code is 1" in run["nodes"]["emails"]["error"]
        assert self.changes == (*self.forward, f".restore backup-{RUN}.db")
        assert self.dump("shop.db") == self.before
