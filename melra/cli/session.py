"""What every command has: the runtime, who is at the keyboard, and where its output goes.

Imports inside functions keep `--help` and the commands that only look from paying for the rest.
"""

import functools
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from melra.cli.text import silence, stdout_to_stderr

if TYPE_CHECKING:
    from melra.cli.render import Pages
    from melra.engine.runtime import Runtime
    from melra.engine.settings import Settings
    from melra.log.journal import Journal
    from melra.log.stream import Stream

_VERBOSE = "melra.verbose"
_JSON = "melra.json"
_UNSAFE = "melra.unsafe"
_EXIT_BROKEN_PIPE = 141


def _flag(key: str, *names: str, **shown: Any) -> Callable[[Any], Any]:
    """A flag that means the same before a command's name and after it."""

    def note(context: click.Context, parameter: click.Parameter, given: bool) -> None:
        if given:
            context.meta[key] = True

    return click.option(*names, is_flag=True, expose_value=False, callback=note, **shown)


verbose_option = _flag(_VERBOSE, "-v", "--verbose", help="Log each event to stderr.")
json_option = _flag(_JSON, "--json", help="Print JSON on a terminal too.")
unsafe_option = functools.partial(
    _flag, _UNSAFE, "--unsafe-local", help="Turn off policy, approval and the sandbox."
)


def _load_app(context: click.Context, parameter: click.Parameter, app: str | None) -> None:
    if app and not context.resilient_parsing:
        from melra.api.code import load

        with stdout_to_stderr():
            load(app)


app_option = click.option(
    "--app",
    metavar="FILE",
    envvar="MELRA_APP",
    expose_value=False,
    callback=_load_app,
    help="A Python file or module with workflows, steps and verifiers.",
)


class Session:
    def __init__(self, context: click.Context, as_json: bool) -> None:
        self._context = context
        self._as_json = as_json
        self.for_people = not as_json and sys.stdout.isatty()
        self.can_ask = self.for_people and sys.stdin is not None and sys.stdin.isatty()

    @functools.cached_property
    def runtime(self) -> "Runtime":
        return self.open_runtime(long_lived=False)

    @property
    def environment(self) -> dict[str, str]:
        """With what the flags add to it."""
        return {
            **os.environ,
            **({"MELRA_UNHINGED": "1"} if self._context.meta.get(_UNSAFE) else {}),
        }

    @functools.cached_property
    def settings(self) -> "Settings":
        from melra.engine.settings import Settings

        return Settings.from_environment(self.environment)

    def open_runtime(self, *, long_lived: bool, serves: bool = False) -> "Runtime":
        from melra.cli.verbose import log_to_stderr
        from melra.engine.runtime import Runtime

        observer = log_to_stderr() if self._context.meta.get(_VERBOSE) else None
        runtime = Runtime(self.settings, long_lived=long_lived, serves=serves, observer=observer)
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

        return open_run(self.runtime, self.run_id(prefix))

    def open_task(self, prefix: str) -> tuple["Stream", str]:
        from melra.api.lookup import open_task

        task_id = self.task_id(prefix)
        return open_task(self.runtime, task_id), task_id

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


def _write(data: bytes) -> None:
    try:
        click.echo(data)
    except OSError as error:
        silence(sys.stdout)
        if isinstance(error, BrokenPipeError):
            # Left to click it would be 1, which says that the command failed.
            raise click.exceptions.Exit(_EXIT_BROKEN_PIPE) from None
        raise


def command(
    group: click.Group | None = None, name: str | None = None
) -> Callable[..., click.Command]:
    """Declares a command that takes a `Session` first, and may return its exit code."""

    def declare(function: Callable[..., int | None]) -> click.Command:
        @functools.wraps(function)
        def invoke(**arguments: Any) -> int | None:
            context = click.get_current_context()
            return function(Session(context, _JSON in context.meta), **arguments)

        declared = click.command(name)(invoke)
        json_option(declared)
        verbose_option(declared)
        unsafe_option(hidden=True)(declared)
        if group:
            group.add_command(declared)
        return declared

    return declare
