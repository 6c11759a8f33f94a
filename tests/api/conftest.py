import os
import sys

import pytest

from tests.api.world import World, awaited_engine
from tests.cli.inline import Inline


@pytest.fixture(autouse=True)
def _scratch(machine, monkeypatch):
    for name in [name for name in os.environ if name.startswith("MELRA_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(machine.root))
    monkeypatch.setattr("sys.path", list(sys.path))
    monkeypatch.chdir(machine.work)


@pytest.fixture
def cli(machine):
    """The command in this process, with the same home as `machine` and `engine`."""
    inline = object.__new__(Inline)
    inline.__dict__ = machine.__dict__
    return inline


@pytest.fixture
def world():
    made = World()
    yield made
    made.release_all()


@pytest.fixture
def engine(machine, world):
    with machine.open_engine() as opened:
        yield opened
        world.release_all()
        machine.release(*machine.ledger)


@pytest.fixture(params=["Engine", "AsyncEngine"])
def either(request, machine, world):
    is_plain = request.param == "Engine"
    with machine.open_engine() if is_plain else awaited_engine(machine) as opened:
        yield opened
        world.release_all()


@pytest.fixture
def anyio_backend():
    return "asyncio"
