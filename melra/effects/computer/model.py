import re
from typing import Literal

from melra.document import MAX_DURATION_MS, MAX_TEXT_CHARS, BadFields, about, camel_case, document
from melra.effects.signature import Signature

Action = Literal[
    "capabilities", "inspect", "screenshot", "click", "move", "drag", "type", "key", "scroll"
]
Key = Literal[
    "ENTER", "TAB", "SPACE", "BACKSPACE", "ESCAPE", "LEFT", "RIGHT", "UP", "DOWN", "HOME", "END",
    "PAGEUP", "PAGEDOWN", "DELETE",
]  # fmt: skip

READS = ("capabilities", "inspect", "screenshot")
MAX_DELTA = 100_000
MAX_NAME_CHARS = 500
MAX_PIXEL = 32_767
MAX_WAIT_MS = 60_000
_DEFAULT_TIMEOUT_MS = 10_000
_SHORT_TEXT_CHARS = 100
_KEYSTROKE_MS = 30  # generous, since running out of time midway is doubt

_PLACE = ("x", "y", "target")
_SIGNATURES: dict[Action, Signature] = {
    "capabilities": Signature(),
    "inspect": Signature(takes=("target",)),
    "screenshot": Signature(takes=("target",)),
    "click": Signature(takes=_PLACE),
    "move": Signature(takes=_PLACE),
    "drag": Signature(needs=("to_x", "to_y"), takes=_PLACE),
    "type": Signature(needs=("text",), takes=_PLACE),
    "key": Signature(needs=("key",), takes=_PLACE),
    "scroll": Signature(needs=("delta_y",), takes=_PLACE),
}
# A change that ignored these would send its input somewhere other than its author meant.
_NEVER_IGNORED = ("to_x", "to_y")
_NEED_A_PLACE = ("click", "move", "drag")
_NOT_TEXT = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]|\r(?!\n)")


@document
class ScreenTarget:
    role: str | None = about(
        "As `inspect` shows it, such as button.", default=None, min_length=1, max_length=100
    )
    name: str | None = about(
        "The whole name, in any case.", default=None, min_length=1, max_length=MAX_NAME_CHARS
    )
    window: str | None = about(
        "Part of its window's title.", default=None, min_length=1, max_length=MAX_NAME_CHARS
    )

    def __post_init__(self) -> None:
        if not any(part and part.strip() for part in (self.role, self.name, self.window)):
            raise BadFields({"name": "is required, unless there is a `role` or a `window`"})


@document
class ComputerOperation:
    kind: Literal["computer"]
    action: Action
    coordinate_space: Literal["normalized", "pixel"] = about(
        "Normalized coordinates run from 0 to 1 across the screen.", default="normalized"
    )
    x: float | None = about("From the left edge.", default=None, ge=0, le=MAX_PIXEL)
    y: float | None = about("From the top edge.", default=None, ge=0, le=MAX_PIXEL)
    to_x: float | None = about("Where a drag ends.", default=None, ge=0, le=MAX_PIXEL)
    to_y: float | None = about("Where a drag ends.", default=None, ge=0, le=MAX_PIXEL)
    target: ScreenTarget | None = about("An element, in place of x and y.", default=None)
    text: str | None = about("For `type`.", default=None, min_length=1, max_length=MAX_TEXT_CHARS)
    key: Key | None = about("For `key`.", default=None)
    delta_y: float | None = about(
        "For `scroll`: 100 is one notch down.", default=None, ge=-MAX_DELTA, le=MAX_DELTA
    )
    min_confidence: float = about("For a target that is read by OCR.", default=0.8, ge=0, le=1)
    wait_ms: int = about(
        "How long to wait for the target, on top of timeoutMs.", default=0, ge=0, le=MAX_WAIT_MS
    )
    timeout_ms: int = about(
        "For the whole action. The default grows with a long text.",
        default=_DEFAULT_TIMEOUT_MS,
        ge=1,
        le=MAX_DURATION_MS,
    )

    def __post_init__(self) -> None:
        faults = _SIGNATURES[self.action].fit(self, () if self.is_read else _NEVER_IGNORED)
        if faults := faults or self._faults_of_place() | self._faults_of_values():
            raise BadFields(faults)
        length = len(self.text or "")
        if self.timeout_ms == _DEFAULT_TIMEOUT_MS and length > _SHORT_TEXT_CHARS:
            # Here, so that the task's default budget grows with it.
            object.__setattr__(self, "timeout_ms", _DEFAULT_TIMEOUT_MS + length * _KEYSTROKE_MS)

    @property
    def is_read(self) -> bool:
        return self.action in READS

    def _faults_of_place(self) -> dict[str, str]:
        if (self.x is None) != (self.y is None):
            return {"x" if self.x is None else "y": "is required, since x and y go together"}
        if self.target and self.x is not None:
            return {"target": "there are `x` and `y` too; keep one or the other"}
        if self.action in _NEED_A_PLACE and not self.target and self.x is None:
            return {"target": f"is required for `{self.action}`, unless there are `x` and `y`"}
        if self.wait_ms and not self.target:
            return {"waitMs": "needs a `target` to wait for; to pause, use a `sleep` node"}
        return {}

    def _faults_of_values(self) -> dict[str, str]:
        faults = {}
        for name in ("x", "y", "to_x", "to_y"):
            if self.coordinate_space == "normalized" and (getattr(self, name) or 0) > 1:
                remedy = 'use 0 to 1, or set "coordinateSpace": "pixel"'
                faults[camel_case(name)] = f"is off the screen; {remedy}"
        if found := _NOT_TEXT.search(self.text or ""):
            faults["text"] = (
                f"character {found.start() + 1} is not text; remove it, or use the action `key`"
            )
        return faults
