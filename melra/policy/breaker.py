"""The circuit breaker: a target that keeps failing is left alone for a while."""

from collections.abc import Sequence
from typing import NamedTuple

from melra.core.values import Fault
from melra.policy.model import CircuitBreaker


class TaskEnding(NamedTuple):
    """How one task on a target ended."""

    failed: bool
    at: int


def open_circuit(
    breaker: CircuitBreaker, target: str, newest_first: Sequence[TaskEnding], now: int
) -> Fault | None:
    latest = newest_first[: breaker.threshold]
    if not latest or len(latest) < breaker.threshold or not all(each.failed for each in latest):
        return None
    left_ms = latest[0].at + breaker.cooldown_ms - now
    # A clock that has stepped back must not hold the circuit open for longer than its cooldown.
    if not 0 < left_ms <= breaker.cooldown_ms:
        return None
    return Fault(
        "circuit_open",
        f"the last {len(latest)} tasks on {target} failed; try again in {-(-left_ms // 1000)} s, "
        "or change circuitBreaker in the policy",
    )
