"""The parts that one engine's work shares."""

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Self, TypeVar

from msgspec import structs

from melra.core.values import Mode
from melra.effects.attempt import Tenant
from melra.effects.python.context import STAND_IN, StandIn
from melra.engine.blocking import WaitingThread
from melra.engine.boundaries import Observer
from melra.engine.committer import Committer
from melra.engine.jobs import Job, Wait
from melra.engine.masking import Masker
from melra.engine.monitors import Monitors
from melra.engine.options import Options
from melra.engine.scheduler import Scheduler
from melra.engine.settings import Settings
from melra.engine.watcher import Watcher
from melra.log.opening import create_store, open_journal, store_exists
from melra.loops import context_for_a_thread, own_loop

if TYPE_CHECKING:
    from melra.effects.registry import Adapters
    from melra.engine.checker import EvidenceChecker
    from melra.engine.granter import Granter
    from melra.engine.policies import Policies

T = TypeVar("T")
_DERIVED_ROWS_SECONDS = 0.05
_UNSAFE = (
    "melra: warning: --unsafe-local (MELRA_UNHINGED) is on. No policy, approval, evidence rule or "
    "sandbox applies, and files outside the workspace can be changed."
)


@cache
def _warn_once() -> None:
    with suppress(OSError):
        print(_UNSAFE, file=sys.stderr)


class Runtime:
    """`long_lived` is false for a one-shot command, which cannot keep a background job.
    One that `serves` acts for clients, and so calls only the steps that are exposed.

    What only executing needs is imported on first use, so that looking stays quick.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        long_lived: bool = False,
        serves: bool = False,
        observer: Observer | None = None,
    ) -> None:
        self.settings = settings
        self.serves = serves
        self.checker: tuple[str, EvidenceChecker] | None = None  # for steps, by its workspace
        self._long_lived = long_lived
        self.observer = observer
        self.monitors = Monitors()
        self.stand_in: StandIn | None = None
        if settings.mode is Mode.UNSAFE_LOCAL:
            _warn_once()
        self._open()

    def ensure_store(self) -> None:
        """Until this is called, a home with no store reads as empty and is left untouched."""
        if not self.journal.is_stored:
            create_store(self.settings.location)
            self.journal.close()
            self._open()

    def notice_store(self) -> bool:
        """Opens the store if another process has made it since. Says whether there is one."""
        if not self.journal.is_stored and store_exists(self.settings.location):
            self.ensure_store()
        return self.journal.is_stored

    @cached_property
    def policies(self) -> "Policies":
        from melra.engine.policies import Policies

        policies = Policies(self.settings)
        if self.serves:
            # No later change of directory or policy may move what clients can see.
            workspace = Path(policies.root_for_new_work())
            return Policies(replace(self.settings, workspace=workspace))
        return policies

    @cached_property
    def adapters(self) -> "Adapters":
        from melra.effects.registry import make_adapters

        return make_adapters(
            long_lived=self._long_lived,
            broker=self.policies.broker,
            journal=lambda: self.journal,
        )

    @cached_property
    def granter(self) -> "Granter":
        from melra.engine.granter import Granter

        with self.journal.lock:  # Two threads may come here at once.
            made: Granter = vars(self).get("granter") or vars(self).setdefault(
                "granter", Granter(self)
            )
        return made

    def for_caller(self, options: Options, thread: WaitingThread | None = None) -> Options:
        """The user's code is to see the context of whoever calls this."""
        context = context_for_a_thread()
        context.run(STAND_IN.set, self.stand_in)
        loop = options.loop or own_loop(context)
        return structs.replace(options, context=context, loop=loop, thread=thread)

    def wait_for(self, job: Callable[[Options], Job[T]], options: Options) -> T:
        """Runs the job, and lends it this thread for a plain body."""
        thread = WaitingThread(self.scheduler)
        return thread.wait_for(job(self.for_caller(options, thread)), options.interruption)

    def release(self, tenant: Tenant) -> None:
        for adapter in self._adapters_in_use().values():
            adapter.release(tenant)

    def close(self) -> None:
        if granter := vars(self).get("granter"):
            granter.close()
        for adapter in self._adapters_in_use().values():
            adapter.close()
        self.journal.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        at: TracebackType | None,
    ) -> None:
        self.close()

    def _adapters_in_use(self) -> "Adapters":
        return dict(vars(self).get("adapters", {}))

    def _open(self) -> None:
        self.journal = open_journal(self.settings.location)
        self.committer = Committer(self.journal, self.observer, Masker(), self.monitors)
        self.scheduler = self._new_scheduler()
        self.watcher = Watcher(self.journal, self.scheduler)
        self.committer.announce = self.watcher.announce
        self.committer.on_behind = lambda: self.scheduler.spawn(_write_derived_rows(self.committer))

    def _new_scheduler(self) -> Scheduler:
        return Scheduler(self.committer.commit_together)


def _write_derived_rows(committer: Committer) -> Job[None]:
    yield Wait(None, _DERIVED_ROWS_SECONDS)
    committer.write_derived_rows()
