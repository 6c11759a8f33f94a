"""Aiming the changes that are made with the pointer and the keyboard."""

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
from melra.effects.browser.job import Job
from melra.effects.browser.keys import chord
from melra.effects.browser.model import BrowserOperation, FormField
from melra.effects.browser.scripts import script
from melra.effects.browser.session import Session
from melra.effects.browser.tab import Tab
from melra.evidence.lookup import Result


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
    fillings = [
        await _filling(session.tab, field, f"fields[{number}].target", job.operation)
        for number, field in enumerate(job.operation.fields or ())
    ]

    async def fill() -> Result:
        filled = [await filling() or {} for filling in fillings]
        return {"verbatim": all(each.get("verbatim", True) for each in filled)}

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
            await fields.focus(control)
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
