"""Waiting until a page has done with an action: nothing awaited, and nothing changing."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from playwright.async_api import BrowserContext, Error, Frame, Page, Request

from melra.effects.browser.model import BrowserOperation
from melra.effects.browser.scripts import checked, script
from melra.effects.browser.tab import Tab

# The kinds whose arrival can change what a page says. A stream or a video never ends.
_AWAITED = ("document", "fetch", "script", "stylesheet", "xhr")


class Traffic:
    """What has been set going since the action began. An older long poll is not waited for."""

    def __init__(self) -> None:
        self.started = 0
        self._open: set[object] = set()
        self._is_idle = asyncio.Event()
        self._is_idle.set()

    def watch(self, context: BrowserContext) -> None:
        context.on("request", self._on_request)
        context.on("requestfinished", self._finish)
        context.on("requestfailed", self._finish)
        context.on("page", lambda page: page.on("close", self._on_close))

    def forget(self) -> None:
        self._open.clear()
        self._is_idle.set()

    @contextmanager
    def busy(self) -> Iterator[None]:
        self._start(work := object())
        try:
            yield
        finally:
            self._finish(work)

    async def idle(self) -> None:
        await self._is_idle.wait()

    def _on_request(self, request: Request) -> None:
        if request.resource_type in _AWAITED:
            self._start(request)

    def _on_close(self, page: Page) -> None:
        """Nothing more is said of a closed page's requests."""
        for request in [each for each in self._open if isinstance(each, Request)]:
            with suppress(Error):  # it has no frame
                if request.frame.page is page:
                    self._finish(request)

    def _start(self, work: object) -> None:
        self.started += 1
        self._open.add(work)
        self._is_idle.clear()

    def _finish(self, work: object) -> None:
        self._open.discard(work)
        if not self._open:
            self._is_idle.set()


async def settle(tab: Tab, traffic: Traffic, operation: BrowserOperation) -> bool:
    """False if the page was still busy after `settleTimeoutMs`."""
    until_still = partial(_until_still, operation)
    with suppress(TimeoutError):
        async with asyncio.timeout(operation.settle_timeout_ms / 1000):
            while not tab.page.is_closed():
                await traffic.idle()
                before = traffic.started
                with suppress(Error):  # its document has given way to another
                    await tab.in_frames(until_still)
                    if traffic.started == before:
                        break
            return True
    return False


async def _until_still(operation: BrowserOperation, frame: Frame) -> None:
    watch = await frame.evaluate_handle(script("watch"), operation.settle_timeout_ms)
    still_ms = 0.0
    while still_ms < operation.settle_quiet_ms:
        await asyncio.sleep((operation.settle_quiet_ms - still_ms) / 1000)
        still_ms = checked(await watch.evaluate("(watch) => watch.stillMs()"), float)
