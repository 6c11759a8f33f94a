"""The thread that runs the browser. Actions come from any thread, and overlap on its loop."""

import asyncio
import concurrent.futures
import threading
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from melra.effects.adapter import NoResult
from melra.effects.attempt import INTERRUPTED, Attempt, Tenant
from melra.effects.browser.actions import carry_out
from melra.effects.browser.faults import SESSION_LOST, session_lost
from melra.effects.browser.job import Job
from melra.effects.browser.model import BrowserOperation
from melra.effects.browser.proxy import Network
from melra.effects.browser.session import Session
from melra.effects.browser.sessions import Sessions
from melra.effects.browser.settings import BrowserSettings
from melra.effects.http.connecting import CheckedNetwork
from melra.errors import MelraError
from melra.evidence.lookup import Result
from melra.policy.model import Policy
from melra.workspace import Workspace

_POLL_SECONDS = 0.02


class BrowserThread:
    def __init__(
        self,
        settings: BrowserSettings,
        policy: Callable[[], Policy],
        network: Network = CheckedNetwork,
    ) -> None:
        self._sessions = Sessions(settings, policy, network)
        self._jobs: dict[Job, asyncio.Task[Any]] = {}
        self._loop = asyncio.new_event_loop()
        # A call that was given up on fails later, and its text may quote what was typed.
        self._loop.set_exception_handler(lambda loop, context: None)
        self._closing = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="melra-browser", daemon=True)
        self._thread.start()

    def perform(
        self, operation: BrowserOperation, workspace: Workspace, attempt: Attempt
    ) -> Result:
        """However it ends, nothing more of the action can happen afterwards."""
        job = Job(operation, workspace, attempt)
        if reason := attempt.reason_to_stop():
            raise NoResult(reason, no_effect=True)
        performing = asyncio.run_coroutine_threadsafe(self._perform(job), self._loop)
        try:
            while not concurrent.futures.wait([performing], _POLL_SECONDS).done:
                if reason := attempt.reason_to_stop():
                    self._loop.call_soon_threadsafe(job.stop, reason)
        except BaseException:
            self._loop.call_soon_threadsafe(job.stop, INTERRUPTED)
            concurrent.futures.wait([performing])
            raise
        return performing.result()

    def url_of(self, tenant: Tenant, principal: str, workspace: Path) -> str | None:
        asking = self._sessions.url_of(tenant, principal, workspace)
        return asyncio.run_coroutine_threadsafe(asking, self._loop).result()

    def release(self, tenant: Tenant) -> None:
        asyncio.run_coroutine_threadsafe(self._sessions.release(tenant), self._loop).result()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        await self._closing.wait()
        for job in self._jobs:
            job.stop(INTERRUPTED)
        await asyncio.gather(*self._jobs.values(), return_exceptions=True)
        await self._sessions.close()

    async def _perform(self, job: Job) -> Result:
        session = None
        async with AsyncExitStack() as held:
            task = asyncio.current_task()
            assert task is not None
            self._jobs[job] = task
            held.callback(self._jobs.pop, job)
            try:
                async with job.limited():
                    session = await held.enter_async_context(self._sessions.use(job))
                    return await carry_out(session, job)
            except Exception as error:
                is_lost = session and not session.is_open and not isinstance(error, MelraError)
                failure = job.failure(session_lost() if is_lost else error)
                if session:
                    await _bring_to_rest(session, job)
                if job.operation.action == "tabs" and failure.fault.code == SESSION_LOST:
                    return {"success": True, "untrusted": True, "tabs": []}
                raise failure from None


async def _bring_to_rest(session: Session, job: Job) -> None:
    if job.has_begun:
        # A stalled page still has the input in its queue, and would act on it when it woke.
        await session.close()
    elif job.was_cut_short and session.is_open:
        await session.tab.calm()
