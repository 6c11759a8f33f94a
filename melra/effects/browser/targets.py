"""Finding the one element that a target means, in whichever frame it is."""

import re
from functools import reduce
from typing import Any

from playwright.async_api import ElementHandle, Error, Frame, FrameLocator, Locator

from melra.effects.browser.faults import NotYet, PageError
from melra.effects.browser.model import PageTarget
from melra.effects.browser.observing import INTO_FRAME, Element, path_to, shown
from melra.effects.browser.scripts import checked, script
from melra.effects.browser.tab import Tab
from melra.errors import MelraError
from melra.evidence.lookup import Result

_Scope = Frame | FrameLocator

_MAX_CANDIDATES = 5
_NAMED_BY_CONTENT = ("button", "link", "menuitem", "option", "tab")
_QUOTED_OR_STEP = re.compile(rf"""\\.|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|({INTO_FRAME})""")
_SYNTAX_ERROR = re.compile("while parsing|Unknown engine|not a valid|Malformed|InvalidSelector")


async def find(
    tab: Tab,
    target: PageTarget,
    *,
    loosely: bool = False,
    hidden_too: bool = False,
    where: str = "target",
) -> ElementHandle:
    """Hidden elements count only if none is visible. `where` is its place in the operation."""
    found = await matches(tab, target, loosely=loosely, visible=True)
    if not found:
        found = await matches(tab, target, loosely=loosely, visible=False)
        if found and not hidden_too:
            raise NotYet("browser_target_hidden", f"`{where}` is in the page, but hidden")
    if not found:
        remedy = "`inspect` lists the page's elements"
        if not loosely and (target.name or target.text):
            remedy += ", and a change needs the whole name or text"
        raise NotYet("browser_target_not_found", f"nothing fits `{where}`; {remedy}")
    if (count := sum(number for _, number in found)) > 1:
        remedy = "name one by its selector, from the result's `elements` or from `inspect`"
        message = f"{count} elements fit `{where}`; {remedy}"
        raise PageError("browser_target_ambiguous", message, elements=await _candidates(tab, found))
    handles = await found[0][0].element_handles()
    if len(handles) != 1:
        raise NotYet("browser_target_not_found", f"what fits `{where}` keeps changing")
    is_by_text = target.text and not (target.selector or target.role or target.name)
    if is_by_text and not loosely and await handles[0].evaluate(script("isPartOfLabel")):
        message = f"`{where}` is only part of a control's text, and a change needs the whole"
        raise NotYet("browser_target_not_found", message)
    return handles[0]


async def matches(
    tab: Tab, target: PageTarget, *, loosely: bool, visible: bool
) -> list[tuple[Locator, int]]:
    """With their counts. `loosely` lets part of a name or text do, if nothing has it whole."""
    try:
        found = await _search(tab, target, exact=True, visible=visible)
        if not found and loosely and (target.name or target.text):
            found = await _search(tab, target, exact=False, visible=visible)
    except Error as error:
        if _SYNTAX_ERROR.search(error.message):
            message = "a target's `selector` is not CSS; `inspect` gives one for each element"
            raise MelraError("browser_selector_invalid", message) from None
        raise
    return found


async def _search(
    tab: Tab, target: PageTarget, *, exact: bool, visible: bool
) -> list[tuple[Locator, int]]:
    *frames, selector = _steps(target.selector or "")

    async def search(scope: _Scope) -> tuple[Locator, int]:
        locator = _locate(scope, selector, target, exact=exact, visible=visible)
        return locator, await locator.count()

    if frames:
        scope: _Scope = tab.page.main_frame
        for frame in filter(None, frames):
            scope = scope.frame_locator(frame)
        found = [await search(scope)]
    else:
        found = await tab.in_frames(search)
    return [(locator, count) for locator, count in found if count]


def _steps(selector: str) -> list[str]:
    """Splits it at each `>>>` that is not inside quotes."""
    marks = [each.span() for each in _QUOTED_OR_STEP.finditer(selector) if each[1]]
    starts, ends = [0, *(end for _, end in marks)], [*(start for start, _ in marks), None]
    steps = [selector[start:end].strip() for start, end in zip(starts, ends, strict=True)]
    if selector and not steps[-1]:
        raise MelraError("browser_selector_invalid", "a target's `selector` names no element")
    return steps


def _locate(
    scope: _Scope, selector: str, target: PageTarget, *, exact: bool, visible: bool
) -> Locator:
    def by_role(role: Any) -> Locator:
        return scope.get_by_role(role, name=target.name, exact=exact, include_hidden=not visible)

    tests = [scope.locator(selector)] if selector else []
    if target.role:
        tests.append(by_role(target.role))
    elif target.name:
        labelled = (scope.get_by_label, scope.get_by_placeholder)
        named = [by(target.name, exact=exact) for by in labelled]
        tests.append(reduce(Locator.or_, [*named, *map(by_role, _NAMED_BY_CONTENT)]))
    if target.text and not tests:
        located = scope.get_by_text(target.text, exact=exact)
    else:
        text = _whole(target.text) if target.text and exact else target.text
        located = reduce(Locator.and_, tests).filter(has_text=text)
    return located.locator("visible=true") if visible else located


def _whole(text: str) -> re.Pattern[str]:
    return re.compile(r"^\s*" + r"\s+".join(map(re.escape, text.split())) + r"\s*$")


async def _candidates(tab: Tab, found: list[tuple[Locator, int]]) -> list[Result]:
    some = [locator.nth(n) for locator, count in found for n in range(min(count, _MAX_CANDIDATES))]
    described = []
    for locator in some[:_MAX_CANDIDATES]:
        for handle in await locator.element_handles():
            element = checked(await handle.evaluate(script("describe")), Element)
            path = await path_to(await handle.owner_frame() or tab.page.main_frame)
            element.selector = path + element.selector
            described.append(shown(element))
    return described
