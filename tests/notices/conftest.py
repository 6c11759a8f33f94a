from unittest import mock

import pytest

from melra.api.notices import agenda, calls, subscribers, teller
from tests.worker.conftest import machine as machine


@pytest.fixture(autouse=True)
def _none_declared():
    with mock.patch.dict(subscribers.DECLARED, clear=True):
        yield


@pytest.fixture(autouse=True)
def _brisk(monkeypatch):
    """For workers in this process."""
    monkeypatch.setattr(agenda, "_FIRST_RETRY_SECONDS", 0.02)
    monkeypatch.setattr(agenda, "_WAIT_COUNTS_AFTER_SECONDS", 0.05)
    monkeypatch.setattr(calls, "_REST_AFTER_FAILURE_SECONDS", 0.01)
    for name in ("READ", "SAVE_AFTER", "SAVE_EVERY", "LONGEST_STANDBY"):
        monkeypatch.setattr(teller, f"_{name}_SECONDS", 0.01)
