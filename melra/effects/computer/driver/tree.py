"""The accessibility tree, through xa11y: AT-SPI on Linux, AX on macOS, UI Automation on Windows.

An application says where its elements are, but not whether they can be seen. So each of its
windows is first found among the desktop's own, and one that is not there is not believed.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import xa11y
from msgspec.structs import replace

from melra.effects.computer.driver import atspi
from melra.effects.computer.screen import MAX_TEXT_CHARS, NOWHERE, Box, Element, Point, Window

MAX_NODES = 5000
_KEPT_CHARS = MAX_TEXT_CHARS + 1  # one more than a result keeps shows that there was more
_MAX_DEPTH = 100
_SLACK_PIXELS = 2
_OPEN_POPUPS = ("menu", "menu_item", "combo_box")
_SCROLLERS = ("scroll pane", "viewport", "AXScrollArea")
_ONLY_LAYOUT = ("group", "unknown", "separator", "static_text", "image")


def shortcoming() -> tuple[str, str] | None:
    try:
        xa11y.App.list()
    except xa11y.XA11yError as why:
        remedy = "on Linux, install at-spi2-core and run this in the desktop's D-Bus session"
        return "accessibility_missing", f"the accessibility tree is out of reach ({why}); {remedy}"
    return None


def top_levels() -> list[xa11y.Element]:
    """Empty where there is no tree at all."""
    nodes: list[xa11y.Element] = []
    with suppress(xa11y.XA11yError):
        for application in xa11y.App.list():
            with suppress(xa11y.XA11yError):
                nodes += application.children()
    return nodes


def box_of(node: xa11y.Element) -> Box:
    """In the application's own units."""
    if atspi.serves(node):
        return atspi.bounds(node)
    rect = node.bounds
    return Box(rect.x, rect.y, rect.width, rect.height) if rect else NOWHERE


class _Setting(NamedTuple):
    """What an element takes from its ancestors."""

    window: Window
    scale: float  # from the application's units to pixels
    view: Box  # outside it, nothing shows
    name: str = ""  # of the nearest named one
    may_pop_up: bool = False
    depth: int = 0


class TreeReader:
    def __init__(
        self, windows: list[Window], screen: Box, window_at: Callable[[Point], Window | None]
    ) -> None:
        self._windows = windows
        self._screen = screen
        self._window_at = window_at
        self._nodes_left = MAX_NODES
        self.is_truncated = False

    def read(self, title: str) -> list[Element]:
        elements: list[Element] = []
        for top in top_levels():
            setting = self._place(top)
            if setting and setting.window.is_showing and setting.window.is_titled(title):
                elements += self._descend(top, setting)
        # A popup may be listed both under the element that opened it and by itself.
        return list({(it.role, it.name, it.bounds, it.window.id): it for it in elements}.values())

    def _place(self, top: xa11y.Element) -> _Setting | None:
        claimed = box_of(top)
        fits = [
            _Setting(window, scale, box.within(self._screen))
            for window in self._windows
            if window.pid == top.pid or (window.title and window.title == top.name)
            for box in (window.frame, window.content)
            if (scale := _scale_between(claimed, box))
        ]
        # Of twins, only the active one is taken for the upper. A wrong guess then only refuses.
        ordered = reversed(fits) if top.active else fits
        return max(
            ordered,
            key=lambda fit: (fit.window.pid == top.pid, fit.window.title == top.name),
            default=None,
        )

    def _descend(self, parent: xa11y.Element, setting: _Setting) -> Iterator[Element]:
        try:
            children = parent.children()
        except xa11y.XA11yError:
            return  # It has gone since it was listed.
        for node in children:
            if not self._nodes_left or setting.depth >= _MAX_DEPTH:
                self.is_truncated = True
                return
            self._nodes_left -= 1
            element = self._element(node, setting)
            is_its_parents_label = element.role == "static_text" and element.name == setting.name
            says_nothing = element.role in _ONLY_LAYOUT and not (element.name or element.value)
            if not (is_its_parents_label or says_nothing):
                yield element
            # What is out of view can hold far more than all the rest. A wrapper may have no size.
            if element.is_showing or (box_of(node).is_empty and _claims_to_show(node)):
                yield from self._descend(node, self._inside(node, element, setting))

    def _element(self, node: xa11y.Element, setting: _Setting) -> Element:
        box, window = box_of(node).scaled(setting.scale), setting.window
        bounds = box.within(setting.view)
        if setting.may_pop_up and self._screen.holds(box.centre):
            above = self._window_at(box.centre)
            if above and above.is_popup and above.pid == window.pid:
                bounds, window = box.within(above.frame), replace(above, title=window.title)
        if bounds.is_empty or not _claims_to_show(node):
            bounds = NOWHERE
        above = None if bounds.is_empty else self._window_at(bounds.centre)
        return Element(
            node.role,
            (node.name or "")[:_KEPT_CHARS],
            bounds,
            window,
            value=node.value and node.value[:_KEPT_CHARS],
            checked=node.checked,
            is_enabled=node.enabled,
            is_focused=node.focused,
            is_covered=above is None or above.id != window.id,
        )

    def _inside(self, node: xa11y.Element, element: Element, setting: _Setting) -> _Setting:
        scrolls = node.raw.get("atspi_role", node.raw.get("ax_role")) in _SCROLLERS
        return setting._replace(
            view=element.bounds if scrolls else setting.view,
            name=element.name or setting.name,
            may_pop_up=setting.may_pop_up or node.role in _OPEN_POPUPS,
            depth=setting.depth + 1,
        )


def _claims_to_show(node: xa11y.Element) -> bool:
    return atspi.is_showing(node) if atspi.serves(node) else node.visible


def _scale_between(claimed: Box, real: Box) -> float | None:
    """On a dense screen an application may count in larger units, by a factor that it keeps."""
    if claimed.is_empty:
        return None
    scale = round(real.width / claimed.width * 16) / 16 or 1
    gaps = (abs(a - b) for a, b in zip(claimed.scaled(scale).edges, real.edges, strict=True))
    return scale if max(gaps) <= _SLACK_PIXELS * scale else None
