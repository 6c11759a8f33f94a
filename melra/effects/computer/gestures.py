"""The actions that send input. All that can be refused is refused before the first event."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from melra.core.values import Fault
from melra.disk import FileLock
from melra.effects.attempt import Attempt
from melra.effects.computer import targets
from melra.effects.computer.link import DRIVER_DIED, Driver, Stopped, pause
from melra.effects.computer.model import ComputerOperation
from melra.effects.computer.screen import Element, Point, Screen
from melra.effects.cutting import marked
from melra.effects.patience import Patience, within
from melra.evidence.lookup import Result
from melra.workspace import Workspace

DELTA_PER_NOTCH = 100
# Applications take a jump for a click, and drop targets need a moment to answer.
_DRAG_STEPS = 12
_DRAG_STEP_SECONDS = 0.015
_FOCUS_SECONDS = 3.0
_LOOK_AHEAD_CHARS = 300
_RESCUE_SECONDS = 3.0


class _Aim(NamedTuple):
    start: Point | None
    end: Point | None
    element: Element | None
    has_keyboard: bool


def perform(
    operation: ComputerOperation, workspace: Workspace, attempt: Attempt, patience: Patience
) -> Result:
    with (
        _turn(workspace.home, patience) as turn,
        Driver(patience, workspace.root, (turn.descriptor, *attempt.inheritable)) as driver,
    ):
        aim = _take_aim(operation, driver)
        driver.check_input("".join(set(_keystrokes(operation))))
        if fault := patience():
            raise Stopped(fault)
        attempt.begin()
        sent = _send(operation, aim, driver)
        driver.settle()
        with suppress(Stopped):  # All of it has been delivered, whatever happens now.
            driver.linger()

    result: Result = {"success": True, **(aim.start._asdict() if aim.start else {}), **sent}
    if aim.element:
        result |= {"element": targets.describe(aim.element), "untrusted": True}
    return marked(result)


def lock_path(home: Path, display: str) -> Path:
    """The screens of one X server, such as :0 and :0.1, share its pointer and keyboard."""
    server = re.sub(r"\.\d+$", "", display)
    return home / f"desktop{re.sub(r'[^A-Za-z0-9]+', '-', server)}.lock"


@contextmanager
def _turn(home: Path, patience: Patience) -> Iterator[FileLock]:
    """There is one pointer and one keyboard, for every thread and process."""
    path = lock_path(home, os.environ.get("DISPLAY", ""))
    while (lock := FileLock.acquire(path)) is None:
        try:
            pause(patience)
        except Stopped as stopped:
            message = f"{stopped.fault.message}, behind another task's input"
            raise Stopped(replace(stopped.fault, message=message)) from None
    with closing(lock):
        yield lock


def _take_aim(operation: ComputerOperation, driver: Driver) -> _Aim:
    screen = driver.screen()
    start = _point(operation, operation.x, operation.y, screen)
    end = _point(operation, operation.to_x, operation.to_y, screen)
    element, has_keyboard = targets.locate(operation, driver) if operation.target else (None, False)
    aim = _Aim(element.bounds.centre if element else start, end, element, has_keyboard)
    for point in filter(None, (aim.start, aim.end)):
        if not any(monitor.holds(point) for monitor in screen.monitors):
            extents = " and ".join(
                f"{Point(each.x, each.y)} to {Point(each.right - 1, each.bottom - 1)}"
                for each in screen.monitors
            )
            message = f"{point} is off the screen; choose a point from {extents}"
            raise Stopped(Fault("point_off_screen", message))
    return aim


def _point(
    operation: ComputerOperation, x: float | None, y: float | None, screen: Screen
) -> Point | None:
    if x is None or y is None:
        return None
    if operation.coordinate_space == "normalized":
        x, y = x * (screen.bounds.width - 1), y * (screen.bounds.height - 1)
    return Point(round(x), round(y))


def _keystrokes(operation: ComputerOperation) -> str:
    return (operation.text or "").replace("\r\n", "\n")


def _send(operation: ComputerOperation, aim: _Aim, driver: Driver) -> Result:
    if operation.text:
        return _type(_keystrokes(operation), aim.start, driver)
    if operation.key:
        if aim.start and not aim.has_keyboard:
            _click_into(aim.start, driver)
        driver.key(operation.key)
        return {}
    if operation.delta_y is not None:
        return _scroll(operation.delta_y, aim.start, driver)
    assert aim.start is not None
    if aim.end:
        return _drag(aim.start, aim.end, driver)
    (driver.click if operation.action == "click" else driver.move)(aim.start)
    return {}


def _scroll(delta: float, point: Point | None, driver: Driver) -> Result:
    notches = max(1, round(abs(delta) / DELTA_PER_NOTCH)) if delta else 0
    if point:
        driver.move(point)
    for _ in range(notches):
        driver.wheel(down=delta > 0)
    return {"notches": notches}


def _drag(start: Point, end: Point, driver: Driver) -> Result:
    driver.move(start)
    try:
        driver.button(down=True)
        for step in range(1, _DRAG_STEPS + 1):
            share = step / _DRAG_STEPS
            x, y = (round(a + (b - a) * share) for a, b in zip(start, end, strict=True))
            driver.move(Point(x, y))
            pause(driver.patience, _DRAG_STEP_SECONDS)
        driver.button(down=False)
    except Stopped as stopped:
        # A driver lets go as it ends, unless it was killed.
        if stopped.fault.code == DRIVER_DIED:
            patience = within(_RESCUE_SECONDS, stopped.fault)
            with suppress(Stopped), driver.successor(patience) as successor:
                successor.button(down=False)
        raise
    return {"toX": end.x, "toY": end.y}


def _type(text: str, point: Point | None, driver: Driver) -> Result:
    window = _click_into(point, driver) if point else driver.focus()
    for typed in range(len(text)):
        if driver.focus() != window:
            message = f"another window took the keyboard after {typed} of {len(text)} characters"
            raise Stopped(Fault("focus_lost", message))
        driver.write(text[typed : typed + _LOOK_AHEAD_CHARS])
    return {"characters": len(text)}


def _click_into(point: Point, driver: Driver) -> str | None:
    """A window manager holds a click back while it moves the focus, and keys would overtake it."""
    window = driver.window_at(point)
    driver.click(point)
    driver.settle()
    if window and window.is_popup:
        return driver.focus()  # It takes keys without having the focus.
    message = f"the window at {point} was clicked and did not take the keyboard; nothing was typed"
    for_focus = within(_FOCUS_SECONDS, Fault("focus_lost", message), driver.patience)
    while window is None or driver.focus() != window.id:
        pause(for_focus)
        window = window or driver.window_at(point)
    return window.id
