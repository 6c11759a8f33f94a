import pytest

from tests.engine.harness import QuickMachine


@pytest.fixture
def machine(tmp_path, database):
    made = QuickMachine(tmp_path, database)
    yield made
    made.close()
