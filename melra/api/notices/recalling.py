"""A run as it was at an occasion, and as it is now."""

from contextlib import suppress

from melra.core.machines.run import WAITING
from melra.core.occasions import News, needs_a_person, open_waits
from melra.core.state import State
from melra.core.subscriptions import Occasion
from melra.errors import Conflict
from melra.log.histories import Replay
from melra.log.journal import Journal
from melra.log.paging import load_in_pages, paged


class Recall:
    """Of one run. Kept from one notice to the next, it reads a backlog's events once."""

    def __init__(self, journal: Journal, stream_id: str) -> None:
        self._journal, self._stream = journal, journal.unloaded(stream_id)
        self._replay: Replay | None = None
        self._news = News(stream_id)

    def state_for(self, occasion: Occasion) -> State | None:
        """As of a change of status, or for a wait, as it is now. None if it is not to be told."""
        if occasion.is_wait:
            state = self._now()
            is_told_by_status = state.run and state.run.status is occasion.status
            is_open = occasion.status in needs_a_person(state) and not is_told_by_status
            return state if is_open else None
        if self._replay is None or self._replay.state.sequence >= occasion.sequence:
            reader = paged(self._journal.read)
            self._replay = Replay(self._journal.keys, reader, occasion.stream, occasion.sequence)
            self._news = News(occasion.stream)
        with suppress(Conflict):  # It was pruned, and that said so.
            if occasion in [*self._news.among(self._replay.through(occasion.sequence))]:
                return self._replay.state
        return None

    def is_over(self, occasion: Occasion, then: State) -> bool:
        """A run that waits may be running for a moment, or be waiting for something else by now."""
        if occasion.is_wait:
            return False
        if occasion.status in WAITING:
            waits = open_waits(then, occasion.status)
            return waits.isdisjoint(open_waits(self._now(), occasion.status))
        with self._journal.read() as reader:
            row = reader.stream(occasion.stream)
        if row and row.sequence == then.sequence:
            return False
        run = self._now().run
        return not (run and (run.status, run.status_at) == (occasion.status, occasion.at))

    def _now(self) -> State:
        return load_in_pages(self._stream, self._journal.read).state
