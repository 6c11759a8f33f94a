"""Making sure that an element can take a change, without giving it any input."""

from collections.abc import Awaitable, Callable
from typing import Literal, NamedTuple

from playwright.async_api import ElementHandle
from playwright.async_api import TimeoutError as NotActionable

from melra.effects.browser.faults import NotYet
from melra.effects.browser.model import PageTarget
from melra.effects.browser.scripts import checked, script
from melra.effects.browser.tab import Tab
from melra.effects.browser.targets import find
from melra.errors import MelraError
from melra.evidence.lookup import Result

# The change itself, which is called at most once. It gives what it has to add to the result.
Fire = Callable[[], Awaitable[Result | None]]
Kind = Literal[
    "line", "lines", "picker", "choice", "choices", "toggle", "radio", "file", "files", "other"
]

_REACH_MS = 1000


class Control(NamedTuple):
    handle: ElementHandle
    kind: Kind
    aimed_at: ElementHandle  # itself or its label, which is all that shows of some checkboxes
    where: str  # its target's place in the operation

    def unsuitable(self, why: str) -> MelraError:
        return MelraError("browser_target_unsuitable", f"`{self.where}` {why}")


async def aim_at(
    tab: Tab, target: PageTarget | None, *, where: str = "target", hidden_too: bool = False
) -> ElementHandle:
    """A handle, unlike a locator, can never come to mean another element."""
    assert target is not None, "the model requires it"
    handle = await find(tab, target, hidden_too=hidden_too, where=where)
    if await _is_in_captcha(handle):
        raise captcha_refusal()
    if not await handle.is_enabled():
        raise NotYet("browser_target_disabled", f"`{where}` is disabled")
    return handle


async def control_of(handle: ElementHandle, where: str = "target") -> Control:
    field = (await handle.evaluate_handle(script("controlOf"))).as_element() or handle
    kind: Kind = checked(await field.evaluate(script("kindOf")), Kind)  # type: ignore[arg-type]
    return Control(field, kind, handle, where)


async def reach(handle: ElementHandle, where: str = "target") -> None:
    """Not a trial click, which does press the button, and only hides that from most listeners."""
    try:
        # The second time, it meets whatever the pointer's arrival has brought up.
        for _ in range(2):
            await handle.hover(trial=True, timeout=_REACH_MS)
    except NotActionable:
        message = f"`{where}` is covered by another element, or keeps moving"
        raise NotYet("browser_target_obscured", message) from None


async def click_once(handle: ElementHandle) -> None:
    """Without `force`, Playwright clicks again whenever it thinks that it has missed."""
    await handle.click(force=True)


def captcha_refusal() -> MelraError:
    message = "that is part of a captcha, which is for a person to solve; a kept profile may help"
    return MelraError("browser_captcha", message)


async def _is_in_captcha(handle: ElementHandle) -> bool:
    if await handle.evaluate(script("isInCaptcha")):
        return True
    frame = await handle.owner_frame()
    if frame is None or frame.parent_frame is None:
        return False
    return await _is_in_captcha(await frame.frame_element())
