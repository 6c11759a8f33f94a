"""Limits, and what a run or a task holds of them.

A limit gives each key up to two *allowances*, one for concurrency and one for rate. A place in an
allowance is a *permit*. A *holder*, which is a run or one of its tasks, has a *ticket* while it
waits: it is granted its demands one by one, and stands in line for the first that it lacks.
"""

from collections.abc import Iterable

from melra.core.values import Value

# Stands where a task's id would, for the run itself.
THE_RUN = ""
# Each start counts the permits that are taken, which takes about 10 ms at this size.
MAX_SIZE = 100_000
MAX_LIMITS, MAX_KEY_CHARS = 16, 1000


class LimitTerms(Value):
    """One declaration of a limit. Of two that differ, the later stands."""

    name: str
    concurrency: int | None
    rate: int | None
    per_ms: int
    declared_at: int

    def size(self, *, is_rate: bool) -> int:
        return (self.rate if is_rate else self.concurrency) or 0

    def with_also(self, other: "LimitTerms") -> "LimitTerms":
        """The later of the two. It keeps a part that it dropped, since old code may ask for it."""
        old, new = (other, self) if other.declared_at < self.declared_at else (self, other)
        rate, per_ms = (new.rate, new.per_ms) if new.rate else (old.rate, old.per_ms)
        concurrency = new.concurrency or old.concurrency
        return LimitTerms(self.name, concurrency, rate, per_ms, new.declared_at)

    def agrees_with(self, other: "LimitTerms") -> bool:
        numbers = (other.concurrency, other.rate, other.per_ms)
        return (self.concurrency, self.rate, self.per_ms) == numbers


class LimitUse(Value):
    terms: LimitTerms
    key: str | None = None


class Demand(Value):
    """For one permit."""

    limit: str
    key: str | None = None
    per_ms: int = 0  # how long a rate's permit lasts. Any other is held until it is returned

    @property
    def allowance(self) -> tuple[str, str | None, bool]:
        return self.limit, self.key, bool(self.per_ms)


class Ticket(Value):
    demands: tuple[Demand, ...]
    granted: int  # how many of them
    sequence: int  # at which it joined its line
    at: int
    process: str | None = None
    lapses_at: int | None = None  # once it has been granted all. A run's lapses only for rates
    lapses: int = 0
    waited_ms: int = 0  # in line, before `at`

    @property
    def is_granted(self) -> bool:
        return self.granted == len(self.demands)

    def waited_by(self, now: int) -> int:
        return self.waited_ms + (0 if self.is_granted else max(0, now - self.at))

    def kept_until(self, holder: str, demand: Demand) -> int | None:
        """A run keeps its place in an order however long it waits for a worker."""
        return self.lapses_at if holder != THE_RUN or demand.per_ms else None


class Permit(Value):
    demand: Demand
    sequence: int  # at which it was taken, which tells one attempt's from another's
    until: int | None  # a rate's
    process: str | None  # where its task runs; it is held for no longer than that lives
    host: str
    waited_ms: int = 0


def demands_of(uses: Iterable[LimitUse]) -> tuple[Demand, ...]:
    """All holders ask in one order, so none waits for another that waits for it.

    Keys are first, so that a busy one has no more than its own share of a common line, and holds
    nothing of that while it waits. Then rates are last, since they count starts.
    """
    demands: dict[object, Demand] = {}
    for use in uses:
        terms = use.terms
        for size, per_ms in ((terms.concurrency, 0), (terms.rate, terms.per_ms)):
            if size:
                demand = Demand(terms.name, use.key, per_ms)
                demands[demand.allowance] = demand
    return tuple(sorted(demands.values(), key=_order))


def _order(demand: Demand) -> tuple[bool, bool, str, str]:
    return demand.key is None, bool(demand.per_ms), demand.limit, demand.key or ""


class Launch(Value):
    """How a run is to begin, if that is not at once and wherever it was planned."""

    is_queued: bool = False
    priority: int = 0
    delay_ms: int = 0
    timeout_ms: int | None = None  # from its start, waits included
    labels: tuple[tuple[str, str], ...] = ()
    demands: tuple[Demand, ...] = ()
    reference: str | None = None  # `module:name`, from a caller that does not have the code
    is_detached: bool = False  # a child that its parent's cancel does not reach
