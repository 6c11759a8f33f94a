"""A worker's second try at runs that a bug has suspended, once the code has changed."""

import math
from contextlib import suppress

from melra.api.driving import has_means
from melra.core.commands import Resume
from melra.core.machines.run import RunStatus
from melra.engine.jobs import Commit, Job
from melra.engine.proposals import Proposal
from melra.engine.runtime import Runtime
from melra.errors import Conflict, LogDamaged
from melra.log.store import EVERY_ROW, StreamRow, Window
from melra.pipeline.versions import code_digest

_BY = "worker"
# A worker of the old code may suspend more while a deploy rolls.
_LOOK_SECONDS = 2


class Revival:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._code = runtime, code_digest()
        self._started_at, self._looks_at = runtime.journal.now(), -math.inf
        self._seen: dict[str, int] = {}  # each suspended run, with the sequence at which it was

    def look(self) -> Job[float | None]:
        """Gives how soon to call it again, if it has put the look off."""
        now = self._runtime.scheduler.monotonic()
        if not self._code:
            return None
        if now < self._looks_at:
            return self._looks_at - now
        with self._runtime.journal.read() as reader:
            rows = reader.runs(Window(EVERY_ROW, RunStatus.SUSPENDED))
        for row in reversed(rows):
            if self._seen.get(row.id) != row.sequence:
                with suppress(LogDamaged, Conflict):
                    yield from self._try_again(row)
        self._seen, self._looks_at = {row.id: row.sequence for row in rows}, now + _LOOK_SECONDS
        return None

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
