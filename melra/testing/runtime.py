"""The engine's own runtime, with a clock that skips, and with mocks."""

from datetime import datetime

from msgspec import structs

from melra.engine.blocking import WaitingThread
from melra.engine.options import Options
from melra.engine.runtime import Runtime
from melra.engine.scheduler import Scheduler
from melra.engine.settings import Settings
from melra.functions import Function
from melra.pipeline.primitives import read_clock
from melra.spec.cron import moment
from melra.testing.clock import Clock
from melra.testing.mocks import Mocks
from melra.testing.scheduler import CountedLoop, IdlingScheduler
from melra.testing.skipping import Skipping


class SkippingRuntime(Runtime):
    scheduler: IdlingScheduler

    def __init__(self, settings: Settings) -> None:
        self.clock, self.mocks = Clock(), Mocks()
        super().__init__(settings, long_lived=True)
        self.stand_in = self._stand_in
        self.ensure_store()
        self.journal.now = self.clock.now
        self.skipping = Skipping(self.clock, self.scheduler, self.journal)

    def now(self) -> datetime:
        return moment(self.clock.now())

    def for_caller(self, options: Options, thread: WaitingThread | None = None) -> Options:
        options = super().for_caller(options, thread)
        assert options.loop
        return structs.replace(options, loop=CountedLoop(options.loop, self.scheduler))

    def _new_scheduler(self) -> Scheduler:
        return IdlingScheduler(self.committer.commit_together, self.clock.monotonic)

    def _stand_in(self, function: Function, name: str | None) -> Function:
        return self.now if function is read_clock else self.mocks.stand_in(function, name)
