import os

import pytest

from tests.agents.person import Person
from tests.cli.terminal import Terminal


@pytest.fixture
def person(tmp_path, monkeypatch):
    made = Person(tmp_path)
    # Variables such as CODEX_HOME would lead out of the scratch home.
    for name in set(os.environ) - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(made.user))
    monkeypatch.chdir(made.work)
    yield made
    made.close()


@pytest.fixture
def terminal(person):
    opened = []

    def start(*args, columns=100):
        opened.append(Terminal(person, args, columns))
        return opened[-1]

    yield start
    for each in opened:
        each.close()
