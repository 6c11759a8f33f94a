import pytest

from tests.engine.conftest import machine  # noqa: F401
from tests.http.provider import Provider


@pytest.fixture
def provider():
    made = Provider()
    yield made
    made.close()


@pytest.fixture
def other():
    made = Provider()
    yield made
    made.close()
