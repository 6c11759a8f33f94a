"""How long an adapter goes on waiting: until it is told to stop, or its time is up."""

import time
from collections.abc import Callable

from melra.core.values import Fault

TIMED_OUT = "timed_out"

Patience = Callable[[], Fault | None]  # gives a reason once it is time to stop


def within(seconds: float, late: Fault, outer: Patience = lambda: None) -> Patience:
    """Counted from now. It ends sooner if `outer` does."""
    deadline = time.monotonic() + seconds
    return lambda: outer() or (late if time.monotonic() >= deadline else None)


def within_timeout(timeout_ms: int, outer: Patience, *, extra_ms: int = 0) -> Patience:
    return within((timeout_ms + extra_ms) / 1000, timed_out(timeout_ms), outer)


def timed_out(timeout_ms: int) -> Fault:
    return Fault(TIMED_OUT, f"it ran past its timeoutMs of {timeout_ms}")
