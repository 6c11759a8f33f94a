"""A worker's second try at runs that a bug has suspended, once the code has changed."""

from contextlib import suppress

from melra.api.driving import has_means
from melra.core.commands import Resume
from melra.core.machines.run import RunStatus
from melra.engine.interruption import Interruption
from melra.engine.jobs import Commit, Job, Signal, Wait
from melra.engine.proposals import Proposal
from melra.engine.runtime import Runtime
from melra.errors import Conflict, LogDamaged, MelraError
from melra.log.store import EVERY_ROW, StreamRow, Window
from melra.pipeline.versions import code_digest

_BY = "worker"
# A worker of the old code may suspend more while a deploy rolls.
_LOOK_SECONDS = 2


class Revival:
    def __init__(self, runtime: Runtime, interruption: Interruption) -> None:
        self._runtime, self._interruption = runtime, interruption
        self._code, self._started_at = code_digest(), runtime.journal.now()
        self._ended = Signal()
        self._seen: dict[str, int] = {}  # each suspended run, with the sequence at which it was

    def start(self) -> None:
        self._runtime.scheduler.spawn(self._serve(), self._ended.set)

    def join(self) -> Job[None]:
        """Once it has been interrupted."""
        yield Wait(self._ended)

    def _serve(self) -> Job[None]:
        """It looks as the worker starts, and then only after news."""
        news, stop, listeners = Signal(), Signal(), self._interruption.listeners
        with (
            listeners.including(news.set),
            listeners.including(stop.set),
            self._runtime.watcher.watching(None, news.set),
        ):
            while self._code and not self._interruption.requested:
                try:
                    yield from self._look()
                except MelraError:  # The worker's own look reports it.
                    news.set()
                yield Wait(stop, _LOOK_SECONDS)
                yield Wait(news)

    def _look(self) -> Job[None]:
        with self._runtime.journal.read() as reader:
            rows = reader.runs(Window(EVERY_ROW, RunStatus.SUSPENDED))
        for row in reversed(rows):
            if self._seen.get(row.id) != row.sequence and not self._interruption.requested:
                with suppress(LogDamaged, Conflict):
                    yield from self._try_again(row)
                yield Wait(None, 0)  # Loading thousands must not hold up the worker's runs.
        self._seen = {row.id: row.sequence for row in rows}

    def _try_again(self, row: StreamRow) -> Job[None]:
        """If nobody knows which code had the bug, a worker that was already running may be it."""
        stream = self._runtime.journal.stream(row.id)
        run = stream.state.the_run()
        is_other_code = self._code not in run.buggy_code and (
            run.buggy_code or row.updated_at < self._started_at
        )
        if run.bug and run.unattended and is_other_code and has_means(self._runtime, stream):
            resume = Resume(_BY, only_after_bug=True, code=self._code)
            yield Commit((Proposal(stream, [resume], synced=True),))
