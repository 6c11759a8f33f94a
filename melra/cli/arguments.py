"""Arguments that several commands take."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from pathlib import Path
from types import ModuleType
from typing import Any

import click

from melra.cli.session import Session
from melra.cli.text import stdout_to_stderr

_ROWS_ON_A_TERMINAL = 30
_ROWS_IN_JSON = 1000
_MAX_ROWS = 1_000_000

APP_HELP = "A Python file or module with workflows, steps and verifiers.  [default: MELRA_APP]"

_FILE = click.Path(path_type=Path)

Texts = dict[str, str]
_Pairs = tuple[tuple[str, str], ...]


class Pair(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    def __init__(self, separator: str, name: str) -> None:
        self.separator, self.name = separator, name

    def convert(self, value: str, param: Any, ctx: Any) -> tuple[str, str]:
        left, found, right = value.partition(self.separator)
        if not found or not left:
            self.fail(f"write it as '{self.name}', in quotes.", param, ctx)
        return left, right


class WholeNumber(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    """click's `IntRange` says `1<=x<=128`, in help and in errors."""

    name = "n"

    def __init__(self, least: int, most: int | None = None) -> None:
        self.least, self.most = least, most

    def convert(self, value: str | int, param: Any, ctx: Any) -> int:
        with suppress(ValueError):
            if self.least <= (number := int(value)) and (self.most is None or number <= self.most):
                return number
        bounds = f"{self.least} or more" if self.most is None else f"{self.least} to {self.most}"
        raise click.BadParameter(f"write a whole number, {bounds}.", ctx, param)


PORT = WholeNumber(0, 65535)


def _by_name(context: click.Context, parameter: Any, pairs: _Pairs) -> Texts:
    texts: Texts = {}
    for name, text in pairs:
        if name in texts:
            raise click.UsageError(f"--set names {name!r} twice.", context)
        texts[name] = text
    return texts


def _without_placeholders(context: click.Context, parameter: Any, pairs: _Pairs) -> _Pairs:
    for _, value in pairs:
        refuse_placeholder(value, "ANSWER")
    return pairs


def reason_option(help_text: str, *, required: bool = False) -> Callable[[Any], Any]:
    def check(context: click.Context, parameter: Any, reason: str | None) -> str | None:
        refuse_placeholder(reason, "TEXT")
        return reason

    return click.option(
        "--reason", required=required, metavar="TEXT", callback=check, help=help_text
    )


def refuse_placeholder(value: str | None, placeholder: str) -> None:
    """Printed commands get pasted, and what they record cannot be taken back."""
    if value == placeholder:
        raise click.BadParameter(f"{placeholder} is only a placeholder; put your own in its place.")


set_option = click.option(
    "--set",
    "texts",
    type=Pair("=", "name=value"),
    multiple=True,
    callback=_by_name,
    help="An input of the definition, or an argument of the Python workflow. Repeatable.",
)
new_option = click.option(
    "--new", "is_new", is_flag=True, help="Begin afresh, even if the same work was left unfinished."
)
yes_option = click.option("--yes", is_flag=True, help="Approve whatever this command meets.")
input_option = click.option(
    "--input",
    "answers",
    type=Pair("=", "node=value"),
    multiple=True,
    callback=_without_placeholders,
    help="Answer the question that a node asks. Repeatable.",
)
limit_option = click.option(
    "--limit",
    type=WholeNumber(1, _MAX_ROWS),
    help=f"The most rows.  [default: {_ROWS_ON_A_TERMINAL}, or {_ROWS_IN_JSON} in JSON]",
)
request_option = click.option(
    "--request",
    type=_FILE,
    metavar="FILE",
    help="A task request in JSON or YAML.  [default: stdin]",
)


class _App(click.types.StringParamType):
    envvar_list_splitter = "\0"  # The variable names one, whose path may have spaces.


def _load_app(context: click.Context, parameter: click.Parameter, apps: tuple[str, ...]) -> None:
    if not context.resilient_parsing:
        load_apps(apps)


def load_apps(apps: tuple[str, ...]) -> list[ModuleType]:
    modules = []
    for app in filter(None, apps):
        from melra.api.code import load

        refuse_placeholder(app, "FILE")
        with stdout_to_stderr():
            modules.append(load(app))
    return modules


app_option = click.option(
    "--app",
    metavar="FILE",
    envvar="MELRA_APP",
    type=_App(),
    multiple=True,
    expose_value=False,
    callback=_load_app,
    help=APP_HELP,
)
# For a command that loads them itself.
apps_option = click.option(
    "--app", "apps", metavar="FILE", envvar="MELRA_APP", type=_App(), multiple=True, help=APP_HELP
)


def page_size(session: Session, limit: int | None) -> int:
    return limit or (_ROWS_ON_A_TERMINAL if session.for_people else _ROWS_IN_JSON)


def status_option(statuses: type[StrEnum]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    names = [status.value for status in statuses]
    help_text = f"Only those with this status: {', '.join(names)}."
    return click.option("--status", type=click.Choice(names), metavar="STATUS", help=help_text)


def definition_argument(function: Callable[..., Any]) -> Callable[..., Any]:
    """The definition's file, given by itself or after --definition."""

    @functools.wraps(function)
    def invoke(*given: Any, file: Path | None, definition: Path | None, **arguments: Any) -> Any:
        if (file is None) == (definition is None):
            raise click.UsageError("Name one definition: FILE, or --definition FILE.")
        return function(*given, definition=file or definition, **arguments)

    option = click.option("--definition", type=_FILE, metavar="FILE", help="The same as FILE.")
    return click.argument("file", type=_FILE, required=False)(option(invoke))


@contextmanager
def load_request(path: Path | None) -> Iterator[tuple[Any, str]]:
    """The request's JSON, and a name for where it came from. Its problems get their lines."""
    from melra.spec.source import load_file, loaded, located

    if path is not None and str(path) != "-":
        with located(path):
            yield load_file(path), str(path)
    elif sys.stdin is None or sys.stdin.isatty():
        raise click.UsageError("Give a request with --request FILE, or on stdin.")
    else:
        with loaded(sys.stdin.buffer, "stdin") as raw:
            yield raw, "stdin"
