"""Typing into one field, key by key, for only as long as it has the focus."""

import asyncio

import msgspec
from playwright.async_api import Error, JSHandle, Keyboard

from melra.effects.browser.aiming import Control
from melra.effects.browser.faults import Unfinished
from melra.effects.browser.model import BrowserOperation
from melra.effects.browser.scripts import checked, script
from melra.evidence.lookup import Result


class _Typed(msgspec.Struct, rename="camel"):
    text: str
    has_changed: bool  # at any time, since a field of tags empties itself
    has_strayed: bool  # a key was on its way elsewhere, and was swallowed


async def focus(control: Control) -> None:
    """Part of the change, since the field that loses the focus may save itself."""
    await control.handle.focus()
    if not await control.handle.evaluate(script("hasFocus")):
        raise Unfinished(f"`{control.where}` did not keep the focus, so no key was pressed in it")


async def type_into(
    control: Control, text: str, keyboard: Keyboard, operation: BrowserOperation
) -> Result:
    handle = control.handle
    before = checked(await handle.evaluate(script("textIn")), str)
    await handle.select_text(force=True)
    await focus(control)
    follower = await handle.evaluate_handle(script("follow"))
    if before:
        await keyboard.press("Delete" if operation.clear_first else "ArrowRight")
        if text:
            await _ask(follower, "rebase")
    sent = await _send(text, keyboard, follower, operation.delay_ms)
    ending = await _ask(follower, "end")
    typed = None if ending is None else checked(ending, _Typed)
    if sent < len(text) or (typed and typed.has_strayed):
        sent = max(0, sent - bool(typed and typed.has_strayed))
        progress = f"after {sent} of {len(text)} characters, and the rest was not typed"
        raise Unfinished(f"`{control.where}` lost the focus {progress}")
    if typed is None:  # the last key has sent the page elsewhere
        return {"verbatim": False}
    is_verbatim = typed.text == (text if operation.clear_first else before + text)
    if not (is_verbatim or typed.has_changed):
        raise Unfinished(f"`{control.where}` took none of the value")
    return {"verbatim": is_verbatim}


async def _send(text: str, keyboard: Keyboard, follower: JSHandle, delay_ms: int) -> int:
    """One call for each character, so that a cancel stops the typing. Gives how many were sent."""
    for sent, character in enumerate(text):
        if await _ask(follower, "look") is not True:
            return sent
        # As keys, Enter might send the form, and Tab would leave the field.
        await (keyboard.insert_text if character in "\n\t" else keyboard.type)(character)
        await asyncio.sleep(delay_ms / 1000)
    return len(text)


async def _ask(follower: JSHandle, method: str) -> object:
    """None once its document has gone."""
    try:
        return await follower.evaluate(f"(follower) => follower.{method}()")
    except Error:
        return None
