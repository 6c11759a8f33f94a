"""The real parts, run in this process, for tests in which a process is not the point."""

import io
import os
import subprocess
import sys
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from functools import cache
from uuid import uuid4

import pytest

from melra.cli import main
from melra.core.values import Effect
from melra.effects.adapter import NoResult
from melra.effects.attempt import Attempt, Traces
from melra.effects.http.credentials import Broker
from melra.effects.registry import make_adapters
from melra.log.journal import Journal
from melra.log.sealing import Keys
from melra.log.sqlite.store import SqliteStore
from melra.policy.model import Policy
from melra.spec import layouts
from melra.spec.request import read_request
from melra.workspace import Workspace
from tests.support.documents import request
from tests.support.machine import Machine


class LocalMachine(Machine):
    """Calls the command's own `main` here, which saves starting an interpreter."""

    def call(self, *args, **options):
        if options:
            return super().call(*args, **options)
        out, err = (io.TextIOWrapper(io.BytesIO(), encoding="utf-8") for _ in range(2))
        with pytest.MonkeyPatch.context() as patch:
            for name in [name for name in os.environ if name.startswith("MELRA_")]:
                patch.delenv(name)
            for name, value in self.env.items():
                patch.setenv(name, value)
            patch.setattr(sys, "argv", ["melra", *map(str, args)])
            with (
                chdir(self.work),
                redirect_stdout(out),
                redirect_stderr(err),
                pytest.raises(SystemExit) as ended,
            ):
                main()
        texts = [stream.detach().getvalue().decode() for stream in (out, err)]
        return subprocess.CompletedProcess(args, ended.value.code, *texts)


@pytest.fixture
def machine(tmp_path):
    made = LocalMachine(tmp_path)
    yield made
    made.close()


@contextmanager
def fields_checked(operation):
    """Holds a result, or a failure's part of one, to the fields that planning allows."""

    def check(result):
        assert set(result or ()) <= set(layouts.of_operation(operation.kind, operation.action))
        return result

    try:
        yield check
    except NoResult as failure:
        check(failure.partial)
        raise


class Bench:
    """Adapters, a workspace, and a directory beside it that must stay out of reach."""

    def __init__(self, root):
        self.root = root.resolve()
        self.work, self.home, self.outside = (self.root / n for n in ("work", "home", "outside"))
        for directory in (self.work, self.home, self.outside):
            directory.mkdir()
        (self.outside / "secret").write_text("secret")
        self.workspace = Workspace(self.work, self.home, max_file_bytes=1000)
        self.policy, self.keys = Policy(), Keys(bytes(32))
        journal = cache(lambda: Journal(SqliteStore.blank(None), self.keys))
        self.adapters = make_adapters(
            long_lived=True, broker=lambda: Broker(self.policy, self.work), journal=journal
        )
        self.traces = Traces(self.home, "stream")

    def make(self, **files):
        """Creates files; `__` in a name stands for a slash."""
        for name, text in files.items():
            path = self.work / name.replace("__", "/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    def classify(self, document):
        operation = parse(document).operation
        return self.adapters[operation.kind].classify(operation, self.workspace)

    def perform(self, document, prepare=lambda attempt: None):
        operation, task_id = parse(document).operation, str(uuid4())
        is_read = self.classify(document).classification.effect is Effect.READ
        attempt = Attempt(task_id) if is_read else self.traces.open(task_id)
        try:
            prepare(attempt)
            adapter = self.adapters[operation.kind]
            with fields_checked(operation) as check:
                return check(adapter.perform(operation, self.workspace, attempt))
        finally:
            attempt.discard()

    def failure(self, document, **options):
        with pytest.raises(NoResult) as raised:
            self.perform(document, **options)
        return raised.value


@pytest.fixture
def bench(tmp_path):
    made = Bench(tmp_path)
    yield made
    for adapter in made.adapters.values():
        adapter.close()


def parse(document):
    return read_request(document, "the test's request")


def terminal(action, **fields):
    return request({"kind": "terminal", "action": action, **fields})


def python(code, *args, action="run", **fields):
    return terminal(action, command=sys.executable, args=["-S", "-c", code, *args], **fields)


def tree(directory):
    """Everything under it, hidden entries too: a file's text, or None for anything else."""
    return {
        path.relative_to(directory).as_posix(): path.read_text() if path.is_file() else None
        for path in directory.rglob("*")
    }
