"""The course of every action: check the page, act, let it settle, and say what is there.

A change is aimed first, as often as it takes, and that does nothing to the page but scroll it and
move the pointer. Then it passes its point of no return, and is fired once.
"""

from collections.abc import Awaitable, Callable
from functools import partial

from melra.effects.browser import changes, files, navigation, reads
from melra.effects.browser.aiming import Fire
from melra.effects.browser.faults import PageError, Unfinished, place
from melra.effects.browser.job import Job
from melra.effects.browser.observing import list_tabs, observe
from melra.effects.browser.session import Session
from melra.effects.browser.settling import settle
from melra.effects.browser.submissions import worst
from melra.effects.browser.targets import find
from melra.effects.cutting import marked
from melra.errors import MelraError
from melra.evidence.lookup import Result
from melra.evidence.statuses import was_refused
from melra.urls import as_sent, fault_in, without_query

# These go somewhere, and are not tried again within an attempt.
_MOVES: dict[str, Callable[[Session, Job], Awaitable[None]]] = {
    "navigate": navigation.navigate,
    "back": partial(navigation.travel, steps=-1),
    "forward": partial(navigation.travel, steps=1),
    "reload": partial(navigation.travel, steps=0),
    "tab_new": navigation.open_tab,
    "tab_switch": navigation.switch_tab,
}
_LOOKS: dict[str, Callable[[Session, Job], Awaitable[Result]]] = {
    "wait": reads.wait,
    "scroll": reads.scroll,
    "screenshot": reads.screenshot,
}
_AIMS: dict[str, Callable[[Session, Job], Awaitable[Fire]]] = {
    "click": changes.click,
    "type": changes.type_text,
    "fill_form": changes.fill_form,
    "select": changes.select,
    "press": changes.press,
    "close": changes.close,
    "upload": files.upload,
    "download": files.download,
}
_ABOUT_TABS = ("tabs", "tab_new", "tab_switch", "close")
_NEEDING_NO_PAGE = (*_MOVES, *_ABOUT_TABS)
_NEEDING_NO_REST = ("inspect", "screenshot", "tabs", "tab_switch", "close")


async def carry_out(session: Session, job: Job) -> Result:
    action = job.operation.action
    session.prepare_for(job)
    _check_page(session, job)
    loads = {tab: tab.loads for tab in session.tabs}
    try:
        done = await (_change if job.operation.is_change else _read)(session, job)
        if action == "close" and not session.is_open:
            closed = {"success": True, "untrusted": True, "tabs": []}
            return marked(closed | session.happenings.take())
        if action not in _NEEDING_NO_REST:
            done["settled"] = await _rest(session, job)
        seen = await job.persist(partial(_look, session, job))
        landing = _landing(session) if session.tab.loads > loads.get(session.tab, 0) else {}
        trouble = worst(landing, session.submissions.verdict())
    finally:
        session.accepts_dialogs = False
        session.submissions.end()
    done = done | trouble if trouble.get("inconclusive") else trouble | done
    happened = session.happenings.take() | session.announcement()
    return marked({"success": "error" not in done, "untrusted": True, **seen, **done, **happened})


async def _read(session: Session, job: Job) -> Result:
    if move := _MOVES.get(job.operation.action):
        await move(session, job)
    elif look := _LOOKS.get(job.operation.action):
        return await job.persist(partial(look, session, job))
    return {}


async def _change(session: Session, job: Job) -> Result:
    tab = session.tab
    if job.operation.action != "close":
        await session.resends.watch(tab)
    fire = await job.persist(partial(_AIMS[job.operation.action], session, job))
    # The tab may have closed, or its page moved on, while the target was awaited.
    if session.tab is not tab:
        raise MelraError("browser_no_page", "the tab has closed itself; `tabs` lists the others")
    _check_page(session, job)
    job.begin()
    session.prepare_to_fire(job)
    try:
        return await fire() or {}
    except Unfinished as unfinished:
        is_entry = job.operation.action in ("type", "fill_form", "select")
        return {"error": str(unfinished), **({"verbatim": False} if is_entry else {})}


async def _rest(session: Session, job: Job) -> bool:
    """Settling soon gives up, but what a change has submitted is awaited for as long as it may."""
    rest = partial(settle, session.tab, session.traffic, job.operation)
    if not job.operation.is_change:
        return await rest()
    is_settled = False

    async def see_through() -> None:
        nonlocal is_settled
        is_settled = await rest()
        # An answer may lead to the next request, as a token does to a payment.
        while session.submissions.are_awaited:
            await session.submissions.answered()
            is_settled = await rest()

    return await job.wait_out(see_through()) and is_settled


async def _look(session: Session, job: Job) -> Result:
    operation, root = job.operation, None
    if operation.action == "inspect" and operation.target:
        root = await find(session.tab, operation.target, loosely=True)
    seen = await observe(session.tab, operation, root)
    if operation.action in _ABOUT_TABS or len(session.tabs) > 1:
        seen["tabs"] = await list_tabs(session)
    return seen


def _check_page(session: Session, job: Job) -> None:
    operation, tab = job.operation, session.tab
    if operation.action == "close" and operation.tab_index is not None:
        tab = session.tab_at(operation.tab_index)
    if tab.is_blank and operation.action not in _NEEDING_NO_PAGE:
        raise MelraError("browser_no_page", "the tab is blank, or failed to load; `navigate` first")
    if operation.opens_page or (operation.guard is None and not operation.exact_url):
        return
    if operation.guard is None:
        message = "`exactUrl` has no `url` to go by, as when no page was open at planning"
    elif not _is_at(tab.url, operation.guard, exactly=operation.exact_url):
        wanted = without_query(operation.guard)
        if operation.exact_url:
            wanted += ", with its query and fragment"
        message = (
            f"the page, on {place(tab.url)}, is not where `url` says that it must be: {wanted}"
        )
    else:
        return
    raise PageError("browser_page_mismatch", message, url=tab.shown_url)


def _is_at(url: str, guard: str, *, exactly: bool) -> bool:
    if not exactly:
        url = url.partition("?")[0]
        return not fault_in(url) and without_query(url) == without_query(guard)
    has_same_fragment = url.partition("#")[2] == guard.partition("#")[2]
    return has_same_fragment and not fault_in(url) and as_sent(url) == as_sent(guard)


def _landing(session: Session) -> Result:
    """What went wrong with a load. `inconclusive` if the server may have acted all the same."""
    tab = session.tab
    if tab.shows_error and (known := session.happenings.verdict_on(tab.asked_for)):
        return known
    if tab.status and tab.status >= 400:
        return {
            "error": f"the server answered {tab.status}",
            "inconclusive": not was_refused(tab.status),
        }
    if tab.shows_error:
        return {"error": navigation.load_failure(session).message, "inconclusive": True}
    return {}
