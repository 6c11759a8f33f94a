"""One action on its way: its time limit, and which side of the point of no return it is on."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from playwright.async_api import Error

from melra.core.values import Fault
from melra.effects.adapter import NoResult
from melra.effects.attempt import Attempt
from melra.effects.browser.faults import NotYet, PageError, fault_of, gist
from melra.effects.browser.model import DEFAULT_TIMEOUT_MS, BrowserOperation
from melra.workspace import Workspace

T = TypeVar("T")

# A target that turns up at the last moment must not leave its change in doubt for want of time.
GRACE_MS = 5000
_LOOK_AGAIN_SECONDS = 0.05


class Job:
    """It lives on the browser's event loop."""

    def __init__(self, operation: BrowserOperation, workspace: Workspace, attempt: Attempt) -> None:
        self.operation = operation
        self.workspace = workspace
        self.attempt = attempt
        self.has_begun = False
        self.was_cut_short = False
        self._limit: asyncio.Timeout | None = None
        self._deadline = 0.0
        # Time that was added for typing is not spent on waiting for the field.
        spare_ms = operation.timeout_ms - operation.typing_ms
        self._limit_ms = spare_ms if spare_ms >= DEFAULT_TIMEOUT_MS else operation.timeout_ms
        self._stop: Fault | None = None
        self._hindrance: NotYet | None = None

    @asynccontextmanager
    async def limited(self) -> AsyncIterator[None]:
        """Ends its block with TimeoutError when time is up, or when it is told to stop."""
        self._deadline = _now() + self._limit_ms / 1000
        limit = asyncio.timeout_at(0 if self._stop else self._deadline)
        try:
            async with limit as self._limit:
                yield
        finally:
            self._limit, self.was_cut_short = None, limit.expired()

    def stop(self, why: Fault) -> None:
        self._stop = self._stop or why
        if self._limit and not self._limit.expired():
            self._limit.reschedule(0)

    async def persist(self, look: Callable[[], Awaitable[T]]) -> T:
        """Looks again after NotYet, or if the page changes meanwhile. It must change nothing."""
        while True:
            try:
                found = await look()
            except NotYet as hindrance:
                self._hindrance = hindrance
            except Error as error:
                self._hindrance = NotYet("browser_error", gist(error))
            else:
                self._hindrance = None
                return found
            await asyncio.sleep(_LOOK_AGAIN_SECONDS)

    def begin(self) -> None:
        """The sync blocks the loop on purpose: nothing can come between it and the change."""
        if self._stop or self._limit is None or self._limit.expired():
            raise TimeoutError
        self.attempt.begin()
        self.has_begun = True
        self._deadline += (self.operation.timeout_ms - self._limit_ms) / 1000
        self._limit_ms = self.operation.timeout_ms
        grace_ms = min(GRACE_MS + self.operation.typing_ms, self._limit_ms)
        self._deadline = max(self._deadline, _now() + grace_ms / 1000)
        self._limit.reschedule(self._deadline)

    async def wait_out(self, waiting: Awaitable[object]) -> bool:
        """False if it has not ended by the deadline, and then there is still time to say so."""
        if self._limit and not (self._stop or self._limit.expired()):
            self._limit.reschedule(self._deadline + GRACE_MS / 1000)
        with suppress(TimeoutError):
            async with asyncio.timeout_at(self._deadline):
                await waiting
            return True
        return False

    def failure(self, error: Exception) -> NoResult:
        is_late = isinstance(error, TimeoutError)
        fault = self._why_unfinished() if is_late else fault_of(error)
        cause = self._hindrance if is_late else error
        partial = cause.partial if isinstance(cause, PageError) else None
        return NoResult(fault, no_effect=not self.has_begun, partial=partial)

    def _why_unfinished(self) -> Fault:
        waited = f"timeoutMs ({self._limit_ms})"
        if self._stop:
            return self._stop
        if self._hindrance:
            return Fault(self._hindrance.code, f"after {waited}, {self._hindrance.message}")
        return Fault("browser_timeout", f"`{self.operation.action}` did not end within {waited}")


def _now() -> float:
    return asyncio.get_running_loop().time()
