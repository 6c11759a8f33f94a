import pytest

from tests.pipeline.world import World


@pytest.fixture
def world(machine):
    with machine.open_engine(workspace=machine.work) as engine:
        yield World(engine)


@pytest.fixture
def governed(machine):
    """A world whose policy `machine.policy` replaces."""
    with machine.open_engine(workspace=machine.work, policy=machine.policy()) as engine:
        yield World(engine)
