"""The circuit breaker: a target that keeps failing is left alone for a while."""

from collections.abc import Sequence
from typing import NamedTuple

from melra.core.values import Fault
from melra.policy.model import CircuitBreaker


class TaskEnding(NamedTuple):
    """How one task on a target ended."""

    failed: bool
    at: int


class OpenCircuit(NamedTuple):
    fault: Fault
    left_ms: int


def open_circuit(
    breaker: CircuitBreaker, target: str, newest_first: Sequence[TaskEnding], now: int
) -> OpenCircuit | None:
    latest = newest_first[: breaker.threshold]
    if not latest or len(latest) < breaker.threshold or not all(each.failed for each in latest):
        return None
    left_ms = latest[0].at + breaker.cooldown_ms - now
    # A clock that has stepped back must not hold the circuit open for longer than its cooldown.
    if not 0 < left_ms <= breaker.cooldown_ms:
        return None
    message = (
        f"the last {len(latest)} tasks on {target} failed, so it is left alone for "
        f"{-(-left_ms // 1000)} s; circuitBreaker in the policy sets that"
    )
    return OpenCircuit(Fault("circuit_open", message), left_ms)
