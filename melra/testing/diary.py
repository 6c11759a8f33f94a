"""The times to come that a test engine's log holds."""

from collections.abc import Iterator
from typing import NamedTuple

from melra.core.budget import wake_time
from melra.core.due import next_drive, next_timer
from melra.core.machines import node as nodes
from melra.core.machines import run as runs
from melra.core.state import State
from melra.log.cursor import Cursor
from melra.log.journal import Journal
from melra.log.store import StreamKind
from melra.log.stream import Stream

_TURNS_LOOKED_AT = 64


class Entry(NamedTuple):
    at: int
    is_sleep: bool  # or a delay, a backoff or a rate: time alone ends the wait, and not a person


class Diary:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._runs: dict[str, tuple[Stream, list[Entry]]] = {}  # those that are unfinished
        with journal.read() as reader:
            self._cursor = Cursor.at_the_end(reader)

    def catch_up(self) -> bool:
        """Says whether the log has moved."""
        journal = self._journal
        with journal.read() as reader:
            moved = {change.stream: None for change in self._cursor.advance(reader)}
            for run_id in moved:
                known, row = self._runs.pop(run_id, None), reader.stream(run_id)
                if row and row.kind == StreamKind.RUN and row.status not in runs.ENDED:
                    (stream := known[0] if known else journal.unloaded(run_id)).catch_up(reader)
                    self._runs[run_id] = stream, [*_entries(stream.state)]
        return bool(moved)

    def ahead(self, now: int) -> list[Entry]:
        with self._journal.read() as reader:
            entries = [Entry(turn.at, True) for turn in reader.next_turns(_TURNS_LOOKED_AT)]
        entries += (entry for _, its in self._runs.values() for entry in its)
        return [entry for entry in entries if entry.at > now]


def _entries(state: State) -> Iterator[Entry]:
    run = state.run
    if run is None or run.halt:
        return
    is_under_way = run.status not in runs.WAITING
    for at in filter(None, (next_drive(state), next_timer(state), *run.deadlines.values())):
        yield Entry(at, is_under_way)
    # An owner that rests on one of these has not said so in the log.
    for name in {*run.timers, *(name for name, _ in state.agenda)}:
        node = state.nodes[name]
        if wakes_at := wake_time(state, node):
            yield Entry(wakes_at, node.status not in nodes.WAITING)
