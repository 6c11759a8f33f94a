"""What is on the screen: each window's accessibility tree where it has one, and else OCR."""

from collections.abc import Iterator

from melra.effects.computer.driver.desktop import Desktop
from melra.effects.computer.driver.tree import TreeReader
from melra.effects.computer.screen import OCR_ROLE, Box, Element, Scene, Window

_MIN_READABLE_PIXELS = 8


def read_scene(desktop: Desktop, tesseract: str | None, title: str) -> Scene:
    screen, windows = desktop.screen().bounds, desktop.windows()
    by_id: dict[str | None, Window] = {window.id: window for window in windows}
    reader = TreeReader(windows, screen, lambda point: by_id.get(desktop.window_id_at(*point)))
    elements = reader.read(title)

    described = {element.window.id for element in elements if element.is_showing}
    wanted = (window for window in _in_sight(windows, screen) if window.is_titled(title))
    bare = [window for window in wanted if window.id not in described]
    if bare and tesseract:
        elements = [*elements, *_read_by_ocr(tesseract, desktop, bare, screen)]
        return Scene(elements, [], reader.is_truncated)
    return Scene(elements, bare, reader.is_truncated)


def _in_sight(windows: list[Window], screen: Box) -> Iterator[Window]:
    showing = [window for window in windows if window.is_showing]
    for height, window in enumerate(showing, 1):
        area = window.content.within(screen)
        is_hidden = any(area.within(above.frame) == area for above in showing[height:])
        if min(area.width, area.height) >= _MIN_READABLE_PIXELS and not is_hidden:
            yield window


def _read_by_ocr(
    tesseract: str, desktop: Desktop, windows: list[Window], screen: Box
) -> Iterator[Element]:
    from melra.effects.computer.driver.ocr import read_phrases

    image = desktop.image()
    for window in windows:
        area = window.content.within(screen)
        for text, bounds, confidence in read_phrases(tesseract, image, area):
            # With its end under another window, "Save all" would pass for "Save".
            (x, y), margin = bounds.centre, bounds.height
            left, right = max(area.x, bounds.x - margin), min(area.right - 1, bounds.right + margin)
            if all(desktop.window_id_at(each, y) == window.id for each in (left, x, right)):
                yield Element(OCR_ROLE, text, bounds, window, confidence=confidence)
