"""Finding the one element that a target means. It never picks among several."""

import re
import time
from collections.abc import Callable
from typing import TypeVar

from msgspec import structs

from melra.core.values import Fault
from melra.effects.computer.link import Driver, Stopped, pause
from melra.effects.computer.model import ComputerOperation, ScreenTarget
from melra.effects.computer.screen import MAX_TEXT_CHARS, OCR_ROLE, Element, Scene, plain
from melra.effects.cutting import clip, marked
from melra.evidence.lookup import Result
from melra.shown import present

T = TypeVar("T")

MAX_CANDIDATES = 10
_LOOK_AGAIN_SECONDS = 0.1
_PRESSABLE = ("button", "check_box", "link", "menu_item", "radio_button", "switch", "tab")


class Unready(Stopped):
    """A refusal that waiting may cure."""


def locate(operation: ComputerOperation, driver: Driver) -> tuple[Element, bool]:
    """The element to act on, and whether keys would reach it as things are."""

    def choose(target: ScreenTarget, scene: Scene) -> tuple[Element, bool]:
        element = _only(_matches(target, scene), scene)
        has_keyboard = element.is_focused and driver.focus() == element.window.id
        _check_usable(operation, element, has_keyboard)
        # Reading the screen takes time, in which a window may have opened or moved.
        now, then = driver.window_at(element.bounds.centre), element.window
        if now is None or (now.id, now.frame) != (then.id, then.frame):
            raise _refusal("target_covered", "is under another window; raise its own", element)
        return element, has_keyboard

    return _awaited(operation, driver, choose)


def narrow(operation: ComputerOperation, driver: Driver) -> Scene:
    """The scene with only the target's matches in it, of which there is at least one."""
    return _awaited(
        operation,
        driver,
        lambda target, scene: structs.replace(scene, elements=_matches(target, scene)),
    )


def describe(element: Element) -> Result:
    x, y = element.bounds.centre
    is_from_tree = element.confidence is None
    return present(
        role=element.role,
        name=clip(element.name, MAX_TEXT_CHARS),
        value=element.value and clip(element.value, MAX_TEXT_CHARS),
        window=element.window.title,
        x=x,
        y=y,
        bounds=structs.asdict(element.bounds),
        source="accessibility" if is_from_tree else "ocr",
        confidence=element.confidence,
        enabled=element.is_enabled if is_from_tree else None,
        focused=element.is_focused if is_from_tree else None,
        checked=element.checked,
        covered=element.is_covered,
    )


def _awaited(
    operation: ComputerOperation, driver: Driver, find: Callable[[ScreenTarget, Scene], T]
) -> T:
    target, deadline = operation.target, time.monotonic() + operation.wait_ms / 1000
    assert target is not None
    with_ocr = target.role is None or _as_role(target.role) == OCR_ROLE
    while True:
        try:
            return find(target, driver.scene(with_ocr=with_ocr, title=target.window or ""))
        except Unready:
            if time.monotonic() >= deadline:
                raise
        pause(driver.patience, _LOOK_AGAIN_SECONDS)


def _matches(target: ScreenTarget, scene: Scene) -> list[Element]:
    matches = [element for element in scene.elements if _is_match(target, element)]
    if showing := [element for element in matches if element.is_showing]:
        return showing
    if matches:
        message = "the target is not showing; scroll to it, or open its menu"
        raise Unready(Fault("target_not_showing", message))
    message = "nothing that is showing matches the target; `inspect` lists what is there"
    if scene.unread:
        message += ". A window has no accessibility tree: for that, give a name and no role"
        message += ", and have tesseract installed"
    raise Unready(Fault("target_not_found", message))


def _only(matches: list[Element], scene: Scene) -> Element:
    """A covered or disabled match counts: it may be the one that was meant."""
    if len(matches) > 1:
        listed = matches[:MAX_CANDIDATES]
        # A fault is shown unredacted, so what the screen says goes only into the result.
        places = ", ".join(f"{each.role} at {each.bounds.centre}" for each in listed)
        more = ", and more" if len(matches) > len(listed) else ""
        remedy = "add a role, a name or a window to the target, or use x and y"
        message = f"{len(matches)} elements match the target: {places}{more}; {remedy}"
        raise Stopped(Fault("target_ambiguous", message), _candidates(listed))
    if scene.is_truncated:
        message = (
            "there are too many elements to rule out a second match; add a window, or use x and y"
        )
        raise Stopped(Fault("target_uncertain", message), _candidates(matches))
    return matches[0]


def _check_usable(operation: ComputerOperation, element: Element, has_keyboard: bool) -> None:
    if element.confidence is not None and element.confidence < operation.min_confidence:
        why = (
            f"was read with a confidence of {element.confidence}, under the minConfidence of "
            f"{operation.min_confidence}; lower that, or use x and y"
        )
        raise _refusal("target_uncertain", why, element)
    if not element.is_enabled:
        raise _refusal("target_disabled", "is disabled; set waitMs to wait for it", element)
    clicks_first = operation.action == "type" or (operation.action == "key" and not has_keyboard)
    if clicks_first and element.role in _PRESSABLE:
        remedy = "name a text field, or use `click`"
        why = f"is a {element.role}, which the click before the keys would press; {remedy}"
        raise _refusal("target_not_editable", why, element)


def _refusal(code: str, why: str, element: Element) -> Unready:
    fault = Fault(code, f"the target at {element.bounds.centre} {why}")
    return Unready(fault, _candidates([element]))


def _candidates(elements: list[Element]) -> Result:
    return marked({"success": False, "elements": list(map(describe, elements)), "untrusted": True})


def _is_match(target: ScreenTarget, element: Element) -> bool:
    has_role = target.role is None or _as_role(target.role) == element.role
    return has_role and (target.name is None or plain(target.name) == plain(element.name))


def _as_role(text: str) -> str:
    return re.sub(r"[ -]", "_", plain(text))
