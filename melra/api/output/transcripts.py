"""Reading what attempts have logged, and their tracebacks. Nothing else loads that stream."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from functools import lru_cache

from msgspec.structs import replace

from melra.core.events import NOTE, TRACEBACK, Line, Logged, Speaker
from melra.core.state import State
from melra.engine.options import MAX_CONCURRENCY
from melra.engine.outlet import call_of
from melra.engine.secrets import Secrets
from melra.errors import LogDamaged
from melra.evidence.quotations import masked
from melra.evidence.redaction import scrub
from melra.log.codec import decode_row
from melra.log.histories import ended_histories
from melra.log.journal import Journal
from melra.log.paging import paged
from melra.log.projections import transcripts_of
from melra.log.stream import Stream
from melra.shown import Json, present, timestamp

_HISTORIES_KEPT = 2


class Transcripts:
    """Of one run, or of a task that stands alone. `state` gives that as it now stands."""

    def __init__(self, journal: Journal, state: Callable[[], State]) -> None:
        self._journal, self._state = journal, state
        self._stream = Stream(journal.keys, transcripts_of(state().id))
        self._after: float = 0
        self._ended: Iterator[State] = iter(())
        self._recent = deque[State](maxlen=_HISTORIES_KEPT)
        self._secrets: Secrets | None = None
        self._mask_of = lru_cache(MAX_CONCURRENCY)(self._new_mask)

    def news(self) -> Iterator[Logged]:
        """Those that there are at the time of the call, exact and in their order."""
        with self._journal.read() as reader:
            last = reader.last_event(self._stream.id)
        records = last and decode_row(self._journal.keys, last)
        end = records[-1].sequence if records else math.inf
        return self._read(end) if last and end > self._after else iter(())

    def _read(self, end: float) -> Iterator[Logged]:
        try:
            for record in self._stream.records(paged(self._journal.read), int(self._after)):
                assert isinstance(record.event, Logged)
                self._after = record.sequence
                yield record.event
                if record.sequence == end:
                    return
        except LogDamaged:  # The run does not depend on them, so it is still shown.
            self._after = math.inf
            line = Line(self._state().updated_at, NOTE, "", "the rest of its log is damaged")
            yield Logged(0, 0, Speaker(0), line)

    def masked(self, logged: Logged) -> Line:
        line, speaker = logged.line, logged.speaker
        mask = self._mask_of(speaker.history, speaker.task_id, self._state().sequence)
        text = scrub(mask(masked(line.text, line.hidden)))
        return replace(line, logger=scrub(mask(line.logger)), text=text)

    def history_of(self, number: int) -> State:
        """Going through them in their order reads the run once."""
        state = self._state()
        if state.run is None or number >= state.run.history:
            return state
        for each in self._recent:
            if each.the_run().history == number:
                return each
        for _ in range(2):  # The second time, from the first.
            for each in self._ended:
                if each.the_run().history == number:
                    self._recent.append(each)
                    return each
            self._ended = ended_histories(self._journal.keys, paged(self._journal.read), state)
        return state

    def _new_mask(self, history: int, task_id: str | None, sequence: int) -> Callable[[str], str]:
        """A run that has gone on to another `sequence` may have more to hide."""
        state = self.history_of(history)
        if not (self._secrets and self._secrets.is_of(state)):
            self._secrets = Secrets(state)
        task = state.tasks.get(task_id) if task_id else None
        return self._secrets.for_task(task) if task else self._secrets.for_run()


def attempts_view(journal: Journal, state: State, task_id: str, *, reveal: bool) -> list[Json]:
    """Each attempt at the task that has logged or raised, and likewise the check of each."""
    transcripts, views = Transcripts(journal, lambda: state), dict[Speaker, Json]()
    for logged in transcripts.news():
        if (speaker := logged.speaker).task_id != task_id:
            continue
        line = logged.line if reveal else transcripts.masked(logged)
        new = present(attempt=speaker.attempt, isCheck=speaker.is_check or None, log=[])
        view = views.setdefault(speaker, new)
        if line.level == TRACEBACK:
            view["traceback"] = line.text  # A check is asked again and again, and the last stands.
        else:
            view["log"].append(_line_view(line))
    return list(views.values())


def _line_view(line: Line) -> Json:
    logger = line.logger or None
    return present(at=timestamp(line.at), level=line.level, logger=logger, message=line.text)


def add_tracebacks(journal: Journal, state: State, view: Json, *, reveal: bool) -> None:
    """To a run's view: that of each node's failed attempt, and that of its body."""
    failed = (task for task in state.tasks.values() if task.error and state.lane_of(task))
    history = state.the_run().history
    speakers = {Speaker(history, task.id, *call_of(state, task.id)) for task in failed}
    for node_id, text in _tracebacks(journal, state, speakers | _failed_body(state), reveal):
        (view["nodes"][node_id] if node_id else view)["traceback"] = text


def body_traceback(journal: Journal, state: State, *, reveal: bool) -> str | None:
    return dict(_tracebacks(journal, state, _failed_body(state), reveal)).get(None)


def _failed_body(state: State) -> set[Speaker]:
    run = state.the_run()
    has_raised = run.bug or (run.ending and run.failure and run.failure.exception)
    return {Speaker(run.history)} if has_raised else set()


def _tracebacks(
    journal: Journal, state: State, speakers: set[Speaker], reveal: bool
) -> Iterator[tuple[str | None, str]]:
    """The last at each node, of which a batch may have many."""
    transcripts = Transcripts(journal, lambda: state)
    lines = transcripts.news() if speakers else ()
    raised = (each for each in lines if each.line.level == TRACEBACK and each.speaker in speakers)
    for node_id, logged in {each.speaker.node_id: each for each in raised}.items():
        yield node_id, (logged.line if reveal else transcripts.masked(logged)).text
