"""A run's output, for any process: from the log where that has it, and otherwise from spools.

It goes through the run's events and not its state, which has no earlier attempts or histories.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from heapq import merge
from itertools import takewhile
from pathlib import Path

from msgspec import json

from melra.api.output.lines import LOG, STREAMS, Lines, Printed, Source, source_at
from melra.api.output.transcripts import Transcripts
from melra.core import events as ev
from melra.core.machines.run import HALTED, WAITING
from melra.core.machines.task import OPEN
from melra.core.values import Place
from melra.effects.terminal.spools import Spool, Tail
from melra.errors import NotFound
from melra.evidence.inexact import INEXACT
from melra.log.journal import Journal
from melra.log.paging import paged
from melra.log.stream import Stream

_COMMAND = "terminal.run"
_MAX_NODES_NAMED = 20


@dataclass
class _Attempt:
    """All of it is shown from its spool, or all from its result, so no line comes twice."""

    lines: Lines
    spool: Spool
    tail: Tail | None = None
    is_from_spool: bool = False
    is_explained: bool = False

    def news(self) -> Iterator[Printed]:
        if not (self.tail or self.is_from_spool):
            self.tail = self.spool.tail()
        if self.tail is None:
            return
        goes_on, pieces = self.tail.is_being_written, self.tail.read()
        self.is_from_spool |= bool(pieces)
        yield from self.lines.add(pieces)
        if not goes_on:
            yield from self.close()

    def end(self, result: bytes | None = None) -> Iterator[Printed]:
        if result is None or self.is_from_spool:
            yield from self.news()
            yield from self.close()
            return
        output = json.decode(result)
        texts = (output.get(name, "") for name in STREAMS.values())
        yield from self.lines.add(self.spool.in_order(*texts))
        yield from self.close()
        if output.get("truncated"):
            flaws = output.get(INEXACT, {}).items()
            cuts = [f"its {name} {why}" for name, why in flaws if why.startswith("was cut")]
            yield from map(self.lines.note, cuts or ["its output was cut"])

    def close(self) -> Iterator[Printed]:
        if self.tail:
            self.tail.close()
        self.tail = None
        return self.lines.end()


class Logs:
    """Commands that have ended come whole, in the order of their ends, and then those that run.

    What steps have logged stands among them by its time.
    """

    def __init__(
        self, journal: Journal, home: Path, stream: Stream, node: str | None, *, reveal: bool
    ) -> None:
        """`node` is a node's id, with or without one of its items in brackets."""
        self._journal, self._home, self._stream, self._node = journal, home, stream, node
        self._after, self._reveal = 0, reveal
        self._transcripts = Transcripts(journal, lambda: stream.state)
        self._commands: dict[str, tuple[Place, int]] = {}  # not settled, with their attempts
        self._open: dict[str, _Attempt] = {}
        self._refuse_unknown_node()

    def news(self) -> Iterator[Printed]:
        for printed in self._news():
            yield printed if self._reveal else printed.redacted()

    def _news(self) -> Iterator[Printed]:
        # Their end is fixed first, so that the state has every value that they may quote.
        logged = self._transcripts.news()
        self._journal.catch_up(self._stream)
        state = self._stream.state
        records = self._stream.records(paged(self._journal.read), self._after)
        known = takewhile(lambda record: record.sequence <= state.sequence, records)
        both: tuple[Iterable[ev.Logged | ev.Record], ...] = logged, known
        for each in merge(*both, key=_time_of):
            if isinstance(each, ev.Logged):
                yield from self._as_printed(each)
                continue
            if isinstance(each.event, ev.TaskEvent):
                yield from self._hear(each.event)
            self._after = each.sequence
        for task_id, attempt in self._open.items():
            yield from attempt.news()
            task = state.tasks.get(task_id)
            if task and task.host != self._journal.host and not attempt.is_explained:
                attempt.is_explained = True
                yield attempt.lines.note(f"only {task.host} has its output, until the log has it")

    def end(self) -> Iterator[Printed]:
        for attempt in self._open.values():
            yield from (each if self._reveal else each.redacted() for each in attempt.close())

    @property
    def is_at_rest(self) -> bool:
        """The run has ended or waits, or nothing drives it. One that is yet to begin is not."""
        state, journal = self._stream.state, self._journal
        if (run := state.the_run()).has_ended:
            return True
        if any(attempt.tail for attempt in self._open.values()):
            return False
        if run.status in (*WAITING, *HALTED) and not state.running:
            return True
        if not state.epoch or journal.is_owned(state.id):
            return False
        # Its owner may have done more before it went, which only a later transaction sees.
        with journal.read() as reader:
            last = reader.last_event(state.id)
        return last is None or last.hash == self._stream.head_hash

    def _as_printed(self, logged: ev.Logged) -> Iterator[Printed]:
        speaker, state = logged.speaker, self._transcripts.history_of(logged.speaker.history)
        source = Source(None, 1, None)
        if (task := state.tasks.get(speaker.task_id or "")) and task.place:
            source = source_at(state, task.place, task.id, speaker.attempt or 1)
        if self._node in (None, source.node_id, source.name):
            line = logged.line if self._reveal else self._transcripts.masked(logged)
            source = source._replace(is_check=speaker.is_check)
            if line.level in (ev.TRACEBACK, ev.NOTE):
                yield Printed(source, line.level, line.text)
            else:
                yield Printed(source, LOG, line.text, line)

    def _hear(self, event: ev.TaskEvent) -> Iterator[Printed]:
        task_id = event.task_id
        if isinstance(event, ev.TaskPlanned):
            if event.place and event.assessment.classification.capability == _COMMAND:
                self._commands[task_id] = (event.place, 0)
            return
        if task_id not in self._commands:
            return
        result = _output_in(event)
        is_over = isinstance(event, ev.TaskSettled) and event.status not in OPEN
        is_new = isinstance(event, ev.TaskStarted)
        if (result or is_over or is_new) and task_id in self._open:
            yield from self._open.pop(task_id).end(result)
        if is_new:
            self._begin(task_id)
        elif is_over:
            del self._commands[task_id]

    def _begin(self, task_id: str) -> None:
        place, number = self._commands[task_id]
        self._commands[task_id] = (place, number := number + 1)
        source = source_at(self._stream.state, place, task_id, number)
        if self._node in (None, source.node_id, source.name):
            spool = Spool(self._home, self._journal.keys, task_id, number)
            self._open[task_id] = _Attempt(Lines(source), spool)

    def _refuse_unknown_node(self) -> None:
        state, node = self._stream.state, self._node
        run = state.the_run()
        # A program's other nodes may be still to come, or be in an earlier history.
        if node is None or (run.is_program and (run.history or not run.has_ended)):
            return
        if node not in state.nodes and node.partition("[")[0] not in state.nodes:
            names = [*state.nodes][:_MAX_NODES_NAMED]
            known = ", ".join(names) + ", and more" * (len(names) < len(state.nodes))
            raise NotFound("node_not_found", f"{state.id} has no node {node}; it has {known}")


def _time_of(entry: ev.Logged | ev.Record) -> int:
    return entry.line.at if isinstance(entry, ev.Logged) else entry.at


def _output_in(event: ev.TaskEvent) -> bytes | None:
    match event:
        case ev.TaskReturned():
            return event.result
        case ev.TaskDoubted():
            return event.partial_result
        # What a person has given as its result is not what it printed.
        case ev.TaskSettled(resolved_by=None):
            return event.result or event.partial_result
    return None
