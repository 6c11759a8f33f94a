"""The job that has a worker's schedules looked at, each when its time comes."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial

from melra.engine import schedules
from melra.engine.jobs import Call, Job, Signal, Wait
from melra.engine.options import Options
from melra.engine.runtime import Runtime
from melra.engine.schedules import Scheduled
from melra.errors import MelraError
from melra.evidence.redaction import scrub
from melra.log.store import UNREACHABLE

_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.25, 8.0


class Firing:
    """It has a job for each schedule, so that one's trouble or backlog holds up no other."""

    def __init__(
        self, runtime: Runtime, from_files: Mapping[str, Scheduled], report: Callable[[str], None]
    ) -> None:
        self._runtime, self._from_files, self._report = runtime, from_files, report
        self._kept: dict[Scheduled, Signal] = {}
        self._signal, self._ended = Signal(), Signal()

    def start(self, options: Options) -> None:
        """It goes on until the interruption of `options`."""
        self._runtime.scheduler.spawn(self._serve(options))

    def join(self) -> Job[None]:
        while self._kept:
            yield Wait(self._ended)

    def _wanted(self) -> list[Scheduled]:
        return list({**schedules.loaded(), **self._from_files}.values())

    def _serve(self, options: Options) -> Job[None]:
        with (
            options.interruption.listeners.including(self._signal.set),
            schedules.ON_DECLARED.including(self._signal.set),
        ):
            while not options.interruption.requested:
                for scheduled in self._wanted():
                    if scheduled not in self._kept:
                        self._kept[scheduled] = Signal()
                        self._runtime.scheduler.spawn(self._keep(scheduled, options))
                yield Wait(self._signal)
        for signal in self._kept.values():
            signal.set()

    def _keep(self, scheduled: Scheduled, options: Options) -> Job[None]:
        from melra.api.schedules.keeping import Keeper

        runtime, name, signal = self._runtime, scheduled.terms.name, self._kept[scheduled]
        said: list[str] = []  # on the keeper's thread, to be reported on this one
        keeper, told, retry_seconds = Keeper(runtime, scheduled, said.append), None, 0.0
        with ExitStack() as stack:
            stack.callback(self._ended.set)
            stack.callback(self._kept.pop, scheduled)
            stream_id = schedules.stream_of_schedule(name)
            stack.enter_context(runtime.watcher.watching(stream_id, signal.set))
            while not options.interruption.requested and scheduled.is_current():
                try:
                    next_at = yield Call(partial(options.context.copy().run, keeper.look))
                    seconds = max(0, next_at - runtime.journal.now()) / 1000
                    told, retry_seconds = None, 0
                except (Exception, SystemExit) as error:
                    trouble = _worded(error)
                    if trouble and trouble != told:
                        said.append(f"is held up: {(told := trouble)}")
                    seconds = retry_seconds = _longer(retry_seconds) if trouble else 0.5
                while said:
                    self._report(f"the schedule {name} {said.pop(0)}")
                yield Wait(signal, seconds)


def _worded(error: BaseException) -> str | None:
    """None for an outage, which the worker reports itself."""
    if isinstance(error, MelraError):
        return None if error.code == UNREACHABLE else scrub(str(error))
    return scrub(repr(error))


def _longer(seconds: float) -> float:
    return min(max(_FIRST_RETRY_SECONDS, 2 * seconds), _LONGEST_RETRY_SECONDS)
