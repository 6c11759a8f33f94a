"""The runs of a trial, by names that are the same in every trial, which their ids are not."""

from collections import Counter
from collections.abc import Iterable

from melra.core import events as ev
from melra.log.journal import Journal
from melra.log.paging import paged

BY = "crashtest"
_WITHIN = " > "


class Roster:
    """A child is named for the call that spawned it, as in `history 2 > pay#1`."""

    def __init__(self, head_id: str) -> None:
        self.head_id = head_id
        self.names = {head_id: ""}  # by id, in the order in which they were spawned
        self.histories: Counter[str] = Counter()  # how many each has ended
        self.message_keys: set[str | None] = set()  # of those that the trial has sent

    def read(self, journal: Journal, run_id: str | None = None) -> None:
        """What an earlier process has left."""
        run_id, known = run_id or self.head_id, len(self.names)
        self.hear(run_id, journal.stream(run_id).records(paged(journal.read)))
        for child_id in list(self.names)[known:]:
            self.read(journal, child_id)

    def hear(self, run_id: str, records: Iterable[ev.Record]) -> None:
        for record in records:
            match event := record.event:
                case ev.ChildSpawned():
                    self.names[event.child_id] = self.place(run_id, event.node_id)
                case ev.RunContinued():
                    self.histories[run_id] += 1
                case ev.MessageDelivered() if event.by == BY:
                    self.message_keys.add(event.key)

    def place(self, run_id: str, node_id: str | None = None) -> str:
        """In its current history. It is empty for the first history of the run under test."""
        ended = self.histories[run_id]
        history = f"history {ended + 1}" if ended else None
        return within(self.names.get(run_id), history, node_id)


def within(*places: str | None) -> str:
    return _WITHIN.join(filter(None, places))
