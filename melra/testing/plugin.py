"""The pytest plugin. Every session of pytest imports it, so it imports nothing of the engine."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from melra.testing.engine import TestEngine


@pytest.fixture
def melra_engine() -> Iterator["TestEngine"]:
    """A melra.testing.TestEngine, with a store, mocks and a clock that end with the test."""
    from melra.testing.engine import TestEngine

    with TestEngine() as engine:
        yield engine
