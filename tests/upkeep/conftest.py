import pytest

from tests.engine.harness import QuickMachine


@pytest.fixture
def machine(tmp_path):
    made = QuickMachine(tmp_path)
    yield made
    made.close()
