"""All that the engine can ask of a desktop. No method that sends input waits for anything."""

import io
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from melra.effects.computer.screen import Picture, Scene, Screen, Window

if TYPE_CHECKING:
    from PIL.Image import Image

LETTING_GO_SECONDS = 1.0
UNCONFIRMED_SECONDS = 0.2  # for an application that cannot say when it has read its input
_POLL_SECONDS = 0.005

Shortcoming = tuple[str, str]  # a code and a message


class Desktop(ABC):
    def __init__(self) -> None:
        self._holds_button = False

    @abstractmethod
    def explaining_errors(self) -> AbstractContextManager[None]:
        """Turns what this platform's library raises into a `MelraError` with a remedy."""

    def shortcomings(self) -> dict[str, Shortcoming]:
        """Of `input` and `accessibility`, those that do not work."""
        from melra.effects.computer.driver import tree

        return {"accessibility": lack} if (lack := tree.shortcoming()) else {}

    # Looking

    @abstractmethod
    def screen(self) -> Screen: ...

    @abstractmethod
    def image(self) -> "Image":
        """The screen, with a pixel for each position of the pointer."""

    @abstractmethod
    def windows(self) -> list[Window]:
        """From the bottom to the top, as far as that is known."""

    @abstractmethod
    def window_id_at(self, x: int, y: int) -> str | None:
        """The window that a click would reach. None if there is none, or no telling."""

    @abstractmethod
    def focus(self) -> str | None:
        """The id of the window that keys would reach."""

    def window_at(self, x: int, y: int) -> Window | None:
        windows, found = self.windows(), self.window_id_at(x, y)
        return next((window for window in windows if window.id == found), None)

    def picture(self, edges: tuple[int, int, int, int] | None) -> Picture:
        image, png = self.image().crop(edges), io.BytesIO()
        image.save(png, "PNG")
        return Picture(png.getvalue(), *image.size)

    def scene(self, tesseract: str | None, title: str) -> Scene:
        """Of the windows that have this in their title. With no `tesseract` there is no OCR."""
        from melra.effects.computer.driver.scene import read_scene

        return read_scene(self, tesseract, title)

    # Input

    @abstractmethod
    def check_input(self, characters: str) -> None:
        """Raises unless input, and each of these characters, would arrive as it is meant."""

    @abstractmethod
    def move(self, x: int, y: int) -> None: ...

    @abstractmethod
    def click(self, x: int, y: int) -> None: ...

    @abstractmethod
    def wheel(self, down: bool) -> None:
        """One notch, where the pointer is."""

    @abstractmethod
    def key(self, name: str) -> bool:
        """Presses and releases it. False means not yet: nothing was sent, so ask again."""

    @abstractmethod
    def write(self, text: str) -> bool:
        """Like `key`, for the first character only. The rest is what will come next."""

    def settle(self) -> bool:
        """Whether all input has been delivered, and the keyboard is as it was found."""
        return True

    def linger(self) -> None:
        """Gives the application a moment to deal with the input, before any evidence is sought."""
        time.sleep(UNCONFIRMED_SECONDS)

    def button(self, down: bool) -> None:
        """The only order that leaves anything held."""
        self._holds_button = self._holds_button or down
        self._set_button(down)
        self._holds_button = down

    @abstractmethod
    def _set_button(self, down: bool) -> None: ...

    def let_go(self) -> None:
        if self._holds_button:
            self.button(False)
        wait_for(self.settle, LETTING_GO_SECONDS)


def wait_for(condition: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
