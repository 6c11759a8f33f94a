"""How one call drives a stream."""

import math
from collections.abc import Callable
from contextvars import Context
from typing import TYPE_CHECKING

from msgspec import Struct, field

from melra.engine.approved import Approved
from melra.engine.interruption import Interruption

if TYPE_CHECKING:
    from melra.engine.blocking import WaitingThread
    from melra.loops import EventLoop

DEFAULT_CONCURRENCY = 8
MAX_CONCURRENCY = 128
MAX_RUNS_AT_ONCE = 10_000  # in one worker


class Options(Struct, frozen=True):
    concurrency: int | None = None  # by default 8, or what a for_each asks for if that is more
    consent: str | None = None  # who gave `--yes`
    wave: frozenset[str] | None = None  # the only nodes to drive
    longest_wait_ms: float = math.inf  # a timer or a retry that is further off ends the drive
    yields_to_people: bool = False  # no timer is waited for while a person is needed
    is_in_the_way: Callable[[], bool] = bool  # of other runs, so that no timer is waited for
    is_supervised: bool = False  # its run is looked after once the drive has ended
    adopt: Callable[[str, bool], object] | None = None  # a child, and whether it is detached
    interruption: Interruption = field(default_factory=Interruption)
    approved: Approved = field(default_factory=Approved)  # at a terminal, from a whole plan
    # Where the user's code runs. `Runtime.for_caller` and `Runtime.wait_for` fill these in.
    context: Context = field(default_factory=Context)
    loop: "EventLoop | None" = None
    thread: "WaitingThread | None" = None  # for a plain body

    def sleeps(self, *, needs_a_person: bool) -> bool:
        """Whether a `sleep` is waited for at all."""
        return self.wave is None and not (self.yields_to_people and needs_a_person)

    def covers(self, node_id: str | None) -> bool:
        return self.wave is None or node_id in self.wave
