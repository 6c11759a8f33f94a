"""Typing on X11, where an event names a key and the application looks up its character.

A character that the layout lacks is put on a spare key for a while. The application looks that
key up when it gets to the event, so the key keeps its meaning until the application has caught up.
"""

from collections.abc import Callable
from functools import cached_property

from Xlib import XK, X
from Xlib.display import Display
from Xlib.ext import xtest
from Xlib.xobject.drawable import Window as XWindow

from melra.effects.computer.driver.x11_windows import Windows
from melra.errors import MelraError

_KEYSYM_NAMES = {
    "ENTER": "Return",
    "SPACE": "space",
    "BACKSPACE": "BackSpace",
    "PAGEUP": "Prior",
    "PAGEDOWN": "Next",
}
_CONTROLS = {"\n": XK.string_to_keysym("Return"), "\t": XK.string_to_keysym("Tab")}
_SHIFT, _CAPS_LOCK = XK.string_to_keysym("Shift_L"), XK.string_to_keysym("Caps_Lock")
_UNICODE_KEYSYMS = 0x0100_0000
_LATIN_1_END = 0x100
_LAYOUT_GROUP_MASK = 0b11 << 13

Chord = tuple[int, ...]  # keycodes, pressed in order and released in reverse


class Keyboard:
    def __init__(self, display: Display, windows: Windows) -> None:
        self._display = display
        self._windows = windows
        self._borrowed: dict[int, int] = {}  # keycodes, by keysym
        self._reader: XWindow | None = None  # the window that was sent the borrowed keys
        self._has_caught_up: Callable[[], bool] | None = None
        self._owes_caps_lock = False

    def check(self, characters: str) -> None:
        if characters and self._state() & X.LockMask and _CAPS_LOCK not in self._chords:
            raise MelraError("text_untypable", "Caps Lock is on, and has no key; turn it off")
        if not self._spare and any(_keysym(each) not in self._chords for each in characters):
            raise _no_spare_key()

    def press(self, name: str) -> bool:
        return self._strike(XK.string_to_keysym(_KEYSYM_NAMES.get(name, name.title())))

    def write(self, character: str) -> bool:
        if not self._owes_caps_lock and self._state() & X.LockMask:
            self._owes_caps_lock = True
            self._play(self._chords[_CAPS_LOCK])
        return self._strike(_keysym(character))

    def restore(self, *, at_once: bool = False) -> bool:
        """False if that must wait for the application."""
        if not self._give_back(at_once=at_once):
            return False
        if self._owes_caps_lock:
            self._owes_caps_lock = False
            self._play(self._chords[_CAPS_LOCK])
        return True

    def _strike(self, keysym: int) -> bool:
        if chord := self._chords.get(keysym) or self._borrow(keysym):
            self._play(chord)
        return bool(chord)

    def _play(self, chord: Chord) -> None:
        """All of it leaves in one write, so no kill can leave a key down."""
        for keycode in chord:
            xtest.fake_input(self._display, X.KeyPress, keycode)
        for keycode in reversed(chord):
            xtest.fake_input(self._display, X.KeyRelease, keycode)
        self._display.sync()

    def _borrow(self, keysym: int) -> Chord | None:
        if keysym not in self._borrowed:
            if not self._spare:
                raise _no_spare_key()
            if len(self._borrowed) == len(self._spare) and not self._give_back():
                return None
            self._borrowed[keysym] = keycode = self._spare[len(self._borrowed)]
            # On both levels, or the server would pair a capital with its small letter.
            self._display.change_keyboard_mapping(keycode, [(keysym, keysym)])
        self._reader, self._has_caught_up = self._windows.focused(), None
        return (self._borrowed[keysym],)

    def _give_back(self, *, at_once: bool = False) -> bool:
        if self._borrowed and not at_once:
            self._has_caught_up = self._has_caught_up or self._windows.ping(self._reader)
            if not self._has_caught_up():
                return False
        while self._borrowed:
            _, keycode = self._borrowed.popitem()
            self._display.change_keyboard_mapping(keycode, [(X.NoSymbol, X.NoSymbol)])
        self._display.sync()
        return True

    def _state(self) -> int:
        return int(self._display.screen().root.query_pointer().mask)

    @cached_property
    def _layout(self) -> dict[int, list[int]]:
        """Each key's keysyms, as they were before any key was borrowed."""
        first, last = self._display.display.info.min_keycode, self._display.display.info.max_keycode
        rows = self._display.get_keyboard_mapping(first, last - first + 1)
        return {keycode: list(row) for keycode, row in enumerate(rows, first)}

    @cached_property
    def _spare(self) -> list[int]:
        # Some toolkits take the lowest keycode to mean no key at all.
        return [keycode for keycode, row in list(self._layout.items())[1:] if not any(row)]

    @cached_property
    def _chords(self) -> dict[int, Chord]:
        # The columns are of the first layout. Under another, only keys with one meaning are sure.
        is_first = not self._state() & _LAYOUT_GROUP_MASK
        rows = [
            (keycode, row)
            for keycode, row in reversed(self._layout.items())
            if is_first or (row[:2] == row[2:4] and not any(row[4:]))
        ]
        plain: dict[int, Chord] = {row[0]: (keycode,) for keycode, row in rows}
        shift = plain.get(_SHIFT)
        shifted = {row[1]: (*shift, keycode) for keycode, row in rows} if shift else {}
        return shifted | plain


def _keysym(character: str) -> int:
    code = ord(character)
    return _CONTROLS.get(character) or (code if code < _LATIN_1_END else _UNICODE_KEYSYMS + code)


def _no_spare_key() -> MelraError:
    message = (
        "the keyboard's layout lacks a character, and has no spare key to put it on; "
        "load the layout again with setxkbmap"
    )
    return MelraError("text_untypable", message)
