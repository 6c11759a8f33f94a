"""Scripts rely on these names. Add to `frozen.txt` freely; remove or rename nothing in it."""

import re
from pathlib import Path

import click

from melra.cli.tree import melra
from tests.support.machine import ROOT

_, COMMANDS, EVERYWHERE, VARIABLES = (
    [line for line in part.splitlines()[1:] if line]
    for part in Path(__file__).with_name("frozen.txt").read_text().split("# ")
)


def walk(command=melra, path="melra"):
    yield path, command
    for name, each in sorted(getattr(command, "commands", {}).items()):
        yield from walk(each, f"{path} {name}")


def spelled(parameter):
    choices = "|".join(getattr(parameter.type, "choices", ()))
    if isinstance(parameter, click.Argument):
        words = choices or parameter.name.upper()
    elif parameter.is_flag:
        words = "|".join(parameter.opts)
    else:
        value = parameter.metavar or parameter.type.name.upper()
        words = f"{'|'.join(parameter.opts)} {choices or value}"
    words = words if parameter.required else f"[{words}]"
    repeats = "..." if parameter.multiple or parameter.nargs < 0 else ""
    return words + repeats + (f" or ${parameter.envvar}" if parameter.envvar else "")


def test_the_commands_and_their_arguments_are_those_listed():
    found = []
    for path, command in walk():
        parameters = [spelled(each) for each in command.params]
        assert set(EVERYWHERE) <= set(parameters), path
        found += [path, *(f"    {each}" for each in parameters if each not in EVERYWHERE)]
    assert found == COMMANDS


def test_each_listed_variable_is_still_read():
    source = "".join(path.read_text() for path in (ROOT / "melra").rglob("*.py"))
    assert set(VARIABLES) - set(re.findall(r'"(MELRA_\w+)"', source)) == set()
