import pytest

from melra.engine import schedules
from tests.worker.crew import Crew


@pytest.fixture
def machine(tmp_path, database):
    made = Crew(tmp_path, database)
    made.policy(preapproved=[{"capability": "file.write"}, {"capability": "python.call"}])
    yield made
    made.close()


@pytest.fixture(autouse=True)
def no_schedule_is_left():
    """Or the workers of other tests in this process would fire it."""
    yield
    schedules._DECLARED.clear()
