"""A macOS or Windows desktop, through xa11y. Untested on both; the tests run it on X11.

xa11y does not tell how windows are stacked, so only the active one counts as uncovered.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import xa11y
from PIL import Image

from melra.effects.computer.driver import tree
from melra.effects.computer.driver.desktop import Desktop
from melra.effects.computer.screen import Box, Point, Screen, Window
from melra.errors import MelraError

_KEY_NAMES = {
    **{name: f"Arrow{name.title()}" for name in ("LEFT", "RIGHT", "UP", "DOWN")},
    "PAGEUP": "PageUp",
    "PAGEDOWN": "PageDown",
}
_CONTROLS = {"\n": "ENTER", "\t": "TAB"}


class PortableDesktop(Desktop):
    def __init__(self) -> None:
        super().__init__()
        self._pointer: Point | None = None  # xa11y cannot say where it is
        self._active: Window | None = None  # as last seen

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except xa11y.PermissionDeniedError as why:
            remedy = "allow Accessibility and Screen Recording for this program, and restart it"
            raise MelraError("desktop_permission_denied", f"{why}; {remedy}") from why

    def screen(self) -> Screen:
        bounds = Box(0, 0, *self.image().size)
        return Screen(bounds, (bounds,))

    def image(self) -> Image.Image:
        shot = xa11y.screenshot()
        image = Image.frombytes("RGBA", (shot.width, shot.height), shot.pixels).convert("RGB")
        return image.resize((round(shot.width / shot.scale), round(shot.height / shot.scale)))

    def windows(self) -> list[Window]:
        windows, self._active = [], None
        for node in sorted(tree.top_levels(), key=lambda node: node.active):
            if not (box := tree.box_of(node)).is_empty:
                # A title changes while one types, so it is no part of the id.
                name = f"{node.pid} at {box.x},{box.y}"
                windows.append(
                    Window(name, node.name or "", node.pid, box, box, not node.minimized)
                )
                self._active = windows[-1] if node.active else None
        return windows

    def window_id_at(self, x: int, y: int) -> str | None:
        return self._active.id if self._active and self._active.frame.holds(Point(x, y)) else None

    def focus(self) -> str | None:
        self.windows()
        return self._active.id if self._active else None

    def check_input(self, characters: str) -> None:
        # Without the permission, macOS drops input and reports nothing. Reading the tree needs it.
        xa11y.App.list()

    def move(self, x: int, y: int) -> None:
        self._pointer = Point(x, y)
        self._input.move_to((x, y))

    def click(self, x: int, y: int) -> None:
        self._input.click((x, y))

    def wheel(self, down: bool) -> None:
        if self._pointer is None:
            self.windows()
            self._pointer = (self._active.frame if self._active else self.screen().bounds).centre
        self._input.scroll((self._pointer.x, self._pointer.y), dy=1 if down else -1)

    def key(self, name: str) -> bool:
        self._input.press(_KEY_NAMES.get(name, name.title()))
        return True

    def write(self, text: str) -> bool:
        if (character := text[0]) in _CONTROLS:
            return self.key(_CONTROLS[character])
        self._input.type_text(character)
        return True

    def _set_button(self, down: bool) -> None:
        (self._input.mouse_down if down else self._input.mouse_up)()

    @cached_property
    def _input(self) -> xa11y.InputSim:
        return xa11y.input_sim()
