import pytest

from tests.worker.crew import Crew


@pytest.fixture
def machine(tmp_path, database):
    made = Crew(tmp_path, database)
    made.policy(preapproved=[{"capability": "terminal.run"}, {"capability": "python.call"}])
    yield made
    made.close()
