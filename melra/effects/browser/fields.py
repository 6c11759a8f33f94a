"""Giving a value to a field. Each function checks that it can be done, and returns the doing."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from playwright.async_api import Error, Keyboard

from melra.effects.browser.aiming import Control, Fire, click_once, reach
from melra.effects.browser.faults import NotYet, Unfinished
from melra.effects.browser.keystrokes import type_into
from melra.effects.browser.model import BrowserOperation
from melra.effects.browser.scripts import checked, script
from melra.evidence.lookup import Result

_CONFIRMING_LOOKS = 20
_LOOK_AGAIN_SECONDS = 0.05


async def entering(
    control: Control, text: str, keyboard: Keyboard, operation: BrowserOperation
) -> Fire:
    handle, text = control.handle, re.sub(r"\r\n?", "\n", text)
    if control.kind not in ("line", "lines", "picker"):
        raise control.unsuitable("does not take text; use `click`, `select` or `upload`")
    if control.kind == "line" and "\n" in text:
        raise control.unsuitable("takes one line, and the value has several; to submit, `press`")
    if control.kind == "picker" and not await handle.evaluate(script("suitsPicker"), text):
        raise control.unsuitable("takes only its standard form, such as 2030-01-31 for a date")
    if not await handle.is_editable():
        raise NotYet("browser_target_disabled", f"`{control.where}` is read-only")
    if await handle.evaluate(script("isInert")):
        raise NotYet("browser_target_obscured", f"`{control.where}` is behind a dialog")

    async def holds_it() -> bool:
        return bool(await handle.evaluate(script("textIn")) == text)

    async def pick() -> Result:
        # Which keys set a date depends on the locale.
        await handle.fill(text, force=True)
        return await _confirmed(control, holds_it)

    if control.kind == "picker":
        return pick
    return partial(type_into, control, text, keyboard, operation)


async def choosing(control: Control, wanted: Sequence[str]) -> Fire:
    if control.kind not in ("choice", "choices"):
        raise control.unsuitable("is not a <select>; `click` it, and then its option")
    if control.kind == "choice" and len(wanted) != 1:
        raise control.unsuitable("takes exactly one option")
    found = await control.handle.evaluate(script("optionIndexes"), list(wanted))
    indexes = checked(found, list[int])
    if -1 in indexes:
        message = f"`{control.where}` offers no such option; `inspect` lists those that it has"
        raise NotYet("browser_option_not_found", message)

    async def are_chosen() -> bool:
        return bool(await control.handle.evaluate(script("chosenIndexes")) == sorted(set(indexes)))

    async def choose() -> Result:
        await control.handle.select_option(index=indexes, force=True)
        return await _confirmed(control, are_chosen)

    return choose


async def ticking(control: Control, value: str) -> Fire:
    if value != "true" and (value != "false" or control.kind == "radio"):
        raise control.unsuitable('takes "true", or if it is a checkbox "false"')
    await reach(control.aimed_at, control.where)

    async def is_as_wanted() -> bool:
        return await control.handle.is_checked() == (value == "true")

    async def tick() -> Result:
        if not await is_as_wanted():
            await click_once(control.aimed_at)
        return await _confirmed(control, is_as_wanted)

    return tick


async def _confirmed(control: Control, holds_value: Callable[[], Awaitable[bool]]) -> Result:
    """A control that a script draws may take a moment to show its new value."""
    for _ in range(_CONFIRMING_LOOKS):
        try:
            if await holds_value():
                return {"verbatim": True}
        except Error:  # the page has answered by replacing it, or by going elsewhere
            return {"verbatim": False}
        await asyncio.sleep(_LOOK_AGAIN_SECONDS)
    raise Unfinished(f"`{control.where}` did not take the value")
