"""Looking at the screen."""

from melra.core.values import Fault
from melra.effects import artifacts
from melra.effects.computer import readiness, targets
from melra.effects.computer.link import Driver, Stopped
from melra.effects.computer.model import ComputerOperation
from melra.effects.computer.screen import Element
from melra.evidence.lookup import Result
from melra.workspace import Workspace

MAX_ELEMENTS_SHOWN = 1000


def inspect(operation: ComputerOperation, driver: Driver) -> Result:
    scene = targets.narrow(operation, driver) if operation.target else driver.scene(with_ocr=True)
    showing = [element for element in scene.elements if element.is_showing]
    if scene.unread and not showing and (lack := readiness.lack_of_ocr()):
        raise Stopped(Fault(lack.code, f"no window has an accessibility tree, and {lack.message}"))
    shown, bounds = showing[:MAX_ELEMENTS_SHOWN], driver.screen().bounds
    return {
        "success": True,
        "width": bounds.width,
        "height": bounds.height,
        "elements": list(map(targets.describe, shown)),
        "text": "\n".join(filter(None, map(_text_of, shown))),
        "unreadWindows": [window.title for window in scene.unread],
        "truncated": scene.is_truncated or len(shown) < len(showing),
        "untrusted": True,
    }


def screenshot(driver: Driver, workspace: Workspace, task_id: str) -> Result:
    picture = driver.picture()
    saved = artifacts.save(workspace, task_id, "screenshot.png", [picture.png])
    size = {"width": picture.width, "height": picture.height}
    return {"success": True, **saved, **size, "untrusted": True}


def _text_of(element: Element) -> str:
    return " ".join(filter(None, dict.fromkeys([element.name, element.value])))
