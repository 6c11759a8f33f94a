import pytest

from tests.engine.harness import QuickMachine
from tests.support.machine import require


@pytest.fixture
def machine(tmp_path):
    require("bwrap", "bubblewrap")
    made = QuickMachine(tmp_path)
    yield made
    made.close()
