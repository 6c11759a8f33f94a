import time


def now() -> int:
    """Milliseconds since the Unix epoch. It may step either way, so nothing is ordered by it."""
    return time.time_ns() // 1_000_000
