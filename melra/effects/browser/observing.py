"""What a result says about the page. All of it is a stranger's text, and is bounded here."""

import msgspec
from playwright.async_api import ElementHandle, Frame

from melra.effects.browser.model import BrowserOperation
from melra.effects.browser.scripts import checked, script
from melra.effects.browser.session import Session
from melra.effects.browser.tab import Tab
from melra.effects.cutting import CutList, CutText, clip, first
from melra.evidence.lookup import Result

INTO_FRAME = ">>>"

_MAX_ELEMENTS = 200
_MAX_OPTIONS = 50
_MAX_FIELD_CHARS = 2000
_MAX_LABEL_CHARS = 200
_LABELS = ("role", "name", "value")
_NARROW = "give `inspect` a `target`"


class Element(msgspec.Struct, omit_defaults=True):
    selector: str
    role: str
    name: str
    value: str | None = None
    options: list[str] | None = None
    href: str | None = None
    checked: bool | None = None
    disabled: bool | None = None


class _Reading(msgspec.Struct, rename="camel"):
    text: str
    elements: list[Element]
    has_captcha: bool


async def observe(tab: Tab, operation: BrowserOperation, root: ElementHandle | None) -> Result:
    """Of the whole page with its frames, or of `root` alone."""
    lists_elements = operation.action == "inspect"
    limits = {"maxChars": operation.max_chars, "maxElements": lists_elements * (_MAX_ELEMENTS + 1)}

    async def read(frame: Frame) -> _Reading:
        if root:
            reading = checked(await root.evaluate(script("read"), limits), _Reading)
        else:
            reading = checked(await frame.evaluate(script("readDocument"), limits), _Reading)
        path = await path_to(frame) if reading.elements else ""
        for element in reading.elements:
            element.selector = path + element.selector
        return reading

    if tab.is_blank:
        readings = []
    elif root:
        readings = [await read(await root.owner_frame() or tab.page.main_frame)]
    else:
        await tab.page.wait_for_load_state("domcontentloaded")
        readings = await tab.in_frames(read)
    text = "\n\n".join(each.text for each in readings if each.text)
    seen: Result = {
        "url": tab.shown_url,
        "title": "" if tab.is_blank else clip(await tab.page.title(), _MAX_FIELD_CHARS),
        "status": tab.status,
        "text": clip(text, operation.max_chars, f"raise maxChars, or {_NARROW}"),
        "truncated": len(text) > operation.max_chars,
        "captcha": any(each.has_captcha for each in readings),
    }
    if lists_elements:
        elements = [element for each in readings for element in each.elements]
        seen["elements"] = first(list(map(shown, elements)), _MAX_ELEMENTS, _NARROW)
        seen["elementsTruncated"] = len(elements) > _MAX_ELEMENTS
    if isinstance(readings, CutList):
        why = f"{readings.why}; {_NARROW}"
        seen["text"] = CutText(seen["text"], why)
        if lists_elements:
            seen["elements"] = CutList(seen["elements"], why)
    return seen


async def list_tabs(session: Session) -> list[Result]:
    """It asks the browser and not the pages, one of which may have stalled."""
    listed = []
    for index, tab in enumerate(list(session.tabs)):
        title = (await tab.devtools.send("Target.getTargetInfo"))["targetInfo"]["title"]
        about = {"url": tab.shown_url, "title": clip(title, _MAX_FIELD_CHARS)}
        listed.append({"index": index, **about, "active": tab is session.tab})
    return listed


async def path_to(frame: Frame) -> str:
    """What goes before a selector, so that it is looked for in this frame and in no other."""
    if frame.parent_frame is None:
        has_frames = any(not each.is_detached() for each in frame.child_frames)
        return f"{INTO_FRAME} " if has_frames else ""
    holder = checked(await (await frame.frame_element()).evaluate(script("selectorOf")), str)
    outer = await path_to(frame.parent_frame) if frame.parent_frame.parent_frame else ""
    return f"{outer}{holder} {INTO_FRAME} "


def shown(element: Element) -> Result:
    described: Result = msgspec.to_builtins(element)
    for key, value in described.items():
        if isinstance(value, str):
            described[key] = clip(value, _MAX_LABEL_CHARS if key in _LABELS else _MAX_FIELD_CHARS)
    if element.options:
        options = [clip(each, _MAX_LABEL_CHARS) for each in element.options]
        described["options"] = first(options, _MAX_OPTIONS)
    return described
