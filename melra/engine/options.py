"""How one call drives a stream."""

import math
import time
from dataclasses import dataclass, field

DEFAULT_CONCURRENCY = 8
MAX_CONCURRENCY = 128
STOP_GRACE_SECONDS = 5
# How soon an owner notices what another process has appended, and a request to stop.
POLL_SECONDS = 0.05


class Interruption:
    """Ctrl-C and its kin. `request` is safe in a signal handler, and from any thread.

    The first request starts nothing new and gives running changes a moment to end, since
    stopping one puts it in doubt. The second stops them at once.
    """

    def __init__(self) -> None:
        self._grace_ends: float | None = None

    def request(self) -> None:
        self._grace_ends = 0 if self.requested else time.monotonic() + STOP_GRACE_SECONDS

    def drain(self) -> None:
        """Starts nothing new, and lets what is running take as long as it needs."""
        if not self.requested:
            self._grace_ends = math.inf

    @property
    def requested(self) -> bool:
        return self._grace_ends is not None

    @property
    def grace_is_over(self) -> bool:
        return self._grace_ends is not None and time.monotonic() >= self._grace_ends


@dataclass(frozen=True)
class Options:
    concurrency: int | None = None  # by default 8, or what a for_each asks for if that is more
    consent: str | None = None  # who gave `--yes`
    wave: frozenset[str] | None = None  # the only nodes to drive
    longest_wait_ms: float = math.inf  # a timer or a retry that is further off ends the drive
    yields_to_people: bool = False  # no timer is waited for while a person is needed
    interruption: Interruption = field(default_factory=Interruption)

    def sleeps(self, *, needs_a_person: bool) -> bool:
        """Whether a `sleep` is waited for at all."""
        return self.wave is None and not (self.yields_to_people and needs_a_person)

    def covers(self, node_id: str | None) -> bool:
        return self.wave is None or node_id in self.wave
