"""The histories that a run has ended by continuing as new. Loading the run passes over them."""

from collections.abc import Iterator

from melra.core.events import Record
from melra.core.evolve import evolve
from melra.core.state import State
from melra.log.codec import decode_snapshot
from melra.log.projections import message_key_label, project_whole, with_ended
from melra.log.sealing import Keys
from melra.log.store import Projection, Reader
from melra.log.stream import Stream


def ended_histories(keys: Keys, reader: Reader, state: State) -> Iterator[State]:
    """Oldest first. The tasks and nodes of each are as they were at its end."""
    if not (state.run and state.run.history):
        return
    replayed = State(state.id)
    for record in Stream(keys, state.id).records(reader):
        evolve(replayed, record.event, record.at)
        if ended := replayed.ended_history:
            replayed.ended_history = None
            yield ended
        if record.sequence >= state.sequence:
            return


def history_with(keys: Keys, reader: Reader, state: State, task_id: str) -> State:
    """The one that has that task, or else the current one."""
    earlier = () if task_id in state.tasks else ended_histories(keys, reader, state)
    return next((each for each in earlier if task_id in each.tasks), state)


class Replay:
    """A stream's earlier states, one after another. The first that is wanted is at `sequence`."""

    def __init__(self, keys: Keys, reader: Reader, stream_id: str, sequence: int) -> None:
        self.state, snapshot = State(stream_id), reader.snapshot(stream_id)
        self._stream, self._reader = Stream(keys, stream_id), reader
        if snapshot and snapshot.sequence < sequence:
            last = reader.row_at(stream_id, snapshot.sequence)
            self.state = (last and decode_snapshot(keys, snapshot, last.hash)) or self.state

    def through(self, sequence: int) -> Iterator[Record]:
        """The events that bring its state to that sequence, as they are taken."""
        for record in self._stream.records(self._reader, self.state.sequence):
            evolve(self.state, record.event, record.at)
            self.state.ended_history = None
            yield record
            if record.sequence >= sequence:
                return


def project_all_histories(keys: Keys, reader: Reader, state: State) -> Projection:
    ended = ((each, each.tasks.values()) for each in ended_histories(keys, reader, state))
    return with_ended(keys, project_whole(keys, state), ended)


def had_message_key(keys: Keys, reader: Reader, state: State, key: str) -> bool:
    """In an earlier history. Those keys are kept in `labels`, so that its state does not grow."""
    return reader.has_label(state.id, message_key_label(keys, key))
