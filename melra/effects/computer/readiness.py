"""What this machine can do with a desktop, what it lacks, and how to get that."""

import os
import sys
from pathlib import Path
from typing import get_args

from melra import extras
from melra.core.values import Fault
from melra.effects.computer.environment import find_tesseract
from melra.effects.computer.link import Driver, Stopped
from melra.effects.computer.model import READS, Action
from melra.effects.patience import TIMED_OUT, Patience, within
from melra.effects.programs import NO_WORKSPACE
from melra.errors import ConfigurationError
from melra.evidence.lookup import Result

_PLATFORM = {"darwin": "macos", "win32": "windows"}.get(sys.platform, "x11")
_NO_ANSWER = Fault(TIMED_OUT, "it did not answer in time; see whether something on it has hung")


def lack_of_extra() -> Fault | None:
    try:
        extras.require("computer", "a `computer` operation")
    except ConfigurationError as error:
        return Fault.of(error)
    return None


def lack_of_display() -> Fault | None:
    """As far as the environment tells. It does not connect."""
    if _PLATFORM != "x11":
        return None
    # XWayland would take the input, and show it only some of the windows.
    if os.environ.get("WAYLAND_DISPLAY") or os.environ.get("XDG_SESSION_TYPE") == "wayland":
        message = (
            "this is a Wayland session, and only X11 can be driven; log in to an X11 session, or "
            "point DISPLAY at an Xvfb and unset WAYLAND_DISPLAY and XDG_SESSION_TYPE"
        )
        return Fault("wayland_unsupported", message)
    if not os.environ.get("DISPLAY"):
        message = "DISPLAY is not set; run this in an X11 session, or under xvfb-run (package xvfb)"
        return Fault("display_missing", message)
    return None


def lack_of_ocr(workspace: Path) -> Fault | None:
    if find_tesseract(workspace):
        return None
    command = "brew install tesseract" if _PLATFORM == "macos" else "apt-get install tesseract-ocr"
    message = f"OCR needs tesseract on PATH, outside the workspace; install it, as with: {command}"
    return Fault("ocr_missing", message)


def report(
    seconds: float = 10, reason_to_stop: Patience = lambda: None, workspace: Path = NO_WORKSPACE
) -> Result:
    """The result of `capabilities`. Whatever is wrong with the desktop is listed in `missing`."""
    patience = within(seconds, _NO_ANSWER, reason_to_stop)
    lacks = {"extra": lack_of_extra(), "display": lack_of_display(), "ocr": lack_of_ocr(workspace)}
    size = {}
    if not (lacks["extra"] or lacks["display"]):
        try:
            with Driver(patience, workspace) as driver:
                bounds = driver.screen().bounds
                size = {"width": bounds.width, "height": bounds.height}
                lacks |= driver.shortcomings()
        except Stopped as stopped:
            lacks["accessibility" if size else "display"] = stopped.fault

    missing = {part: lack for part, lack in lacks.items() if lack}
    sources = [each for each in ("accessibility", "ocr") if size and each not in missing]
    actions = [each for each in get_args(Action) if _works(each, missing, bool(size), sources)]
    return {
        "success": True,
        "available": bool(size),
        "platform": _PLATFORM,
        "tested": sys.platform == "linux",
        **size,
        "actions": actions,
        "sources": sources,
        "missing": [
            {"part": part, "code": lack.code, "message": lack.message}
            for part, lack in missing.items()
        ],
    }


def _works(action: str, missing: dict[str, Fault], has_screen: bool, sources: list[str]) -> bool:
    if action == "inspect":
        return bool(sources)
    return action == "capabilities" or (has_screen and (action in READS or "input" not in missing))
