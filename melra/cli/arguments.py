"""Arguments that several commands take."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Any

import click

from melra.cli.session import Session

_ROWS_ON_A_TERMINAL = 30
_ROWS_IN_JSON = 1000
_MAX_ROWS = 1_000_000

_FILE = click.Path(path_type=Path)

Texts = dict[str, str]


class Pair(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    def __init__(self, separator: str, name: str) -> None:
        self.separator, self.name = separator, name

    def convert(self, value: str, param: Any, ctx: Any) -> tuple[str, str]:
        left, found, right = value.partition(self.separator)
        if not found or not left:
            self.fail(f"write it as '{self.name}', in quotes.", param, ctx)
        return left, right


def _by_name(context: click.Context, parameter: Any, pairs: tuple[tuple[str, str], ...]) -> Texts:
    if len(texts := dict(pairs)) < len(pairs):
        raise click.UsageError("--set names one argument twice.", context)
    return texts


set_option = click.option(
    "--set",
    "texts",
    type=Pair("=", "name=value"),
    multiple=True,
    callback=_by_name,
    help="An input of the definition, or an argument of the Python workflow. Repeatable.",
)
yes_option = click.option("--yes", is_flag=True, help="Approve whatever this command meets.")
input_option = click.option(
    "--input",
    "answers",
    type=Pair("=", "node=value"),
    multiple=True,
    help="Answer a question. Repeatable.",
)
limit_option = click.option(
    "--limit",
    type=click.IntRange(1, _MAX_ROWS),
    metavar="N",
    help=f"The most rows.  [default: {_ROWS_ON_A_TERMINAL}, or {_ROWS_IN_JSON} in JSON]",
)
request_option = click.option(
    "--request",
    type=_FILE,
    metavar="FILE",
    help="A task request in JSON or YAML.  [default: stdin]",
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
            context = click.get_current_context()
            raise click.UsageError("Name one definition: FILE, or --definition FILE.", context)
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
        context = click.get_current_context()
        raise click.UsageError("Give a request with --request FILE, or on stdin.", context)
    else:
        with loaded(sys.stdin.buffer, "stdin") as raw:
            yield raw, "stdin"
