"""A worker's tellers: one for each subscriber, so that one's trouble holds up no other."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from melra import notices
from melra.api.notices import subscribers
from melra.api.notices.subscribers import Subscriber
from melra.engine.jobs import Job, Signal, Wait
from melra.engine.options import Options
from melra.engine.runtime import Runtime

if TYPE_CHECKING:
    from melra.api.notices.teller import Teller


class Telling:
    """With no subscriber it has no job, and reads nothing."""

    def __init__(
        self,
        runtime: Runtime,
        given: Sequence[Subscriber],
        report: Callable[[str | None, str], None],
    ) -> None:
        self._runtime, self._given, self._report = runtime, given, report
        self._tellers: dict[Subscriber, Teller] = {}
        self._ended = Signal()

    @contextmanager
    def until_interrupted(self, options: Options) -> Iterator[None]:
        """A function may be declared at any time, on any thread."""
        restaff = partial(self._runtime.scheduler.post, partial(self._staff, options))
        self._staff(options)
        try:
            with subscribers.ON_DECLARED.including(restaff):
                yield
        finally:
            for teller in self._tellers.values():
                teller.stop.drain()

    def note_news(self) -> None:
        """The worker's own commits are not announced."""
        for teller in self._tellers.values():
            teller.note_news()

    def join(self) -> Job[None]:
        while self._tellers:
            yield Wait(self._ended)

    def wanted(self) -> list[Subscriber]:
        return [*subscribers.DECLARED.copy().values(), *self._given]

    def _staff(self, options: Options) -> None:
        wanted = [] if options.interruption.requested else self.wanted()
        for replaced in self._tellers.keys() - wanted:
            self._tellers[replaced].stop.drain()
        for subscriber in (each for each in wanted if each not in self._tellers):
            from melra.api.notices.teller import Teller

            teller = Teller(self._runtime, subscriber, options, self._report)
            self._tellers[subscriber] = teller
            self._runtime.scheduler.spawn(teller.serve(), partial(self._end, subscriber))

    def _end(self, subscriber: Subscriber, value: None, error: BaseException | None) -> None:
        del self._tellers[subscriber]
        self._ended.set()
        if error:
            message = f"{subscriber.name} is told no more, after an error that nobody expected"
            notices.error(message, exc_info=error)
