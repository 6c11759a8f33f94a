import time
from uuid import uuid4

import pytest

from melra.effects.attempt import Tenant
from melra.errors import MelraError
from melra.policy.grants import DAY_MS
from melra.policy.model import MemoryRetention, Policy
from tests.effects.bench import bench, machine  # noqa: F401
from tests.support.documents import request


class Memories:
    """The adapter, with a clock that the test moves."""

    def __init__(self, bench, patch):  # noqa: F811
        self.bench, self.client, self._patch = bench, None, patch

    def do(self, action, **fields):
        def as_client(attempt):
            attempt.tenant = Tenant(client=self.client)

        return self.bench.perform(
            request({"kind": "memory", "action": action, **fields}), as_client
        )

    def put(self, value, key=None, **fields):
        return self.do("put", key=key or uuid4().hex, value=value, **fields)["id"]

    def found(self, query, **fields):
        return [each["value"] for each in self.do("search", query=query, **fields)["memories"]]

    def listed(self, **fields):
        return [each["value"] for each in self.do("list", **fields)["memories"]]

    def refusal(self, action, **fields):
        with pytest.raises(MelraError) as raised:
            self.do(action, **fields)
        return raised.value.code

    def retain(self, **limits):
        self.bench.policy = Policy(memory_retention=MemoryRetention(**limits))

    def wait(self, days):
        now = time.time_ns
        self._patch.setattr(time, "time_ns", lambda: now() + days * DAY_MS * 1_000_000)

    @property
    def files(self):
        return sorted((self.bench.home / "memory").glob("*.sqlite"))


@pytest.fixture
def memories(bench, monkeypatch):  # noqa: F811
    return Memories(bench, monkeypatch)
