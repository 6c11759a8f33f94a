"""Resuming, retrying or cancelling many runs.

Each run has one job, and is loaded only while that job has one of a few slots. A run that has to
wait gives its slot back, so it holds up no other.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from melra.api import runs
from melra.api.lookup import open_run
from melra.api.selecting import Match, Selection, Verb
from melra.api.supervisor import Slots
from melra.api.views.batches import Outcome
from melra.api.views.runs import run_view
from melra.core import commands as cmd
from melra.core.due import next_drive
from melra.core.launching import Holdup, holdup, is_enqueued
from melra.core.machines.run import RunStatus
from melra.effects.python.bugs import NoExit
from melra.engine.driver import BodyBug
from melra.engine.jobs import Commit, Job, Signal, Wait
from melra.engine.modes import refuse_if_laxer
from melra.engine.options import Options
from melra.engine.proposals import Proposal
from melra.engine.runtime import Runtime
from melra.engine.secrets import Secrets
from melra.errors import MelraError, NotFound, OwnedElsewhere, Refused
from melra.evidence.redaction import scrub
from melra.log.stream import Stream
from melra.shown import Json, present

RUNS_AT_ONCE = 16
# For a run's timers in all, so that one which polls ends too; and for a line that stands still.
PATIENCE_SECONDS = 10.0
_LEAST_WAIT_SECONDS = 0.05
_KEPT_OF_A_VIEW = ("name", "status", "error", "wakeAt", "waitsFor", "next")
# The core's own check, for a run that changes between ours and the commit.
_NO_LONGER_APPLIES = ("workflow_not_retryable", "workflow_not_haltable")
_UNDER_WAY = (RunStatus.PLANNED, RunStatus.RUNNING)


@dataclass
class _Visit:
    """What is kept of a run while it is not loaded."""

    match: Match
    shown: Json
    sequence: int = 0
    due_at: int | None = None
    is_in_line: bool = False
    timer_seconds: float = 0  # waited so far


class Batch:
    """`report` is given each run's entry, on the scheduler's thread, when the run is left."""

    def __init__(
        self,
        runtime: Runtime,
        selection: Selection,
        by: str,
        report: Callable[[Json], object],
        *,
        compensate: bool = False,
    ) -> None:
        self._runtime, self._selection, self._report = runtime, selection, report
        self._replies, self._compensate = runs.Replies(by), compensate
        self._slots = Slots(RUNS_AT_ONCE, self._note_activity)
        self._entries: dict[str, Json] = {}
        self._active_at, self._patience = 0.0, 0.0
        self._jobs, self._job_ended = 0, Signal()

    def run(self, options: Options) -> list[Json]:
        """Gives an entry for each run that it came to before any interruption, oldest first."""
        self._patience = min(PATIENCE_SECONDS, options.longest_wait_ms / 1000)
        if self._selection.matches:
            self._runtime.wait_for(self._work, options)
        matches = self._selection.matches
        return [self._entries[match.id] for match in matches if match.id in self._entries]

    def _work(self, options: Options) -> Job[None]:
        options = replace(options, longest_wait_ms=0, yields_to_people=False, thread=None)
        for match in self._selection.matches:
            yield from self._slots.take()
            if options.interruption.requested:
                self._slots.give_back()
                break
            self._jobs += 1
            self._runtime.scheduler.spawn(self._visit(match, options), self._count_out)
        while self._jobs:
            yield Wait(self._job_ended)

    def _visit(self, match: Match, options: Options) -> Job[None]:
        """It begins with a slot."""
        visit, signal = _Visit(match, {"status": match.status}), Signal()
        with (
            options.interruption.listeners.including(signal.set),
            self._runtime.watcher.watching(match.id, signal.set),
        ):
            entry = yield from self._turn(visit, self._begin, options)
            while entry["outcome"] is Outcome.DONE:
                try:
                    if not (yield from self._wait(visit, signal, options)):
                        break
                except Exception as error:
                    entry = _entry(visit, Outcome.ERROR, _trouble(error, None))
                else:
                    yield from self._slots.take()
                    entry = yield from self._turn(visit, self._go_on, options)
        self._entries[match.id] = entry
        self._report(entry)

    def _turn(
        self, visit: _Visit, act: Callable[[Match, Stream, Options], Job[bool]], options: Options
    ) -> Job[Json]:
        """Loads the run, acts, and gives the slot back. No trouble of any kind gets past it."""
        stream = None
        try:
            stream = open_run(self._runtime, visit.match.id)
            try:
                with NoExit("the run's code"):
                    has_acted = yield from act(visit.match, stream, options)
            finally:
                self._look_at(visit, stream)
            if not has_acted:
                return _entry(visit, Outcome.SKIPPED)
            if options.interruption.requested and visit.shown["status"] in _UNDER_WAY:
                return _entry(visit, Outcome.INTERRUPTED)
            return _entry(visit, Outcome.DONE)
        except GeneratorExit:
            raise
        except BaseException as error:
            if isinstance(error, NotFound) and stream is None:  # It has been pruned.
                return _entry(visit, Outcome.SKIPPED)
            return _entry(visit, Outcome.ERROR, _trouble(error, stream))
        finally:
            self._slots.give_back()

    def _begin(self, match: Match, stream: Stream, options: Options) -> Job[bool]:
        if not self._selection.still_holds(match, stream.state):
            return False
        runtime, replies = self._runtime, self._replies
        try:
            match self._selection.verb:
                case Verb.CANCEL:
                    yield from runs.cancel.job(runtime, stream, replies, options, self._compensate)
                case Verb.RETRY:
                    yield from runs.retry.job(runtime, stream, replies, options)
                case Verb.RESUME if is_enqueued(stream.state):
                    # It goes back to its place in the queue, and is not started ahead of others.
                    refuse_if_laxer(runtime, stream)
                    yield Commit((Proposal(stream, [cmd.Resume(replies.by)], synced=True),))
                case Verb.RESUME:
                    yield from runs.resume.job(runtime, stream, replies, options)
        except Refused as refusal:
            if refusal.code not in _NO_LONGER_APPLIES:
                raise
            return False
        return True

    def _go_on(self, match: Match, stream: Stream, options: Options) -> Job[bool]:
        state = stream.state
        # Interrupted at a limit, a drive does nothing but leave the line.
        is_wanted = not options.interruption.requested or holdup(state) is Holdup.LIMIT
        if is_wanted and state.the_run().status in _UNDER_WAY:
            with suppress(OwnedElsewhere):  # A worker has taken it up, which is as good.
                yield from runs.drive(self._runtime, stream, options)
        return True

    def _look_at(self, visit: _Visit, stream: Stream) -> None:
        journal = self._runtime.journal
        if stream.state.sequence == 0:  # A commit has failed.
            journal.catch_up(stream)
        state, view = stream.state, run_view(stream.state, phrases=False)
        visit.shown = {key: view[key] for key in _KEPT_OF_A_VIEW if key in view}
        visit.sequence, visit.due_at, visit.is_in_line = state.sequence, None, False
        is_ours = not is_enqueued(state) and not (state.owner and journal.is_owned(state.id))
        if is_ours and state.the_run().status in _UNDER_WAY:
            visit.due_at = next_drive(state)
            visit.is_in_line = bool(state.in_line) or holdup(state) is Holdup.LIMIT

    def _wait(self, visit: _Visit, signal: Signal, options: Options) -> Job[bool]:
        """Says whether the run is worth another turn. It holds no slot meanwhile."""
        journal, monotonic = self._runtime.journal, self._runtime.scheduler.monotonic
        until = None
        if visit.due_at is not None:
            seconds = max((visit.due_at - journal.now()) / 1000, _LEAST_WAIT_SECONDS)
            if visit.timer_seconds + seconds <= self._patience:
                visit.timer_seconds += seconds
                until = monotonic() + seconds
        if until is None and not (visit.is_in_line and self._patience):
            return False
        while not options.interruption.requested:
            with journal.read() as reader:
                row = reader.stream(visit.match.id)
            if row is None or row.sequence != visit.sequence:
                break
            # While others are being driven, one of them may be about to free the place.
            active_at = monotonic() if self._slots.free < RUNS_AT_ONCE else self._active_at
            if (left := (until or active_at + self._patience) - monotonic()) <= 0:
                return until is not None
            yield Wait(signal, left)
        return True

    def _note_activity(self) -> None:
        self._active_at = self._runtime.scheduler.monotonic()

    def _count_out(self, value: None, error: BaseException | None) -> None:
        self._jobs -= 1
        self._job_ended.set()


def _entry(visit: _Visit, outcome: Outcome, trouble: Json | None = None) -> Json:
    return {"id": visit.match.id, "outcome": outcome, **visit.shown, **present(trouble=trouble)}


def _trouble(error: BaseException, stream: Stream | None) -> Json:
    if isinstance(error, BodyBug):
        code, message = error.fault.code, error.fault.message
    elif isinstance(error, MelraError):
        code, message = error.code, error.message
    else:
        code = "system_error" if isinstance(error, OSError) else "unexpected_error"
        message = f"{type(error).__name__}: {error}"
    if stream and stream.state.run:
        message = Secrets(stream.state).for_run()(message)
    return {"code": code, "message": scrub(message)}
