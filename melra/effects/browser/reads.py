"""Waiting, scrolling and screenshots."""

import asyncio
import struct

import msgspec
from playwright.async_api import ElementHandle, FloatRect

from melra.effects import artifacts
from melra.effects.browser.faults import NotYet, place
from melra.effects.browser.job import Job
from melra.effects.browser.model import BrowserOperation
from melra.effects.browser.scripts import checked, script
from melra.effects.browser.session import Session
from melra.effects.browser.tab import Tab
from melra.effects.browser.targets import find, matches
from melra.effects.cutting import CutText
from melra.evidence.lookup import Result

_MAX_SIDE_PIXELS = 16_384
_PNG_SIDES = struct.Struct(">16xII")
_LARGEST: FloatRect = {"x": 0, "y": 0, "width": _MAX_SIDE_PIXELS, "height": _MAX_SIDE_PIXELS}


class _Extent(msgspec.Struct):
    top: int
    max: int


async def wait(session: Session, job: Job) -> Result:
    operation, tab = job.operation, session.tab
    if operation.url_contains and operation.url_contains not in tab.url:
        message = f"the page is at {place(tab.url)}, and its URL lacks `urlContains`"
        raise NotYet("browser_wait_timeout", message, url=tab.shown_url)
    state = operation.state or "visible"
    if operation.target or operation.value:
        is_there = await _is_there(tab, operation, visible=state in ("visible", "hidden"))
        if is_there != (state in ("visible", "attached")):
            what = "the text of `value`" if operation.value else "`target`"
            raise NotYet("browser_wait_timeout", f"{what} is not {state}")
    return {}


async def _is_there(tab: Tab, operation: BrowserOperation, *, visible: bool) -> bool:
    text = operation.value
    if operation.target is None:
        return any(await tab.in_frames(lambda frame: frame.evaluate(script("documentShows"), text)))
    found = await matches(tab, operation.target, loosely=True, visible=visible)
    if not text:
        return bool(found)
    return any([await each.evaluate_all(script("anyShows"), text) for each, _ in found])


async def scroll(session: Session, job: Job) -> Result:
    """The page, or the inside of the target. `into_view` brings the target itself into view."""
    operation, tab = job.operation, session.tab
    direction = operation.direction or ("into_view" if operation.target else "down")
    target = await find(tab, operation.target, loosely=True) if operation.target else None
    if target and direction == "into_view":
        await target.scroll_into_view_if_needed()
        return {"scroll": msgspec.to_builtins(await _extent(await _root(tab)))}
    scroller = target or await _root(tab)

    async def destination() -> int:
        now = await _extent(scroller)
        ends = {"top": 0, "bottom": now.max}
        return ends.get(direction, now.top + operation.pixels * (-1 if direction == "up" else 1))

    await scroller.evaluate(script("scrollTo"), await session.once(job, destination))
    return {"scroll": msgspec.to_builtins(await _extent(scroller))}


async def screenshot(session: Session, job: Job) -> Result:
    operation, tab = job.operation, session.tab
    if operation.target:
        image = await (await find(tab, operation.target, loosely=True)).screenshot()
    else:
        image = await tab.page.screenshot(full_page=operation.full_page, clip=_LARGEST)
    where = job.workspace, job.attempt.task_id, "screenshot.png"
    saved = await asyncio.to_thread(artifacts.save, *where, [image])
    if not operation.target and max(_PNG_SIDES.unpack_from(image)) >= _MAX_SIDE_PIXELS:
        why = f"is of a picture that was cut at {_MAX_SIDE_PIXELS:,} pixels; give a `target`"
        saved["path"] = CutText(saved["path"], why)
    return saved


async def _root(tab: Tab) -> ElementHandle:
    if root := await tab.page.query_selector(":root"):
        return root
    raise NotYet("browser_no_page", "the page is empty")


async def _extent(scroller: ElementHandle) -> _Extent:
    return checked(await scroller.evaluate(script("scrollExtent")), _Extent)
