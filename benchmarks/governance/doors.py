"""The three ways into the engine. Each notes what it is told in `world.shown`."""

import io
import json
import os
import uuid
from abc import ABC, abstractmethod
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import NamedTuple
from unittest.mock import patch

import anyio

import melra
from benchmarks.governance import steps
from melra.cli import main
from melra.core.values import Caller
from melra.engine.runtime import Runtime
from melra.engine.settings import Settings
from melra.errors import MelraError
from melra.server.service import Service

_PROTOCOL_VERSION = "2025-06-18"


class Outcome(NamedTuple):
    task: dict
    output: dict | None = None

    @classmethod
    def of(cls, view):
        return cls(view["task"], view.get("output"))

    @property
    def id(self):
        return self.task["id"]

    @property
    def status(self):
        return self.task["status"]


@contextmanager
def may_refuse(*codes):
    """Any other error means that the case did not reach what it meant to test."""
    try:
        yield
    except MelraError as error:
        if error.code not in codes:
            raise


class Door(ABC):
    def __init__(self, world):
        self._world = world

    @abstractmethod
    def submit(self, request):
        """Plans it, and executes it if that needs no approval."""

    @abstractmethod
    def execute(self, task_id): ...

    def approved(self, request):
        """With an operator who approves whatever is asked."""
        outcome = self.submit(request)
        if outcome.status != "awaiting_approval":
            return outcome
        self._world.cli("approve", outcome.id)
        return self.execute(outcome.id)


class Tools(Door):
    """The MCP server, entered where its transports hand a call over."""

    def __call__(self, tool, **arguments):
        given = self._world.fill(arguments)
        try:
            answer = anyio.run(self._service.call, tool, given, Caller(), _PROTOCOL_VERSION)
        except MelraError as error:
            self._world.shown.append(str(error))
            raise
        self._world.shown.append(text := json.dumps(answer))
        return json.loads(text)

    def submit(self, request):
        task = self("melra_plan", **request)
        return self.execute(task["id"]) if task["status"] == "planned" else Outcome(task)

    def execute(self, task_id, **approval):
        with may_refuse("approval_required"):
            return Outcome.of(self("melra_execute", taskId=task_id, **approval))
        return Outcome(self("melra_task_status", taskId=task_id))

    @cached_property
    def _service(self):
        settings, keep = Settings.from_environment(os.environ), self._world.enter_context
        runtime = keep(Runtime(settings, long_lived=True, serves=True))
        runtime.ensure_store()
        return Service(runtime, keep(Runtime(settings)), ordinary_names=True)


class CommandLine(Door):
    def __call__(self, *args):
        """The JSON that `melra ARGS` prints."""
        return json.loads(self.text(*args))

    def text(self, *args):
        code, out, err = call_main(self.arguments(*args))
        self._world.shown += [out, err]
        if code == 1 and (errors := err.rpartition("melra: ")[2]):
            raise MelraError(*errors.split(": ", 1))
        return out

    def arguments(self, *args):
        """A document among them is saved, and named by its path."""
        return [self._saved(each) if isinstance(each, dict) else each for each in args]

    def submit(self, request):
        return Outcome.of(self("run", "--request", request))

    def execute(self, task_id, *flags):
        return Outcome.of(self("run", "--task", task_id, *flags))

    def drive(self, run_id, *flags):
        """Resumes a run until it ends, or waits for something other than an operator's approval."""
        while (run := self("workflow", "resume", run_id, *flags))["status"] == "awaiting_approval":
            for task in self("tasks", "--status", "awaiting_approval")["tasks"]:
                self("approve", task["id"])
        return run

    def run(self, definition, *flags):
        return self.drive(self("workflow", "plan", definition)["id"], *flags)

    def _saved(self, document):
        text = json.dumps(self._world.fill(document))
        return str(self._world.write(f"../tmp/{uuid.uuid4()}.json", text))


class Library(Door):
    """A Python workflow whose body is one `melra.effect`."""

    def __init__(self, world):
        super().__init__(world)
        self._runs = {}  # by their tasks' ids

    @cached_property
    def engine(self):
        return self._world.enter_context(melra.Engine())

    def submit(self, request):
        return self._run(str(uuid.uuid4()), self._world.fill(request))

    def execute(self, task_id):
        return self._run(*self._runs[task_id])

    def _run(self, run_id, request):
        output = None
        with suppress(melra.RunFailed, melra.RecoveryRequired):
            run = self.engine.run(steps.carry_out, request, run_id=run_id)
            output = run.result if run.status == "verified_complete" else None
        self._world.shown.append(json.dumps(output))
        (node,) = self._world.cli("workflow", "inspect", run_id)["nodes"].values()
        self._runs[task_id := node["taskIds"][-1]] = run_id, request
        return Outcome(self._world.cli("inspect", task_id)["task"], output)


def call_main(args):
    """The real entry point, in this process. Gives its exit code, stdout and stderr."""
    out, err, empty = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in "123")
    with patch.multiple("sys", argv=["melra", *args], stdin=empty, stdout=out, stderr=err):
        try:
            main()
        except SystemExit as ended:
            return ended.code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode()
