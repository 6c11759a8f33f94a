"""Typing on X11, where an event names a key and the application looks up its character.

Characters that the layout lacks are put on spare keys for a while. Applications learn of that in
their own time, so the keys change only between two answers to a ping: one shows that the old
meanings have been used, and one that the new ones are known. Each change is slow for the window
manager, so one covers as many of the coming characters as there is room for.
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
# A change rewrites every key between the spare ones, and from here up none types a character.
_FIRST_SPARE_KEYCODE = 120

Chord = tuple[int, ...]  # keycodes, pressed in order and released in reverse


class Keyboard:
    def __init__(self, display: Display, windows: Windows) -> None:
        self._display = display
        self._windows = windows
        self._borrowed: dict[int, Chord] = {}  # by keysym
        self._reader: XWindow | None = None  # the window that borrowed keys are for
        self._has_used_keys = False  # since they were last changed
        self._is_current: Callable[[], bool] | None = None  # while the reader may be behind
        self._owes_caps_lock = False

    def check(self, characters: str) -> None:
        if characters and self._state() & X.LockMask and _CAPS_LOCK not in self._chords:
            raise MelraError("text_untypable", "Caps Lock is on, and has no key; turn it off")
        if not self._spare and any(_keysym(each) not in self._chords for each in characters):
            raise _no_spare_key()

    def press(self, name: str) -> bool:
        return self._strike([XK.string_to_keysym(_KEYSYM_NAMES.get(name, name.title()))])

    def write(self, text: str) -> bool:
        if not self._owes_caps_lock and self._state() & X.LockMask:
            self._owes_caps_lock = True
            self._play(self._chords[_CAPS_LOCK])
        return self._strike(list(map(_keysym, text)))

    def restore(self, *, at_once: bool = False) -> bool:
        """False if that must wait for the application."""
        if self._borrowed:
            if not (at_once or self._has_caught_up()):
                return False
            self._lend([])
        if self._owes_caps_lock:
            self._owes_caps_lock = False
            self._play(self._chords[_CAPS_LOCK])
        return True

    def _strike(self, coming: list[int]) -> bool:
        """Sends the first of them, unless that must wait for the application."""
        if chord := self._chords.get(coming[0]):
            self._play(chord)
            return True
        if coming[0] not in self._borrowed:
            if not self._spare:
                raise _no_spare_key()
            if not self._has_caught_up():
                return False
            self._lend([each for each in dict.fromkeys(coming) if each not in self._chords])
            self._reader = self._windows.focused()
            self._is_current = self._windows.ping(self._reader)
        if self._is_current and not self._has_caught_up():
            return False
        self._play(self._borrowed[coming[0]])
        self._has_used_keys = True
        return True

    def _has_caught_up(self) -> bool:
        if self._has_used_keys:
            self._is_current, self._has_used_keys = self._windows.ping(self._reader), False
        if self._is_current and self._is_current():
            self._is_current = None
        return self._is_current is None

    def _lend(self, keysyms: list[int]) -> None:
        """Puts as many as fit on the spare keys, in place of what was there."""
        rows, self._borrowed = dict(self._layout), {}
        levels = [(), shift] if (shift := self._chords.get(_SHIFT)) else [()]
        shares = (keysyms[at : at + len(levels)] for at in range(0, len(keysyms), len(levels)))
        for keycode, share in zip(self._spare, shares, strict=False):
            # With one level empty, the server would pair a capital with its small letter.
            rows[keycode] = [share[0], share[-1], *rows[keycode][2:]]
            for keysym, held in zip(share, levels, strict=False):
                self._borrowed[keysym] = (*held, keycode)
        first, last = self._spare[0], self._spare[-1]
        self._display.change_keyboard_mapping(first, [rows[at] for at in range(first, last + 1)])
        self._display.sync()

    def _play(self, chord: Chord) -> None:
        """All of it leaves in one write, so no kill can leave a key down."""
        for keycode in chord:
            xtest.fake_input(self._display, X.KeyPress, keycode)
        for keycode in reversed(chord):
            xtest.fake_input(self._display, X.KeyRelease, keycode)
        self._display.sync()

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
        empty = (keycode for keycode, row in self._layout.items() if not any(row))
        return [keycode for keycode in empty if keycode >= _FIRST_SPARE_KEYCODE]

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
