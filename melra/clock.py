import time

_skipped_ms = 0


def now() -> int:
    """Milliseconds since the Unix epoch. It may step either way, so nothing is ordered by it."""
    return time.time_ns() // 1_000_000 + _skipped_ms


def skip_to(moment: int) -> None:
    """For a crash trial's own process, which must not wait out a timer of days."""
    global _skipped_ms
    _skipped_ms += max(0, moment - now())
