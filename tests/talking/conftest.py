import pytest

from melra.log import upkeep
from tests.pipeline.conftest import World


@pytest.fixture
def world(machine):
    """Whatever a test has done, the derived rows must be those that its events give."""
    with machine.open_engine(workspace=machine.work) as engine:
        yield World(engine)
    with machine.open_engine() as engine:
        assert upkeep.verify(engine._embedding.runtime.journal).flaws == []


@pytest.fixture
def engine(world):
    return world.engine


@pytest.fixture
def anyio_backend():
    return "asyncio"
