"""Aiming the changes that are made with the pointer and the keyboard."""

import asyncio
from functools import partial

from melra.effects.browser import fields
from melra.effects.browser.aiming import (
    Fire,
    aim_at,
    captcha_refusal,
    click_once,
    control_of,
    reach,
)
from melra.effects.browser.faults import Unfinished
from melra.effects.browser.job import Job
from melra.effects.browser.keys import chord, foreign_key_events
from melra.effects.browser.keystrokes import focus
from melra.effects.browser.model import BrowserOperation, FormField
from melra.effects.browser.scripts import script
from melra.effects.browser.session import Session
from melra.effects.browser.tab import Tab
from melra.errors import MelraError
from melra.evidence.lookup import Result

_REDRAW_SECONDS = 3


async def click(session: Session, job: Job) -> Fire:
    handle = await aim_at(session.tab, job.operation.target)
    await reach(handle)
    return partial(click_once, handle)


async def type_text(session: Session, job: Job) -> Fire:
    operation, tab = job.operation, session.tab
    control = await control_of(await aim_at(tab, operation.target))
    return await fields.entering(control, operation.value or "", tab.page.keyboard, operation)


async def select(session: Session, job: Job) -> Fire:
    operation = job.operation
    control = await control_of(await aim_at(session.tab, operation.target))
    wanted = (operation.values or ()) if operation.value is None else (operation.value,)
    return await fields.choosing(control, wanted)


async def fill_form(session: Session, job: Job) -> Fire:
    """No field is touched until all of them are ready."""
    tab, operation = session.tab, job.operation
    places = {f"fields[{n}].target": field for n, field in enumerate(operation.fields or ())}
    first, *_ = [await _filling(tab, field, where, operation) for where, field in places.items()]

    async def aim_again(where: str, loads: int) -> Fire:
        """A field may redraw those after it, or change their options."""
        if tab.loads != loads or tab.page.is_closed():
            raise Unfinished(f"the page moved on before `{where}` was filled")
        filling = await _filling(tab, places[where], where, operation)
        return filling if tab.loads == loads else await aim_again(where, loads)

    async def fill() -> Result:
        loads, is_verbatim = tab.loads, True
        for number, where in enumerate(places):
            try:
                async with asyncio.timeout(_REDRAW_SECONDS):
                    filling = (
                        await job.persist(partial(aim_again, where, loads)) if number else first
                    )
            except (MelraError, TimeoutError):
                why = "could no longer be filled once the fields before it were"
                raise Unfinished(
                    f"`{where}` {why}; `inspect` shows the form as it is now"
                ) from None
            is_verbatim &= (await filling() or {})["verbatim"]
        return {"verbatim": is_verbatim}

    return fill


async def press(session: Session, job: Job) -> Fire:
    tab, key, control = session.tab, chord(job.operation.key or ""), None
    assert key is not None, "the model has checked it"
    if job.operation.target:
        control = await control_of(await aim_at(tab, job.operation.target))
        if not await control.handle.evaluate(script("canTakeFocus")):
            raise control.unsuitable("cannot have the focus; leave it out to press on the page")
    elif any(await tab.in_frames(lambda frame: frame.evaluate(script("focusIsInCaptcha")))):
        raise captcha_refusal()

    async def press_key() -> None:
        if control:
            await focus(control)
        for event in (events := foreign_key_events(key)):
            await tab.devtools.send("Input.dispatchKeyEvent", event)
        if not events:
            await tab.page.keyboard.press(key)

    return press_key


async def close(session: Session, job: Job) -> Fire:
    index = job.operation.tab_index
    tab = session.tab if index is None else session.tab_at(index)
    return session.close if session.tabs == [tab] else tab.page.close


async def _filling(tab: Tab, field: FormField, where: str, operation: BrowserOperation) -> Fire:
    control = await control_of(await aim_at(tab, field.target, where=where), where)
    if control.kind in ("choice", "choices"):
        return await fields.choosing(control, [field.value])
    if control.kind in ("toggle", "radio"):
        return await fields.ticking(control, field.value)
    return await fields.entering(control, field.value, tab.page.keyboard, operation)
