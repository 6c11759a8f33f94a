"""Declaring commands and groups, with the flags that mean the same wherever they stand."""

import functools
from collections.abc import Callable
from copy import copy
from typing import Any

import click

from melra.cli.group import Group, Sections
from melra.cli.session import Flag, Session

_FLAGS = {
    Flag.JSON: (["--json"], "Print JSON on a terminal too."),
    Flag.VERBOSE: (["-v", "--verbose"], "Log each event to stderr."),
    Flag.UNSAFE: (["--unsafe-local"], "Turn off policy, approval and the sandbox."),
}


def command(
    name: str | None = None, **settings: Any
) -> Callable[[Callable[..., int | None]], click.Command]:
    """Declares a command that takes a `Session` first, and may return its exit code."""

    def declare(function: Callable[..., int | None]) -> click.Command:
        @functools.wraps(function)
        def invoke(**arguments: Any) -> int | None:
            return function(Session(click.get_current_context()), **arguments)

        declared: click.Command = click.command(name, **settings)(invoke)
        declared.params += _flags(shows_unsafe=False)
        return declared

    return declare


def group(
    sections: Sections, *, shows_unsafe: bool = False, **settings: Any
) -> Callable[[Callable[..., None]], Group]:
    """`sections` has its commands, under the headings that its help gives them."""

    def declare(function: Callable[..., None]) -> Group:
        declared = click.group(cls=Group, sections=sections, **settings)(function)
        declared.params += _flags(shows_unsafe=shows_unsafe)
        return declared

    return declare


def alias(name: str, original: click.Command) -> click.Command:
    twin = copy(original)
    twin.name, twin.short_help = name, f"The same as {original.name}."
    return twin


def _flags(*, shows_unsafe: bool) -> list[click.Parameter]:
    return [
        click.Option(
            names,
            is_flag=True,
            expose_value=False,
            callback=functools.partial(_note, flag),
            help=text,
            hidden=flag is Flag.UNSAFE and not shows_unsafe,
        )
        for flag, (names, text) in _FLAGS.items()
    ]


def _note(flag: Flag, context: click.Context, parameter: click.Parameter, given: bool) -> None:
    if given:
        context.meta[flag] = True
