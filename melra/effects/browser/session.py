"""One isolated browser context, with its proxy and its tabs."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from typing import Any, TypeVar

from playwright.async_api import BrowserContext, Dialog, Download, Error, Page

from melra.effects.browser.faults import session_lost
from melra.effects.browser.happenings import Happenings
from melra.effects.browser.job import GRACE_MS, Job
from melra.effects.browser.launching import Launcher
from melra.effects.browser.proxy import Network, Proxy
from melra.effects.browser.recent import Recent
from melra.effects.browser.resending import Resends
from melra.effects.browser.settings import BrowserSettings
from melra.effects.browser.settling import Traffic
from melra.effects.browser.submissions import Submissions
from melra.effects.browser.tab import Tab, answers
from melra.effects.browser.tunnel import Tunnel
from melra.effects.http.destination import Destination
from melra.errors import MelraError
from melra.evidence.lookup import Result
from melra.policy.model import Policy

T = TypeVar("T")

_MAX_REMEMBERED = 100
_ANY_URL = "http://localhost"


class Session:
    """It opens and closes in a task of its own, which no action's timeout can leave half done."""

    _context: BrowserContext

    def __init__(
        self,
        settings: BrowserSettings,
        launcher: Launcher,
        policy: Callable[[], Policy],
        network: Network,
    ) -> None:
        self.settings = settings
        self.happenings = Happenings()
        self.traffic = Traffic()
        self.submissions = Submissions(self.happenings)
        self.tabs: list[Tab] = []  # in the order in which they were opened
        self.accepts_dialogs = False
        self.wanted_download: asyncio.Future[Download] | None = None
        self._launcher = launcher
        self._policy = policy
        self._proxy = Proxy(policy, self.happenings.note_failure, self._is_resend, network)
        self.resends = Resends()
        self._current: Tab | None = None
        self._adding = asyncio.Lock()
        self._remembered = Recent[str, Any](_MAX_REMEMBERED)
        self._is_announced = False
        self._opened: asyncio.Future[None] = asyncio.Future()
        self._ending = asyncio.Event()
        self._life = asyncio.create_task(self._live())

    @property
    def is_ending(self) -> bool:
        return self._ending.is_set()

    @property
    def is_open(self) -> bool:
        return bool(self.tabs) and not self.is_ending

    @property
    def tab(self) -> Tab:
        """The one that actions apply to. When it closes, the newest takes its place."""
        if not self.is_open:
            raise session_lost()
        return self._current if self._current and self._current in self.tabs else self.tabs[-1]

    async def ready(self) -> None:
        await asyncio.shield(self._opened)
        try:
            # If Playwright's own driver has died, no event has said so.
            await self._context.cookies(_ANY_URL)
        except Exception:
            self.end()
        if not self.is_open:
            raise session_lost()

    def end(self) -> None:
        self._proxy.cut()
        self._ending.set()

    async def close(self) -> None:
        self.end()
        await asyncio.wait([self._life])

    def when_ended(self, callback: Callable[[], None]) -> None:
        self._life.add_done_callback(lambda _: callback())

    def prepare_for(self, job: Job) -> None:
        # The job's own limit comes first. This one ends a call that the job has given up on.
        self._context.set_default_timeout(job.operation.timeout_ms + 2 * GRACE_MS)
        self.traffic.forget()
        self.happenings.forget_failures()
        if job.operation.opens_page:
            self._proxy.permits_resending = True
            self.resends.forget()

    def prepare_to_fire(self, job: Job) -> None:
        self.traffic.forget()
        self.submissions.begin(self.tab)
        self.accepts_dialogs = job.operation.accept_dialogs
        # Until the next page, since what a change sends may be slower than the change.
        self._proxy.permits_resending = False

    def announcement(self) -> Result:
        """Tells the first result that nothing from before is here."""
        was_announced, self._is_announced = self._is_announced, True
        if was_announced or self.settings.cdp_endpoint:
            return {"newSession": not was_announced}
        return {"newSession": True, "sandboxed": self._launcher.is_sandboxed}

    async def once(self, job: Job, decide: Callable[[], Awaitable[T]]) -> T:
        """What a task decided on its first attempt, so that a retry does not go twice as far."""
        if (task_id := job.attempt.task_id) not in self._remembered:
            self._remembered[task_id] = await decide()
        decided: T = self._remembered[task_id]
        return decided

    def tab_at(self, index: int) -> Tab:
        if index >= len(self.tabs):
            message = f"there is no tab {index}; the last is {len(self.tabs) - 1}"
            raise MelraError("browser_tab_not_found", message)
        return self.tabs[index]

    async def switch_to(self, tab: Tab) -> None:
        self._current = tab
        await tab.page.bring_to_front()

    async def new_tab(self) -> Tab:
        if len(self.tabs) >= self.settings.max_tabs:
            raise MelraError("browser_tab_limit", f"{len(self.tabs)} tabs are open; `close` one")
        async with self._adding:
            return await self._adopt(await self._context.new_page())

    async def _is_resend(self, tunnel: Tunnel, destination: Destination) -> bool:
        # The process that keeps cookies also sends requests, so this waits for its reports so far.
        await answers(self._context.cookies(_ANY_URL))
        return self.resends.may_be_in(tunnel, destination)

    async def _live(self) -> None:
        try:
            async with AsyncExitStack() as cleanup:
                cleanup.callback(self._proxy.close)
                await self._open(cleanup)
                self._opened.set_result(None)
                await self._ending.wait()
        except Exception as error:
            if not self._opened.done():
                self._opened.set_exception(error)
        finally:
            self.end()

    async def _open(self, cleanup: AsyncExitStack) -> None:
        port = await self._proxy.listen()
        if self.settings.har_replay:
            self._proxy.cut()
        context = self._context = await self._launcher.open_context(port, cleanup)
        self._current = await self._adopt(
            next(iter(context.pages), None) or await context.new_page()
        )
        self.traffic.watch(context)
        self.submissions.watch(context)
        context.on("page", self._meet_page)
        context.on("dialog", self._answer)
        context.on("close", lambda _: self.end())

    async def _adopt(self, page: Page) -> Tab:
        page.on("download", self._meet_download)
        # What the page held is gone, and the next action must not fall on another tab.
        page.on("crash", lambda _: self.end())
        tab = await Tab.of(page)
        if not page.is_closed():
            self.tabs.append(tab)
            page.on("close", lambda _: self._drop(tab))
        return tab

    def _drop(self, tab: Tab) -> None:
        self.tabs.remove(tab)
        if not self.tabs:
            self.end()

    async def _meet_page(self, page: Page) -> None:
        # Playwright would raise a listener's error from its next call, whoever's that was.
        with self.traffic.busy(), suppress(Error, MelraError):
            async with self._adding:
                if any(tab.page is page for tab in self.tabs):
                    return
                is_kept = self._allows_popups() and len(self.tabs) < self.settings.max_tabs
                self.happenings.note_popup(page.url, len(self.tabs) if is_kept else None)
                if is_kept:
                    self._current = self.tab
                    await self._adopt(page)
                    return
            await page.close()

    def _allows_popups(self) -> bool:
        try:
            return self._policy().popups == "allow"
        except MelraError:
            return False

    async def _answer(self, dialog: Dialog) -> None:
        """A question is answered with OK only on behalf of a change, which has been approved."""
        is_question = dialog.type in ("confirm", "prompt")
        accepts = self.accepts_dialogs or not is_question
        self.happenings.note_dialog(dialog.type, dialog.message, accepts)
        with suppress(Error):
            await (dialog.accept(dialog.default_value) if accepts else dialog.dismiss())

    async def _meet_download(self, download: Download) -> None:
        if self.wanted_download and not self.wanted_download.done():
            self.wanted_download.set_result(download)
            return
        self.happenings.note_discarded(download.suggested_filename)
        with suppress(Error):
            await download.cancel()
            await download.delete()
