"""What `Engine` and `AsyncEngine` share: the open runtime, and every drive that is under way."""

import os
import threading
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeVar

from melra.api import runs
from melra.api.embedded.run import Run, finished
from melra.api.lookup import open_run
from melra.core import commands as cmd
from melra.core.machines.run import RunStatus
from melra.engine.driving import BodyBug
from melra.engine.modes import refuse_if_laxer
from melra.engine.options import POLL_SECONDS, Interruption, Options
from melra.engine.runtime import Runtime
from melra.engine.settings import Settings, absolute
from melra.errors import OwnedElsewhere, UsageError
from melra.log.stream import Stream
from melra.pipeline import context, programs
from melra.pipeline.decorators import declaration_of
from melra.pipeline.signature import shape_of

StrPath = str | os.PathLike[str]
Action = Callable[[Runtime, Stream, runs.Replies, Options], None]

T = TypeVar("T")

# The engines whose drives the calling code is inside of.
_INSIDE: ContextVar[tuple["Embedding", ...]] = ContextVar("melra engines", default=())


class Embedding:
    def __init__(
        self,
        home: StrPath | None,
        workspace: StrPath | None,
        policy: StrPath | None,
        database_url: str | None,
    ) -> None:
        self._runtime = Runtime(_settings(home, workspace, policy, database_url), long_lived=True)
        self._runtime.ensure_store()
        self.operator = f"python:{runs.user_name()}"
        self.closed = False
        self._pid = os.getpid()
        self._drives: set[Interruption] = set()
        self._idle = threading.Condition()

    @property
    def runtime(self) -> Runtime:
        self.refuse_unless_open()
        return self._runtime

    def refuse_unless_open(self) -> None:
        # Checked before any lock is taken, since a fork may have copied one that was held.
        if os.getpid() != self._pid:
            message = "this engine was opened before a fork; open a new one in the child process"
            raise UsageError("engine_forked", message)
        if self.closed:
            raise UsageError(
                "engine_closed", "this engine has been closed; its runs can be resumed"
            )

    def drive(self, work: Callable[[Options], T], interruption: Interruption | None = None) -> T:
        """Closing waits for these."""
        if isinstance(context.here(), context.InBody):
            message = "a body cannot use an engine, as replay would repeat that; use it in a step"
            raise UsageError("engine_in_body", message)
        options = Options(interruption=interruption or Interruption())
        self.refuse_unless_open()
        with self._idle:
            self.refuse_unless_open()
            self._drives.add(options.interruption)
        inside = _INSIDE.set((*_INSIDE.get(), self))
        try:
            with context.Being(None):
                return work(options)
        except BodyBug as bug:
            error = bug.error
        except KeyboardInterrupt:
            self._runtime.journal.tidy_after_interrupt()
            raise
        finally:
            _INSIDE.reset(inside)
            with self._idle:
                self._drives.discard(options.interruption)
                self._idle.notify_all()
        # Raised outside the handler, so that it reaches the caller just as it was.
        raise error

    def plan(
        self,
        workflow: object,
        args: Any,
        kwargs: Mapping[str, Any],
        run_id: str | None,
        *,
        unattended: bool = False,
    ) -> Stream:
        declared = declaration_of(workflow)
        arguments = declared.signature.encode(args, kwargs, declared.name)
        shape = shape_of(args, kwargs)
        return programs.plan(
            self.runtime, declared, arguments, run_id, shape=shape, unattended=unattended
        )

    def run(self, plan: Callable[[], Stream], interruption: Interruption | None = None) -> Run[Any]:
        def work(options: Options) -> Run[Any]:
            stream = plan()
            while True:
                try:
                    cause = self.proceed(stream, options)
                    break
                except OwnedElsewhere:
                    self._wait_a_moment(stream, options)
            self._refuse_if_cut_short(options, stream)
            return finished(self.view(stream), cause)

        return self.drive(work, interruption)

    def act(
        self, action: Action, run_id: str, interruption: Interruption | None = None
    ) -> Run[Any]:
        """Does to a run what the command of the same name does."""

        def work(options: Options) -> Run[Any]:
            stream = open_run(self._runtime, run_id)
            action(self._runtime, stream, runs.Replies(self.operator), options)
            return self.view(stream)

        return self.drive(work, interruption)

    def halt(self, run_id: str, status: Literal[RunStatus.PAUSED, RunStatus.SUSPENDED]) -> Run[Any]:
        stream = open_run(self.runtime, run_id)
        runs.halt(self._runtime, stream, status, self.operator)
        return self.view(stream)

    def proceed(self, stream: Stream, options: Options) -> Exception | None:
        """Drives it, unless an operator has halted it. A bug's suspension is lifted."""
        runtime = self._runtime
        if stream.state.the_run().bug:
            refuse_if_laxer(runtime, stream)
            runtime.committer.append(stream, cmd.Resume(self.operator, only_after_bug=True))
        return None if stream.state.the_run().halt else runs.drive(runtime, stream, options)

    def view(self, stream: Stream) -> Run[Any]:
        run = Run[Any](stream.state, programs.loaded_workflow(self._runtime, stream.state))
        if run.status in (RunStatus.VERIFIED_COMPLETE, RunStatus.CANCELLED):
            programs.forget(self._runtime, stream.id)
        return run

    def close(self, stop_background: Callable[[], None]) -> None:
        if os.getpid() != self._pid:
            return
        if self in _INSIDE.get():
            message = "a step cannot close its own engine, which would wait for that step to end"
            raise UsageError("engine_in_step", message)
        with self._idle:
            if self.closed:
                return
            self.closed = True
            for interruption in self._drives:
                interruption.drain()
        stop_background()
        with self._idle:
            self._idle.wait_for(lambda: not self._drives)
        self._runtime.close()

    def _wait_a_moment(self, stream: Stream, options: Options) -> None:
        self._refuse_if_cut_short(options, stream)
        if stream.state.the_origin().trace_id in context.enclosing_runs():
            message = f"a step of run {stream.id} cannot run that same run, which waits for it"
            raise UsageError("engine_in_step", message)
        with self._idle:
            self._idle.wait(POLL_SECONDS)
        self._runtime.journal.catch_up(stream)

    def _refuse_if_cut_short(self, options: Options, stream: Stream) -> None:
        if options.interruption.requested and not stream.state.the_run().has_ended:
            message = (
                f"run {stream.id} was stopped, as its engine is closing; run it again to go on"
            )
            raise UsageError("engine_closed", message)


def _settings(
    home: StrPath | None,
    workspace: StrPath | None,
    policy: StrPath | None,
    database_url: str | None,
) -> Settings:
    env = dict(os.environ)
    if home is not None:
        # A test that names its own home must not be able to reach production.
        env = {k: v for k, v in env.items() if k not in ("MELRA_DATABASE_URL", "MELRA_POLICY")}
    given = {"MELRA_HOME": home, "MELRA_WORKSPACE": workspace, "MELRA_POLICY": policy}
    for name, path in given.items():
        if not isinstance(path, str | os.PathLike | None):
            argument = name.removeprefix("MELRA_").lower()
            raise UsageError("option_invalid", f"{argument}= must be a path, not {path!r:.80}")
    env |= {name: os.fspath(path) or "." for name, path in given.items() if path is not None}
    if database_url is not None:
        env["MELRA_DATABASE_URL"] = database_url
    settings = Settings.from_environment(env)
    return (
        replace(settings, workspace=absolute(Path(settings.workspace)))
        if settings.workspace
        else settings
    )
