import re
import shlex

import click
import pytest

from melra.cli.tree import melra
from tests.support.machine import ROOT


def commands(group=melra, path=()):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, (*path, name))
        else:
            yield (*path, name)


def parse(words):
    """Raises a usage error unless the command would be accepted. Nothing is executed."""
    command = melra
    while isinstance(command, click.Group):
        command = command.commands[words.pop(0)]
    if "--app" in words:
        words[words.index("--app") + 1] = ""
    command.make_context("melra", words)


@pytest.mark.parametrize("path", list(commands()), ids=" ".join)
def test_every_command_is_listed_documented_and_has_examples_that_parse(cli, path):
    *group, name = path
    assert re.search(rf"^  {name}  +\S.*[^.]\.$", cli.call(*group, "--help").stdout, re.MULTILINE)
    page = (ROOT / "docs" / "cli.md").read_text()
    assert re.search(rf"`({' '.join(path)}|{name})\b", page)
    text = cli.call(*path, "--help").stdout
    examples = re.findall(r"^  melra ([^|>\n]*)", text, re.MULTILINE)
    assert examples
    for example in examples:
        parse(shlex.split(example))
