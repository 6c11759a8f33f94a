import pytest

from melra.log import upkeep
from tests.http.provider import Provider
from tests.pipeline.world import World
from tests.worker.crew import Crew


@pytest.fixture
def machine(tmp_path, database):
    made = Crew(tmp_path, database)
    made.policy(preapproved=[{"capability": "terminal.run"}, {"capability": "python.call"}])
    yield made
    made.close()


@pytest.fixture
def world(machine):
    with machine.engine() as engine:
        yield World(engine)
        assert upkeep.verify(engine._embedding.runtime.journal).flaws == []


@pytest.fixture
def provider():
    yield (made := Provider())
    made.close()
