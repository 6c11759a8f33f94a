"""Picking enqueued runs for a worker: the highest priority first, and then the oldest.

Runs that need the same code share a *route*, so a worker passes over all that it could not drive
at the cost of looking at one.
"""

from collections import Counter
from collections.abc import Callable
from heapq import nsmallest

from melra.api.driving import require_means
from melra.core.decide.hosts import ON_OTHER_HOST, belongs_elsewhere
from melra.core.launching import is_in_the_queue
from melra.engine.runtime import Runtime
from melra.engine.watcher import POLL_SECONDS
from melra.errors import LogDamaged, MelraError, Refused, UsageError
from melra.log.lines import Queued
from melra.log.store import EventRow
from melra.log.stream import Stream

# Code can be imported after a worker has started.
_UNFIT_FOR_SECONDS = 5
_MOST_ROUTES_KEPT = 10_000
_BOUND_AT_ONCE = 64


class Queue:
    def __init__(self, runtime: Runtime, report: Callable[[str, MelraError], object]) -> None:
        self.has_more = False  # that this worker could take, when it last looked
        self.looks_again_in: float | None = None  # seconds, if there is no news
        self._runtime, self._journal, self._report = runtime, runtime.journal, report
        self._unfit_until: dict[int, float | None] = {}  # by route; None if it is fit
        self._by_name: set[int] = set()  # the routes whose runs have yet to be bound

    def pick(self, most: int) -> tuple[list[Stream], list[Stream]]:
        """Some to bind, and some to drive, which no other worker tries to claim for a while.

        The first are not reserved. All workers bind from the front, so none gets ahead of another.
        """
        journal, now = self._journal, self._journal.now()
        with journal.read() as reader:
            heads = reader.queue_heads(now)
        fit = {route for route, head in heads.items() if head and self._is_fit(route, head)}
        routes, unbound, picked = sorted(fit - self._by_name), [], []
        if by_name := fit & self._by_name:
            with journal.read() as reader:
                found = (row for r in by_name for row in reader.next_queued(r, now, _BOUND_AT_ONCE))
                unbound = nsmallest(_BOUND_AT_ONCE, found)
        if routes and most:
            # Without a policy, each run would be claimed only to be let go.
            self._runtime.policies.current()
            picked = self._reserve(routes, now, most)
        self.has_more = bool(routes) and len(picked) == most
        # A run that came just as the one before it was picked has not been announced. Nor is it
        # when a reservation lapses, or when code is imported.
        self.looks_again_in = POLL_SECONDS if picked or unbound else 1 if heads else None
        return self._load(unbound), self._load(picked)

    def _reserve(self, routes: list[int], now: int, most: int) -> list[Queued]:
        with self._journal.write(synced=False, alone=False) as writer:
            shares = {routes[0]: most}
            if len(routes) > 1:
                rows = ((row, r) for r in routes for row in writer.next_queued(r, now, most))
                shares = Counter(route for _, route in nsmallest(most, rows))
            return sorted(
                row for r, n in shares.items() for row in writer.reserve_queued(r, now, n)
            )

    def _load(self, rows: list[Queued]) -> list[Stream]:
        if not rows:
            return []
        streams = [self._journal.unloaded(run_id) for _, _, run_id in rows]
        events: dict[str, list[EventRow]] = {stream.id: [] for stream in streams}
        with self._journal.read() as reader:
            for row in reader.events_of(events):
                events[row.stream].append(row)
            for stream in streams:
                try:
                    stream.load_from(reader, events[stream.id])
                except LogDamaged as damage:
                    self._report(stream.id, damage)
        return [stream for stream in streams if is_in_the_queue(stream.state)]

    def _is_fit(self, route: int, run_id: str) -> bool:
        now = self._runtime.scheduler.monotonic()
        until = self._unfit_until.get(route, 0)
        if until is None or now < until:
            return until is None
        if len(self._unfit_until) >= _MOST_ROUTES_KEPT:
            self._unfit_until.clear()
        try:
            stream = self._journal.stream(run_id)
            if not is_in_the_queue(stream.state):
                return False
            if stream.state.is_local and stream.state.host != self._journal.host:
                raise belongs_elsewhere(stream.state)
            require_means(self._runtime, stream)
        except LogDamaged:
            return True  # It is picked and reported, and the next of its route is looked at.
        except (Refused, UsageError) as lack:
            if not until and lack.code != ON_OTHER_HOST:
                self._report(run_id, lack)
            self._unfit_until[route] = now + _UNFIT_FOR_SECONDS
            return False
        self._unfit_until[route] = None
        if stream.state.the_run().is_unbound:
            self._by_name.add(route)
        return True
