"""Looking at the screen."""

from melra.core.values import Fault
from melra.effects import artifacts
from melra.effects.computer import readiness, targets
from melra.effects.computer.link import Driver, Stopped
from melra.effects.computer.model import ComputerOperation
from melra.effects.computer.screen import Box, Element
from melra.effects.cutting import CutList, CutText, marked
from melra.evidence.lookup import Result
from melra.workspace import Workspace

MAX_ELEMENTS_SHOWN = 1000
_TOO_MANY = "was cut, since the screen has too many elements; give a `target` with a `window`"
_TOO_LONG = "holds an element's text that was cut; give a `target` that leaves that one out"


def inspect(operation: ComputerOperation, driver: Driver) -> Result:
    scene = targets.narrow(operation, driver) if operation.target else driver.scene(with_ocr=True)
    showing = [element for element in scene.elements if element.is_showing]
    if scene.unread and not showing and (lack := readiness.lack_of_ocr(driver.workspace)):
        raise Stopped(Fault(lack.code, f"no window has an accessibility tree, and {lack.message}"))
    shown, bounds = showing[:MAX_ELEMENTS_SHOWN], driver.screen().bounds
    elements = list(map(targets.describe, shown))
    text = "\n".join(filter(None, map(_text_of, elements)))
    if truncated := scene.is_truncated or len(shown) < len(showing):
        elements, text = CutList(elements, _TOO_MANY), CutText(text, _TOO_MANY)
    elif any(isinstance(field, CutText) for each in elements for field in each.values()):
        text = CutText(text, _TOO_LONG)
    seen = {
        "success": True,
        "width": bounds.width,
        "height": bounds.height,
        "elements": elements,
        "text": text,
        "unreadWindows": [window.title for window in scene.unread],
        "truncated": truncated,
        "untrusted": True,
    }
    return marked(seen)


def screenshot(
    operation: ComputerOperation, driver: Driver, workspace: Workspace, task_id: str
) -> Result:
    area = _around(targets.narrow(operation, driver).elements) if operation.target else None
    picture = driver.picture(area)
    saved = artifacts.save(workspace, task_id, "screenshot.png", [picture.png])
    size = {"width": picture.width, "height": picture.height}
    corner = {"x": area.x, "y": area.y} if area else {}
    return {"success": True, **saved, **corner, **size, "untrusted": True}


def _around(elements: list[Element]) -> Box:
    lefts, tops, rights, bottoms = zip(*(each.bounds.edges for each in elements), strict=True)
    return Box.between(min(lefts), min(tops), max(rights), max(bottoms))


def _text_of(element: Result) -> str:
    return " ".join(filter(None, dict.fromkeys([element["name"], element.get("value")])))
