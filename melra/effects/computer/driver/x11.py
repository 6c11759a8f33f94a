"""An X11 desktop, through python-xlib. Input goes through XTEST, as a real device's would."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from Xlib import X, error
from Xlib.display import Display
from Xlib.ext import randr, xtest

from melra.effects.computer.driver.desktop import Desktop, Shortcoming, wait_for
from melra.effects.computer.driver.x11_keyboard import Keyboard
from melra.effects.computer.driver.x11_windows import Windows
from melra.effects.computer.screen import Box, Screen, Window
from melra.errors import MelraError

if TYPE_CHECKING:
    from PIL.Image import Image

_LEFT, _WHEEL_UP, _WHEEL_DOWN = 1, 4, 5
_BUTTONS = X.Button1Mask | X.Button2Mask | X.Button3Mask | X.Button4Mask | X.Button5Mask
# Shift, Control, Alt, Super and AltGr. Mod2 is Num Lock, which changes no key that is used here.
_MODIFIERS = X.ShiftMask | X.ControlMask | X.Mod1Mask | X.Mod4Mask | X.Mod5Mask
_LINGER_SECONDS = 1.0
_NO_XTEST = ("input_unavailable", "the X server lacks XTEST; start it with: +extension XTEST")


class X11Desktop(Desktop):
    def __init__(self) -> None:
        super().__init__()
        self._name = os.environ.get("DISPLAY", "")
        try:
            self._display = Display(self._name)
        except (error.DisplayError, error.ConnectionClosedError, OSError, OverflowError) as why:
            remedy = "check DISPLAY and XAUTHORITY, and that its X server is running"
            raise MelraError("display_unreachable", f"{why}; {remedy}") from why
        self._root = self._display.screen().root
        self._windows = Windows(self._display)
        self._keyboard = Keyboard(self._display, self._windows)

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except error.ConnectionClosedError as why:
            message = f"the connection to the X server {self._name} was lost"
            raise MelraError("display_lost", message) from why

    def shortcomings(self) -> dict[str, Shortcoming]:
        has_input = self._display.has_extension("XTEST")
        return super().shortcomings() | ({} if has_input else {"input": _NO_XTEST})

    def screen(self) -> Screen:
        size = self._root.get_geometry()
        bounds, monitors = Box(0, 0, size.width, size.height), []
        if self._display.has_extension("RANDR"):
            with suppress(error.XError):  # before version 1.5
                monitors = randr.get_monitors(self._root).monitors
        boxes = (Box(it.x, it.y, it.width_in_pixels, it.height_in_pixels) for it in monitors)
        return Screen(bounds, tuple(boxes) or (bounds,))

    def image(self) -> "Image":
        from PIL import ImageGrab

        return ImageGrab.grab(xdisplay=self._name)

    def windows(self) -> list[Window]:
        return self._windows.all()

    def window_id_at(self, x: int, y: int) -> str | None:
        window = self._windows.at(x, y)
        return str(window.id) if window else None

    def focus(self) -> str | None:
        window = self._windows.focused()
        return str(window.id) if window else None

    def check_input(self, characters: str) -> None:
        if not self._display.has_extension("XTEST"):
            raise MelraError(*_NO_XTEST)
        if held := self._root.query_pointer().mask & (_BUTTONS | _MODIFIERS):
            what = "a mouse button" if held & _BUTTONS else "a key such as Shift or Control"
            message = f"{what} is being held down, which would change the input; release it"
            raise MelraError("input_held", message)
        self._keyboard.check(characters)

    def move(self, x: int, y: int) -> None:
        xtest.fake_input(self._display, X.MotionNotify, root=self._root.id, x=x, y=y)
        self._display.sync()

    def click(self, x: int, y: int) -> None:
        xtest.fake_input(self._display, X.MotionNotify, root=self._root.id, x=x, y=y)
        self._tap(_LEFT)

    def wheel(self, down: bool) -> None:
        self._tap(_WHEEL_DOWN if down else _WHEEL_UP)

    def key(self, name: str) -> bool:
        return self._keyboard.press(name)

    def write(self, text: str) -> bool:
        return self._keyboard.write(text)

    def settle(self) -> bool:
        # While a window manager holds a press back, its release waits too, and the button is down.
        return self._keyboard.restore() and not self._root.query_pointer().mask & _BUTTONS

    def linger(self) -> None:
        wait_for(self._windows.ping(self._windows.focused()), _LINGER_SECONDS)

    def let_go(self) -> None:
        super().let_go()
        self._keyboard.restore(at_once=True)

    def _set_button(self, down: bool) -> None:
        xtest.fake_input(self._display, X.ButtonPress if down else X.ButtonRelease, _LEFT)
        self._display.sync()

    def _tap(self, button: int) -> None:
        """Both events leave in one write, so no kill can come between them."""
        xtest.fake_input(self._display, X.ButtonPress, button)
        xtest.fake_input(self._display, X.ButtonRelease, button)
        self._display.sync()
