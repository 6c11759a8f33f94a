"""Telling one subscriber of one occasion, on a thread."""

import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from melra.api.lifespans import in_words
from melra.api.notices.recalling import Recall
from melra.api.notices.subscribers import Notice, Subscriber
from melra.core.state import State
from melra.core.subscriptions import Occasion
from melra.core.values import derive_id
from melra.engine.options import Options
from melra.engine.runtime import Runtime
from melra.engine.secrets import Secrets
from melra.loops import context_for_a_thread, resolved
from melra.spec.cron import moment


class NotTaken(Exception):
    """A subscriber has not been told, and this says why."""


class NoticeCall:
    def __init__(
        self,
        runtime: Runtime,
        subscriber: Subscriber,
        occasion: Occasion,
        options: Options,
        recall: Recall,
    ) -> None:
        assert options.loop
        self.occasion, self.recall = occasion, recall
        self.started_at = runtime.scheduler.monotonic()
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
        if (state := self.recall.state_for(self.occasion)) is None:
            return
        notice = _notice_of(state, self.occasion, is_over=self.recall.is_over(self.occasion, state))
        if self.is_given_up:
            raise NotTaken("its worker has stopped")
        self._called_at = self._runtime.scheduler.monotonic()
        try:
            self._context.run(self._tell, state, notice)
        except NotTaken:
            raise
        except BaseException as error:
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


def _notice_of(state: State, occasion: Occasion, *, is_over: bool) -> Notice:
    # After a restore, another change may have the same sequence.
    label = f"notice {occasion.sequence} {occasion.at}"
    return Notice(
        id=derive_id(state.the_origin().trace_id, label),
        status=occasion.status,
        at=moment(occasion.at),
        run_id=state.id if state.run else None,
        task_id=None if state.run else state.id,
        is_over=is_over,
    )
