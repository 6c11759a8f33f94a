"""The keys that `press` knows. An unknown one must be refused before anything is pressed."""

_MODIFIERS = ("Alt", "Control", "ControlOrMeta", "Meta", "Shift")
_NAMED = (
    *("Backspace", "Delete", "End", "Enter", "Escape", "Home", "Insert", "PageDown", "PageUp"),
    *("Space", "Tab", "ArrowDown", "ArrowLeft", "ArrowRight", "ArrowUp"),
    *(f"F{number}" for number in range(1, 13)),
    *(f"Digit{number}" for number in range(10)),
    *(f"Key{letter}" for letter in "ABCDEFGHIJKLMNOPQRSTUVWXYZ"),
)
_SPELLINGS = {name.lower(): name for name in (*_MODIFIERS, *_NAMED)} | {
    "ctrl": "Control",
    "cmd": "Meta",
    "esc": "Escape",
    **{side.lower(): f"Arrow{side}" for side in ("Down", "Left", "Right", "Up")},
}


def chord(written: str) -> str | None:
    """As Playwright spells it, such as `Control+a`. None if it is not a key."""
    # Only a `+` that has something after it joins two keys.
    held, plus, last = written[:-1].rpartition("+")
    last += written[-1:]
    modifiers = [_SPELLINGS.get(name.lower(), "") for name in held.split("+")] if plus else []
    is_character = len(last) == 1 and last.isascii() and last.isprintable()
    key = last if is_character else _SPELLINGS.get(last.lower())
    if key is None or not set(modifiers) <= set(_MODIFIERS):
        return None
    return "+".join([*modifiers, key])
