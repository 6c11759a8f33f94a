import os

import pytest

from tests.cli.inline import Inline
from tests.cli.terminal import Terminal


@pytest.fixture
def cli(tmp_path, database, monkeypatch):
    made = Inline(tmp_path, database)
    for name in [name for name in os.environ if name.startswith("MELRA_")]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(made.work)
    yield made
    made.close()


@pytest.fixture
def terminal(cli):
    """Starts the command on a pseudo-terminal, with the same home as `cli`."""
    opened = []

    def start(*args, columns=80, **streams):
        opened.append(Terminal(cli, args, columns, **streams))
        return opened[-1]

    yield start
    for each in opened:
        each.close()
