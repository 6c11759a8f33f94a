"""The policy of the day, and a workspace whose files are the world's."""

from dataclasses import replace
from pathlib import Path
from stat import S_IFREG
from types import SimpleNamespace

from crash_tests.simulation.requests import BLIND, CHECKED, GUARDED, IDEMPOTENT, READ, WITNESSED
from melra.core.values import Ruling
from melra.effects.http.credentials import Broker
from melra.policy.model import CircuitBreaker, Grant, Policy, Preapproval

TTL_MS = 10_000
ROOT = Path("/")
_FILE = SimpleNamespace(st_mode=S_IFREG)

_STRICT = Policy(
    approval_ttl_ms=TTL_MS, circuit_breaker=CircuitBreaker(threshold=2, cooldown_ms=500)
)
_FREE = (IDEMPOTENT, CHECKED, WITNESSED, BLIND)
_USUAL = replace(_STRICT, preapproved=tuple(Preapproval(capability=each) for each in _FREE))
_GRANT = Grant(id="grant", capability="*", effects=("read", "mutate"))
USUAL, GRANTING, STRICT, DENYING, MOVED = "usual", "granting", "strict", "denying", "target moved"
STANCES = {
    USUAL: _USUAL,
    GRANTING: replace(_USUAL, capabilities=(_GRANT,)),
    STRICT: _STRICT,
    DENYING: replace(_USUAL, mutations="deny"),
    MOVED: _USUAL,
}


def target_under(stance):
    return "another target" if stance == MOVED else "target"


def ruling_on(request, stance):
    """What the judge expects, worked out without the product's rules."""
    if request.kind == READ:
        return Ruling.ALLOW
    if stance == DENYING:
        return Ruling.DENY
    asks = request.kind == GUARDED or (stance == STRICT and not request.is_step)
    return Ruling.CONFIRM if asks else Ruling.ALLOW


class Policies:
    def __init__(self, process):
        self._world, self._workspace = process.host.world, Workspace(process)
        self.current()

    def current(self):
        self._policy = self._world.policy
        return self._policy

    def last_read(self):
        return self._policy

    def broker(self, policy=None):
        return Broker(policy or self.current(), ROOT)

    def workspace(self, root, policy):
        return self._workspace


class Workspace:
    root = ROOT

    def __init__(self, process):
        self._process = process

    def resolve(self, path, follow):
        return ROOT / path

    def stat(self, path):
        self._process.need_descriptor()
        return _FILE if self._process.host.world.shows(path.name) else None
