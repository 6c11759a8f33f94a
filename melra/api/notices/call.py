"""Telling one subscriber of one occasion, on a thread."""

import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from melra.api.lifespans import in_words
from melra.api.notices.subscribers import Notice, Subscriber
from melra.core.machines.run import WAITING
from melra.core.occasions import needs_a_person, news_in
from melra.core.state import State
from melra.core.subscriptions import Occasion
from melra.core.values import derive_id
from melra.engine.options import Options
from melra.engine.runtime import Runtime
from melra.engine.secrets import Secrets
from melra.errors import Conflict
from melra.log.histories import replay_through
from melra.log.journal import Journal
from melra.log.paging import paged
from melra.loops import context_for_a_thread, resolved
from melra.spec.cron import moment


class NotTaken(Exception):
    """A subscriber has not been told, and this says why."""


class NoticeCall:
    def __init__(
        self, runtime: Runtime, subscriber: Subscriber, occasion: Occasion, options: Options
    ) -> None:
        assert options.loop
        self.occasion, self.started_at = occasion, runtime.scheduler.monotonic()
        self.is_given_up = False
        self._runtime, self._subscriber = runtime, subscriber
        self._context, self._loop = options.context.copy(), options.loop
        self._cancel: Callable[[], object] | None = None
        self._called_at: float | None = None

    def deadline(self, now: float) -> float:
        """Loading does not count, or nobody could ever be told of a long run."""
        return (self._called_at or now) + self._subscriber.timeout_seconds

    def make(self) -> None:
        """It blocks, and raises unless there is no more to tell."""
        if (state := _state_for(self._runtime.journal, self.occasion)) is None:
            return
        notice = _notice_of(self._runtime.journal, state, self.occasion)
        if self.is_given_up:
            raise NotTaken("its worker has stopped")
        self._called_at = self._runtime.scheduler.monotonic()
        try:
            self._context.run(self._tell, state, notice)
        except NotTaken:
            raise
        except (Exception, SystemExit) as error:
            raise NotTaken(f"it raised {Secrets(state).for_run()(in_words(error))}") from None

    def give_up(self) -> None:
        """An async one is cancelled. Nothing can stop a plain one."""
        self.is_given_up = True
        self._stop()

    def _tell(self, state: State, notice: Notice) -> None:
        outcome = self._subscriber.tell(self._runtime, state, notice)
        if isinstance(outcome, Awaitable):
            self._loop.prepare()
            running = self._loop.start(partial(resolved, outcome), context_for_a_thread())
            self._cancel, ended = lambda: running.interrupt(), threading.Event()
            running.add_done_callback(lambda _: ended.set())
            if self.is_given_up:
                self._stop()
            ended.wait()
            running.result()

    def _stop(self) -> None:
        if self._cancel:
            with suppress(RuntimeError):  # The loop has ended, and the call with it.
                self._loop.call_soon(self._cancel)


def _state_for(journal: Journal, occasion: Occasion) -> State | None:
    """As of a change of status, or for a wait, as it is now. None if there is nothing to tell."""
    stream_id = occasion.stream
    if occasion.is_wait:
        state = journal.stream(stream_id).state
        is_told_by_status = state.run and state.run.status is occasion.status
        return state if occasion.status in needs_a_person(state) and not is_told_by_status else None
    with suppress(Conflict):  # It was pruned, and that said so.
        state, records = replay_through(
            journal.keys, paged(journal.read), stream_id, occasion.sequence
        )
        if occasion in news_in(stream_id, records):
            return state
    return None


def _notice_of(journal: Journal, state: State, occasion: Occasion) -> Notice:
    # After a restore, another change may have the same sequence.
    label = f"notice {occasion.sequence} {occasion.at}"
    return Notice(
        id=derive_id(state.the_origin().trace_id, label),
        status=occasion.status,
        at=moment(occasion.at),
        run_id=state.id if state.run else None,
        task_id=None if state.run else state.id,
        is_over=not occasion.is_wait and _is_over(journal, occasion),
    )


def _is_over(journal: Journal, occasion: Occasion) -> bool:
    with journal.read() as reader:
        row = reader.stream(occasion.stream)
    if row and row.status == occasion.status:
        return False
    # It may be running only for a moment, beside what waits.
    is_a_wait = occasion.status in WAITING
    return not (
        is_a_wait and occasion.status in needs_a_person(journal.stream(occasion.stream).state)
    )
