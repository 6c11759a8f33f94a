"""What the driver reports of the screen. Every length is in pixels, from the top left corner."""

from typing import NamedTuple

from msgspec import Struct

OCR_ROLE = "text"
MAX_TEXT_CHARS = 2000


def plain(text: str) -> str:
    """As it is compared: without case or spacing."""
    return " ".join(text.casefold().split())


class Point(NamedTuple):
    x: int
    y: int

    def __str__(self) -> str:
        return f"({self.x}, {self.y})"


class Box(Struct, frozen=True):
    x: int
    y: int
    width: int
    height: int

    @classmethod
    def between(cls, left: float, top: float, right: float, bottom: float) -> "Box":
        x, y = round(left), round(top)
        return cls(x, y, max(0, round(right) - x), max(0, round(bottom) - y))

    @property
    def edges(self) -> tuple[int, int, int, int]:
        return self.x, self.y, self.right, self.bottom

    @property
    def right(self) -> int:
        return self.x + self.width

    @property
    def bottom(self) -> int:
        return self.y + self.height

    @property
    def centre(self) -> Point:
        return Point(self.x + self.width // 2, self.y + self.height // 2)

    @property
    def is_empty(self) -> bool:
        return not (self.width and self.height)

    def holds(self, point: Point) -> bool:
        return self.x <= point.x < self.right and self.y <= point.y < self.bottom

    def within(self, other: "Box") -> "Box":
        left, top = max(self.x, other.x), max(self.y, other.y)
        return Box.between(left, top, min(self.right, other.right), min(self.bottom, other.bottom))

    def scaled(self, factor: float) -> "Box":
        return Box.between(*(edge * factor for edge in self.edges))


NOWHERE = Box(0, 0, 0, 0)


class Screen(Struct, frozen=True):
    bounds: Box
    monitors: tuple[Box, ...]  # of unequal sizes, they leave parts that no pointer can reach


class Window(Struct, frozen=True):
    id: str
    title: str
    pid: int | None
    frame: Box
    content: Box  # without the window manager's decorations
    is_showing: bool = True
    is_popup: bool = False

    def is_titled(self, part: str) -> bool:
        return plain(part) in plain(self.title)


class Element(Struct, frozen=True):
    role: str
    name: str
    bounds: Box  # of the part that is not scrolled or moved out of view; empty if there is none
    window: Window  # the one that it is drawn in
    value: str | None = None
    checked: str | None = None
    is_enabled: bool = True
    is_focused: bool = False
    is_covered: bool = False
    confidence: float | None = None  # only if it was read by OCR

    @property
    def is_showing(self) -> bool:
        return not self.bounds.is_empty


class Scene(Struct, frozen=True):
    elements: list[Element]
    unread: list[Window]  # showing, with no tree, and not read by OCR either
    is_truncated: bool = False


class Picture(Struct, frozen=True):
    png: bytes
    width: int
    height: int
