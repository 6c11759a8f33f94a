"""The keys that `press` knows. An unknown one must be refused before anything is pressed."""

import sys

_MODIFIER_BITS = {"Alt": 1, "Control": 2, "Meta": 4, "Shift": 8}
_MODIFIERS = (*_MODIFIER_BITS, "ControlOrMeta")
_NAMED = (
    *("Backspace", "Delete", "End", "Enter", "Escape", "Home", "Insert", "PageDown", "PageUp"),
    *("Space", "Tab", "ArrowDown", "ArrowLeft", "ArrowRight", "ArrowUp"),
    *("AltGraph", "CapsLock", "ContextMenu", "NumLock", "Pause", "PrintScreen", "ScrollLock"),
    *("Backquote", "Backslash", "BracketLeft", "BracketRight", "Comma", "Equal", "Minus"),
    *("Period", "Quote", "Semicolon", "Slash"),
    *(f"{name}{side}" for name in _MODIFIER_BITS for side in ("Left", "Right")),
    *(f"Numpad{name}" for name in ("Add", "Decimal", "Divide", "Enter", "Multiply", "Subtract")),
    *(f"Numpad{number}" for number in range(10)),
    *(f"F{number}" for number in range(1, 13)),
    *(f"Digit{number}" for number in range(10)),
    *(f"Key{letter}" for letter in "ABCDEFGHIJKLMNOPQRSTUVWXYZ"),
)
_SPELLINGS = {name.lower(): name for name in (*_MODIFIERS, *_NAMED)} | {
    "ctrl": "Control",
    "cmd": "Meta",
    "esc": "Escape",
    "return": "Enter",
    **{side.lower(): f"Arrow{side}" for side in ("Down", "Left", "Right", "Up")},
}


def chord(written: str) -> str | None:
    """As Playwright spells it, such as `Control+a`. None if it is not a key."""
    # Only a `+` that has something after it joins two keys.
    held, plus, last = written[:-1].rpartition("+")
    last += written[-1:]
    modifiers = [_SPELLINGS.get(name.lower(), "") for name in held.split("+")] if plus else []
    is_character = len(last) == 1 and last.isprintable()
    key = last if is_character else _SPELLINGS.get(last.lower())
    if key is None or not set(modifiers) <= set(_MODIFIERS):
        return None
    return "+".join([*modifiers, key])


def foreign_key_events(spelt: str) -> list[dict[str, object]]:
    """For DevTools, if the chord ends in a character that Playwright's US keyboard lacks."""
    if spelt.isascii():
        return []
    *held, key = spelt.replace(
        "ControlOrMeta", "Meta" if sys.platform == "darwin" else "Control"
    ).split("+")
    event = {"key": key, "modifiers": sum(_MODIFIER_BITS[name] for name in set(held))}
    text = key if set(held) <= {"Shift"} else ""
    return [{"type": "keyDown", "text": text, **event}, {"type": "keyUp", **event}]
