"""Driving a trial's runs one at a time, and standing in for the clock and for people.

Whose turn it is follows from the log alone. So a resumed trial takes its runs in the order that an
undisturbed one does, and messages from children come in the same order in both.
"""

import time
from collections.abc import Iterator
from functools import partial

from melra import clock
from melra.api import messages
from melra.api.driving import drive_alone, lifting
from melra.core import commands as cmd
from melra.core.due import next_drive, next_wake
from melra.core.launching import holdup, is_in_the_queue
from melra.core.machines.node import NodeStatus
from melra.core.machines.run import RunStatus
from melra.core.plan import Question, Receive
from melra.core.state import State
from melra.core.talking import awaited_children
from melra.engine.blocking import run_here
from melra.engine.boundaries import Boundary, Crossing
from melra.engine.interruption import Interruption
from melra.engine.options import Options
from melra.engine.runtime import Runtime
from melra.log.stream import Stream
from melra.testing.orders import Target
from melra.testing.roster import BY, Roster

LONGEST_REAL_WAIT_MS = 1000
# A run may continue as new for ever. It is left after so many, unless its parent waits for it.
MAX_HISTORIES = 10
# For a place in a limit that nothing in the trial is going to free, but a dead process may hold.
_PATIENCE_SECONDS, _LOOK_SECONDS = 2, 0.02


class Turns:
    def __init__(self, target: Target, roster: Roster) -> None:
        self.roster, self.driven = roster, roster.head_id
        self._target, self._interruption = target, Interruption()
        self._streams: dict[str, Stream] = {}
        self._left_at: dict[str, int] = {}  # each run's progress, as its last turn ended

    def observe(self, crossing: Crossing) -> None:
        if crossing.boundary is Boundary.AFTER_COMMIT:
            before = self.roster.histories[crossing.stream_id]
            self.roster.hear(crossing.stream_id, crossing.records)
            if self.roster.histories[crossing.stream_id] >= max(before + 1, MAX_HISTORIES):
                self._interruption.drain()

    def streams(self, runtime: Runtime) -> Iterator[Stream]:
        """All of them, as they now stand."""
        return (self._stream(runtime, run_id) for run_id in list(self.roster.names))

    def take_all(self, runtime: Runtime) -> None:
        """Until only somebody whom the trial does not stand in for could help."""
        states = [each.state for each in self.streams(runtime)]
        clock.skip_to(max(each.updated_at for each in states))
        for state in states:
            if state.owner and not state.the_run().has_ended and not self._is_left(runtime, state):
                self._drive(runtime, self._streams[state.id])
        moved_at = time.monotonic()
        while True:
            if stream := self._next(runtime):
                before = stream.state.progress
                self._drive(runtime, stream)
                moved_at = time.monotonic() if stream.state.progress > before else moved_at
            elif not (self._answer(runtime) or self._send(runtime) or self._skip(runtime)):
                in_line = [each.id for each in self._live(runtime) if _is_in_line(each.state)]
                if not in_line or time.monotonic() > moved_at + _PATIENCE_SECONDS:
                    return
                time.sleep(_LOOK_SECONDS)
                self._wake(in_line)

    def unsent(self) -> dict[str, cmd.Deliver]:
        """By key, which keeps a resumed trial from sending one again."""
        keyed = ((f"{BY} {number}", each) for number, each in enumerate(self._target.messages))
        return {
            key: messages.delivery(topic, value, key, BY)
            for key, (topic, value) in keyed
            if key not in self.roster.message_keys
        }

    def _stream(self, runtime: Runtime, run_id: str) -> Stream:
        if (stream := self._streams.get(run_id)) is None:
            stream = self._streams[run_id] = runtime.journal.stream(run_id)
        elif not stream.state.the_run().has_ended:
            runtime.journal.catch_up(stream)
        return stream

    def _live(self, runtime: Runtime) -> Iterator[Stream]:
        for stream in self.streams(runtime):
            if not (stream.state.the_run().has_ended or self._is_left(runtime, stream.state)):
                yield stream

    def _is_left(self, runtime: Runtime, state: State) -> bool:
        run = state.the_run()
        if run.history < MAX_HISTORIES or run.ending:
            return False
        parent = run.created.parent and self._stream(runtime, run.created.parent.run_id)
        return not (parent and state.id in awaited_children(parent.state))

    def _next(self, runtime: Runtime) -> Stream | None:
        """The first that is due. Failing that, one that has had news which may not matter."""
        with_news = None
        for stream in self._live(runtime):
            if self._left_at.get(stream.id) != stream.state.progress:
                if _is_due(stream.state):
                    return stream
                with_news = with_news or stream
        return with_news

    def _drive(self, runtime: Runtime, stream: Stream) -> None:
        self.driven, self._interruption = stream.id, Interruption()
        before = stream.state.progress
        options = Options(
            consent=BY if self._target.approves else None,
            longest_wait_ms=LONGEST_REAL_WAIT_MS,
            # It must not wait out a short timeout, while what it waits for waits for its turn.
            is_in_the_way=lambda: len(self.roster.names) > 1 or bool(self._target.messages),
            interruption=self._interruption,
        )
        if (first := lifting(runtime, stream, None)) is not None:
            runtime.wait_for(partial(drive_alone, runtime, stream, first=first), options)
        with runtime.journal.lock:
            # A grant may have come just after it was let go.
            is_due = stream.state.progress > before and _is_due(stream.state)
            self._left_at[stream.id] = before if is_due else stream.state.progress

    def _answer(self, runtime: Runtime) -> bool:
        answers = self._target.answers
        for stream in self._live(runtime):
            for node in stream.state.nodes.values():
                asks = isinstance(node.plan, Question) and node.status is NodeStatus.AWAITING_INPUT
                reply = answers.get(node.id) or answers.get(node.id.rpartition("/")[2])
                if asks and reply and not _is_over(node.wake_at):
                    runtime.committer.append(stream, cmd.Answer(node.id, reply, BY))
                    return True
        return False

    def _send(self, runtime: Runtime) -> bool:
        for delivery in self.unsent().values():
            for stream in self._live(runtime):
                if _receives(stream.state, delivery.message.topic):
                    run_here(runtime.scheduler, messages.send(runtime, stream.id, delivery))
                    return True
        return False

    def _skip(self, runtime: Runtime) -> bool:
        """To the next time at which any run goes on."""
        live, now = [each.state for each in self._live(runtime)], runtime.journal.now()
        if any(each.the_run().status is RunStatus.RECOVERY_REQUIRED for each in live):
            return False  # The trial has parked, and the others may wait for that one for ever.
        times = {each.id: at for each in live if (at := _next_time(each))}
        if in_line := [each.id for each in live if _is_in_line(each)]:
            with runtime.journal.read() as reader:
                turns = [each.at for each in reader.next_turns(1) if each.at > now]
            times |= {e: min(at, times.get(e, at)) for at in turns for e in in_line}
        if not times:
            return False
        clock.skip_to(moment := min(times.values()))
        self._wake([*in_line, *(run_id for run_id, at in times.items() if at == moment)])
        return True

    def _wake(self, run_ids: list[str]) -> None:
        for run_id in run_ids:
            self._left_at.pop(run_id, None)


def _is_over(moment: int | None) -> bool:
    return moment is not None and moment <= clock.now()


def _is_due(state: State) -> bool:
    return is_in_the_queue(state) or _is_over(next_drive(state))


def _receives(state: State, topic: str) -> bool:
    run = state.the_run()
    plans = (state.nodes[each].plan for each in run.receivers if not run.halt)
    return any(isinstance(each, Receive) and topic in each.topics for each in plans)


def _is_in_line(state: State) -> bool:
    run = state.the_run()
    return bool(state.in_line or holdup(state)) and not (run.halt or run.not_before)


def _next_time(state: State) -> int | None:
    """Not that of asking again about a parked task, which would never end."""
    run = state.the_run()
    if run.halt:
        return None
    deadline = run.deadline if run.follows_body else None
    return min(filter(None, (next_wake(state), run.not_before, deadline)), default=None)
