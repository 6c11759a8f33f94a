"""Going to a page. These are reads, which the engine repeats, so none may send a form again."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress

from playwright.async_api import Error, Route

from melra.effects.browser.faults import gist, place
from melra.effects.browser.job import Job
from melra.effects.browser.session import Session
from melra.effects.browser.tab import Tab, answers
from melra.errors import MelraError
from melra.urls import as_sent

_ERROR_PAGE_SECONDS = 2
_NO_ERROR_PAGE = "net::ERR_ABORTED"


async def navigate(session: Session, job: Job) -> None:
    assert job.operation.url is not None
    # As the policy saw it, and not as the browser might read the original.
    _, mark, fragment = job.operation.url.partition("#")
    url = as_sent(job.operation.url) + mark + fragment
    await _load(session, session.tab.page.goto(url, wait_until="domcontentloaded"))


async def travel(session: Session, job: Job, steps: int) -> None:
    """Through the tab's history. With no steps, it reloads."""
    tab = session.tab
    history = await tab.devtools.send("Page.getNavigationHistory")
    entries, here = history["entries"], history["currentIndex"]

    async def destination() -> int:
        there = here + steps
        if not 0 <= there < len(entries) or entries[there]["url"] == "about:blank":
            message = f"this tab has no page for `{job.operation.action}`; use `navigate`"
            raise MelraError("browser_no_history", message)
        return int(entries[there]["id"])

    is_there = await session.once(job, destination) == entries[here]["id"]
    go = tab.page.reload if is_there else tab.page.go_back if steps < 0 else tab.page.go_forward
    async with _sending_no_form(tab):
        await _load(session, go(wait_until="domcontentloaded"))


async def open_tab(session: Session, job: Job) -> None:
    async def blank_tab() -> Tab:
        is_unused = session.tab.is_blank and not session.tab.loads and len(session.tabs) == 1
        return session.tab if is_unused else await session.new_tab()

    await session.switch_to(await session.once(job, blank_tab))
    if job.operation.url:
        await navigate(session, job)


async def switch_tab(session: Session, job: Job) -> None:
    assert job.operation.tab_index is not None
    await session.switch_to(session.tab_at(job.operation.tab_index))


def load_failure(session: Session) -> MelraError:
    tab = session.tab
    if known := session.happenings.why_unreachable(tab.asked_for):
        return known
    why = f"the server answered {tab.status}" if tab.status else tab.load_error
    if session.settings.har_replay and not tab.status:
        why = "it is not in the recording"
    return MelraError("browser_load_failed", f"{place(tab.asked_for)} did not load ({why})")


async def _load(session: Session, loading: Awaitable[object]) -> None:
    tab = session.tab
    try:
        await loading
    except Error as error:
        if "Download is starting" in error.message:
            message = "that URL is a download, not a page; use `download` on a link to it, or http"
            raise MelraError("browser_load_failed", message) from None
        if "net::" not in error.message:
            raise MelraError("browser_load_failed", gist(error)) from None
        if _NO_ERROR_PAGE not in error.message:
            # The error page comes a moment later, and would interrupt the next load.
            with suppress(TimeoutError):
                async with asyncio.timeout(_ERROR_PAGE_SECONDS):
                    await tab.arrived.wait()
        raise load_failure(session) from None


@asynccontextmanager
async def _sending_no_form(tab: Tab) -> AsyncIterator[None]:
    """Stops any frame from loading by POST, which leaves that frame as it was."""
    was_stopped = False

    async def screen(route: Route) -> None:
        nonlocal was_stopped
        request = route.request
        with suppress(Error):
            if request.method == "GET" or not request.is_navigation_request():
                await route.fallback()
            else:
                was_stopped |= request.frame is tab.page.main_frame
                await route.abort("aborted")

    async def stop_screening() -> None:
        await tab.page.unroute("**/*", screen)
        await tab.devtools.send("Network.setBypassServiceWorker", {"bypass": False})
        await tab.devtools.send("Network.disable")

    try:
        # A service worker would take the request before it could be screened.
        await tab.devtools.send("Network.enable")
        await tab.devtools.send("Network.setBypassServiceWorker", {"bypass": True})
        await tab.page.route("**/*", screen)
        yield
    except MelraError:
        if not was_stopped:
            raise
        message = "that page is the answer to a form, which would be sent again; use `navigate`"
        raise MelraError("browser_resubmission_refused", message) from None
    except asyncio.CancelledError:
        # The load must be over before the screen is taken away.
        await tab.calm()
        raise
    finally:
        await answers(stop_screening())
