"""What every command has: the runtime, who is at the keyboard, and where its output goes.

Imports inside functions keep `--help` and the commands that only look from paying for the rest.
"""

import functools
import os
import sys
from collections.abc import Callable
from enum import StrEnum
from typing import TYPE_CHECKING, Any

import click

from melra.cli.text import silence
from melra.errors import NotFound

if TYPE_CHECKING:
    from melra.cli.render import Pages
    from melra.engine.runtime import Runtime
    from melra.engine.settings import Settings
    from melra.log.journal import Journal
    from melra.log.stream import Stream

_EXIT_BROKEN_PIPE = 141


class Flag(StrEnum):
    """Those that every command and group takes, as keys of click's `meta`."""

    JSON = "melra.json"
    VERBOSE = "melra.verbose"
    UNSAFE = "melra.unsafe"


class Session:
    def __init__(self, context: click.Context) -> None:
        self._context = context
        self._as_json = Flag.JSON in context.meta
        self.for_people = not self._as_json and sys.stdout.isatty()
        self.can_ask = self.for_people and sys.stdin is not None and sys.stdin.isatty()

    @functools.cached_property
    def runtime(self) -> "Runtime":
        return self.open_runtime(long_lived=False)

    @property
    def environment(self) -> dict[str, str]:
        """With what the flags add to it."""
        added = {"MELRA_UNHINGED": "1"} if Flag.UNSAFE in self._context.meta else {}
        return {**os.environ, **added}

    @functools.cached_property
    def settings(self) -> "Settings":
        from melra.engine.settings import Settings

        return Settings.from_environment(self.environment)

    def open_runtime(self, *, long_lived: bool, serves: bool = False) -> "Runtime":
        from melra.cli import tracing
        from melra.cli.verbose import log_to_stderr
        from melra.engine.runtime import Runtime

        observer = log_to_stderr() if Flag.VERBOSE in self._context.meta else None
        runtime = Runtime(self.settings, long_lived=long_lived, serves=serves, observer=observer)
        runtime.monitors.set_up_tracing = tracing.exporting()
        if not long_lived:
            tracing.join_the_callers_trace()
        return self._context.with_resource(runtime)

    def open_even_if_moved(self) -> "Journal":
        from melra.log.opening import open_journal

        journal = open_journal(self.settings.location, even_if_moved=True)
        self._context.call_on_close(journal.close)
        return journal

    @functools.cached_property
    def screen(self) -> "Pages":
        from melra.cli.render import Pages

        return Pages()

    @functools.cached_property
    def operator(self) -> str:
        from melra.api.runs import user_name

        return f"cli:{user_name()}"

    def run_id(self, prefix: str) -> str:
        from melra.api.lookup import expand
        from melra.log.store import StreamKind

        return expand(self.runtime, StreamKind.RUN, prefix)

    def task_id(self, prefix: str) -> str:
        from melra.api.lookup import expand
        from melra.log.store import StreamKind

        return expand(self.runtime, StreamKind.TASK, prefix)

    def open_run(self, prefix: str) -> "Stream":
        from melra.api.lookup import open_run

        run_id = self.run_id(prefix)
        try:
            return open_run(self.runtime, run_id)
        except NotFound:
            return open_run(self.runtime, _if_unique(self.task_id, run_id))

    def open_task(self, prefix: str) -> tuple["Stream", str]:
        from melra.api.lookup import open_task

        task_id = self.task_id(prefix)
        try:
            return open_task(self.runtime, task_id), task_id
        except NotFound:
            return open_task(self.runtime, _if_unique(self.run_id, task_id)), task_id

    def show(self, document: Any, for_people: "Callable[[Pages], object]") -> None:
        if self.for_people:
            for_people(self.screen)
        elif sys.stdout.isatty():
            import json

            # Escaping all that is not ASCII keeps controls away from the terminal.
            click.echo(json.dumps(document, indent=2))
        else:
            from msgspec import json as fast_json

            _write(fast_json.format(fast_json.encode(document), indent=2))

    def show_source(self, key: str, source: str) -> None:
        """Text in another language is printed as it is, piped or not, unless JSON was asked for."""
        if self._as_json:
            self.show({key: source}, lambda screen: None)
        else:
            _write(source.encode())


def _if_unique(expand: Callable[[str], str], prefix: str) -> str:
    """Pages show ids cut short. Given a whole one of the wrong kind, the error says what it is."""
    try:
        return expand(prefix)
    except NotFound:
        return prefix


def _write(data: bytes) -> None:
    try:
        click.echo(data)
    except OSError as error:
        silence(sys.stdout)
        if isinstance(error, BrokenPipeError):
            # Left to click it would be 1, which says that the command failed.
            raise click.exceptions.Exit(_EXIT_BROKEN_PIPE) from None
        raise
