"""Giving a value to a field. Each function checks that it can be done, and returns the doing."""

import asyncio
import re
from collections.abc import Sequence

from playwright.async_api import Error, Keyboard

from melra.effects.browser.aiming import Control, Fire, click_once, reach
from melra.effects.browser.faults import NotYet
from melra.effects.browser.model import BrowserOperation
from melra.effects.browser.scripts import checked, script
from melra.errors import MelraError
from melra.evidence.lookup import Result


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

    async def pick() -> Result:
        # Which keys set a date depends on the locale.
        await handle.fill(text, force=True)
        return {"verbatim": await _holds(control, text)}

    async def type_in() -> Result:
        before = checked(await handle.evaluate(script("textIn")), str)
        await handle.select_text(force=True)
        await focus(control)
        if before:
            await keyboard.press("Delete" if operation.clear_first else "ArrowRight")
        await _keystrokes(keyboard, text, operation.delay_ms)
        wanted = text if operation.clear_first else before + text
        return {"verbatim": await _holds(control, wanted)}

    return pick if control.kind == "picker" else type_in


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

    async def choose() -> None:
        await control.handle.select_option(index=indexes, force=True)

    return choose


async def ticking(control: Control, value: str) -> Fire:
    if value != "true" and (value != "false" or control.kind == "radio"):
        raise control.unsuitable('takes "true", or if it is a checkbox "false"')
    await reach(control.aimed_at, control.where)

    async def tick() -> Result:
        wanted = value == "true"
        if await control.handle.is_checked() != wanted:
            await click_once(control.aimed_at)
        return {"verbatim": await control.handle.is_checked() == wanted}

    return tick


async def focus(control: Control) -> None:
    """Part of the change, since the field that loses the focus may save itself."""
    await control.handle.focus()
    if not await control.handle.evaluate(script("hasFocus")):
        message = f"`{control.where}` did not keep the focus, so no key was pressed in it"
        raise MelraError("browser_focus_lost", message)


async def _keystrokes(keyboard: Keyboard, text: str, delay_ms: int) -> None:
    """One call for each, so that a cancel stops the typing."""
    for character in text:
        # As keys, Enter might send the form, and Tab would leave the field.
        await (keyboard.insert_text if character in "\n\t" else keyboard.type)(character)
        await asyncio.sleep(delay_ms / 1000)


async def _holds(control: Control, wanted: str) -> bool:
    try:
        return bool(await control.handle.evaluate(script("textIn")) == wanted)
    except Error:  # the last key has sent the page elsewhere
        return False
