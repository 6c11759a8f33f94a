"""One tab: its frames, how its last load went, and stopping it when it stalls."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from playwright.async_api import CDPSession, Error, Frame, Page, Request, Response

from melra.effects.cutting import CutList, clip
from melra.urls import MAX_URL_CHARS

T = TypeVar("T")

_MAX_FRAMES = 30
_FRAMES_LEFT_OUT = f"lacks a frame that did not answer, or those after the first {_MAX_FRAMES}"
_INNER_FRAME_SECONDS = 2
_ANSWER_SECONDS = 2
_ERROR_PAGE = "chrome-error:"


class Tab:
    def __init__(self, page: Page, devtools: CDPSession) -> None:
        self.page = page
        self.devtools = devtools
        self.loads = 0  # that it has set out on
        self.status: int | None = None
        self.asked_for = page.url
        self.load_error: str | None = None
        self.arrived = asyncio.Event()  # its last load has ended on a page, if only an error page
        self.arrived.set()
        self._is_parsed = True
        page.on("domcontentloaded", self._on_parsed)
        page.on("request", self._on_request)
        page.on("response", self._on_response)
        page.on("requestfailed", self._on_failure)
        page.on("framenavigated", self._on_arrival)

    @classmethod
    async def of(cls, page: Page) -> "Tab":
        return cls(page, await page.context.new_cdp_session(page))

    @property
    def shows_error(self) -> bool:
        return self.page.url.startswith(_ERROR_PAGE)

    @property
    def is_blank(self) -> bool:
        return self.shows_error or self.page.url in ("", "about:blank")

    @property
    def url(self) -> str:
        return self.asked_for if self.shows_error else self.page.url

    @property
    def shown_url(self) -> str:
        return clip(self.url, MAX_URL_CHARS)

    async def in_frames(self, look: Callable[[Frame], Awaitable[T]]) -> list[T]:
        """The top frame's answer comes first. Another that is gone or silent is left out."""

        async def in_inner(frame: Frame) -> list[T] | None:
            try:
                async with asyncio.timeout(_INNER_FRAME_SECONDS):
                    return [await look(frame)]
            except Error:
                return []
            except TimeoutError:
                return None

        top = self.page.main_frame
        # One that has no URL has not loaded, and if it is lazy it never may.
        inner = [frame for frame in self.page.frames if frame is not top and frame.url]
        first, rest = await asyncio.gather(
            look(top), asyncio.gather(*map(in_inner, inner[:_MAX_FRAMES]))
        )
        found = [first, *(answer for some in rest for answer in some or ())]
        is_whole = len(inner) <= _MAX_FRAMES and None not in rest
        return found if is_whole else CutList(found, _FRAMES_LEFT_OUT)

    async def calm(self) -> None:
        """Ends a load or a script that would stall the next action as well."""
        if not self._is_parsed:
            await answers(self.devtools.send("Page.stopLoading"))
        if not await answers(self.page.evaluate("0")):
            await answers(self.devtools.send("Runtime.terminateExecution"))

    def _is_own_load(self, request: Request) -> bool:
        return request.is_navigation_request() and request.frame is self.page.main_frame

    def _on_request(self, request: Request) -> None:
        if self._is_own_load(request):
            self.loads += 1
            self.asked_for, self.status, self.load_error = request.url, None, None
            self.arrived.clear()
            self._is_parsed = False

    def _on_response(self, response: Response) -> None:
        if self._is_own_load(response.request):
            self.status = response.status

    def _on_failure(self, request: Request) -> None:
        if self._is_own_load(request):
            self.load_error = request.failure

    def _on_arrival(self, frame: Frame) -> None:
        if frame is self.page.main_frame:
            self.arrived.set()

    def _on_parsed(self, page: Page) -> None:
        self._is_parsed = True


async def answers(call: Awaitable[object]) -> bool:
    """For tidying up after a page that may be stalled or gone."""
    with suppress(Exception):
        async with asyncio.timeout(_ANSWER_SECONDS):
            await call
        return True
    return False
