import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from melra.document import MAX_DURATION_MS, MAX_TEXT_CHARS, BadFields, about, camel_case, document
from melra.effects.browser.keys import chord
from melra.urls import MAX_URL_CHARS, fault_in

MAX_PAGE_CHARS = 1_000_000
_MAX_TARGET_CHARS = 2000
_MAX_ITEMS = 100
_MAX_PIXELS = 1_000_000
_MAX_PAUSE_MS = 60_000

Read = Literal[
    "navigate", "back", "forward", "reload", "inspect", "wait", "scroll", "screenshot",
    "tabs", "tab_new", "tab_switch",
]  # fmt: skip
Change = Literal["click", "type", "fill_form", "select", "press", "upload", "download", "close"]


class _Usage(NamedTuple):
    is_change: bool = False
    needs: tuple[str, ...] = ()
    takes: tuple[str, ...] = ()


# Of the fields that have no default. Every action takes `url`.
_USAGE = {
    "navigate": _Usage(needs=("url",)),
    "back": _Usage(),
    "forward": _Usage(),
    "reload": _Usage(),
    "inspect": _Usage(takes=("target",)),
    "wait": _Usage(takes=("target", "state", "url_contains")),
    "scroll": _Usage(takes=("target", "direction")),
    "screenshot": _Usage(takes=("target",)),
    "tabs": _Usage(),
    "tab_new": _Usage(),
    "tab_switch": _Usage(needs=("tab_index",)),
    "click": _Usage(True, needs=("target",)),
    "type": _Usage(True, needs=("target", "value")),
    "fill_form": _Usage(True, needs=("fields",)),
    "select": _Usage(True, needs=("target",), takes=("value", "values")),
    "press": _Usage(True, needs=("key",), takes=("target",)),
    "upload": _Usage(True, needs=("target", "file_paths")),
    "download": _Usage(True, needs=("target",)),
    "close": _Usage(True, takes=("tab_index",)),
}
_PARTICULAR = sorted({name for usage in _USAGE.values() for name in usage.needs + usage.takes})


@document
class PageTarget:
    """An element of the page. It must fit all that is given."""

    selector: str | None = about(
        "CSS. `>>>` steps into a frame.", default=None, min_length=1, max_length=_MAX_TARGET_CHARS
    )
    role: str | None = about("An ARIA role, such as button.", default=None, max_length=40)
    name: str | None = about(
        "Its accessible name or label.", default=None, min_length=1, max_length=_MAX_TARGET_CHARS
    )
    text: str | None = about(
        "The text that it shows.", default=None, min_length=1, max_length=_MAX_TARGET_CHARS
    )

    def __post_init__(self) -> None:
        if self.role is not None and not re.fullmatch("[a-z]+", self.role):
            raise BadFields({"role": "must be an ARIA role in lower case, such as button"})
        if not (self.selector or self.role or self.name or self.text):
            raise BadFields({"selector": "is required, unless there is a `role`, `name` or `text`"})


@document
class FormField:
    target: PageTarget
    value: str = about(
        'Text, an option, or "true" or "false" for a checkbox.', max_length=MAX_TEXT_CHARS
    )


@document
class BrowserOperation:
    kind: Literal["browser"]
    action: Literal[Read, Change]
    url: str | None = about(
        "Where `navigate` and `tab_new` go. For any other action, where the page must be.",
        default=None,
        min_length=1,
        max_length=MAX_URL_CHARS,
    )
    target: PageTarget | None = None
    value: str | None = about(
        "What to type, or the option to select.", default=None, max_length=MAX_TEXT_CHARS
    )
    values: tuple[str, ...] | None = about(
        "The options to select, by value or label.", default=None, max_length=_MAX_ITEMS
    )
    fields: tuple[FormField, ...] | None = about(
        "For `fill_form`, in order.", default=None, min_length=1, max_length=_MAX_ITEMS
    )
    file_paths: tuple[str, ...] | None = about(
        "Relative to the workspace.", default=None, min_length=1, max_length=_MAX_ITEMS
    )
    key: str | None = about("Such as Enter or Control+a.", default=None, max_length=100)
    direction: Literal["up", "down", "top", "bottom", "into_view"] | None = about(
        "By default `down`, or `into_view` with a target.", default=None
    )
    pixels: int = about("How far `up` and `down` scroll.", default=600, ge=1, le=_MAX_PIXELS)
    state: Literal["visible", "hidden", "attached", "detached"] | None = about(
        "What `wait` wants of its target. By default `visible`.", default=None
    )
    url_contains: str | None = about(
        "What `wait` wants of the URL.", default=None, min_length=1, max_length=MAX_URL_CHARS
    )
    tab_index: int | None = about("As `tabs` lists it.", default=None, ge=0)
    delay_ms: int = about("Between keystrokes.", default=0, ge=0, le=_MAX_PAUSE_MS)
    clear_first: bool = about("Replace a field's text, and not add to it.", default=True)
    accept_dialogs: bool = about("Say OK if a change asks for confirmation.", default=True)
    full_page: bool = about("For `screenshot`: not only what is in view.", default=False)
    timeout_ms: int = about("For the whole action.", default=30_000, ge=1, le=MAX_DURATION_MS)
    settle_quiet_ms: int = about(
        "A page has settled once it is still for this long.", default=180, ge=0, le=_MAX_PAUSE_MS
    )
    settle_timeout_ms: int = about(
        "The longest wait for that.", default=1500, ge=0, le=_MAX_PAUSE_MS
    )
    max_chars: int = about("Kept of the page's text.", default=20_000, ge=0, le=MAX_PAGE_CHARS)

    def __post_init__(self) -> None:
        faults = dict(self._misplaced_fields()) | dict(self._bad_values())
        if faults:
            raise BadFields(faults)

    @property
    def is_change(self) -> bool:
        return _USAGE[self.action].is_change

    @property
    def opens_page(self) -> bool:
        return self.action in ("navigate", "tab_new")

    @property
    def guard(self) -> str | None:
        """Where the open page must be."""
        return None if self.opens_page else self.url

    def _misplaced_fields(self) -> Iterator[tuple[str, str]]:
        usage = _USAGE[self.action]
        for name in _PARTICULAR:
            is_given = getattr(self, name) is not None
            if name in usage.needs and not is_given:
                yield camel_case(name), f"is required for `{self.action}`"
            elif is_given and name not in ("url", *usage.needs, *usage.takes):
                yield camel_case(name), f"is not used by `{self.action}`; remove it"
        if self.action == "select" and (self.value is None) == (self.values is None):
            yield "values", "`select` needs either `value` or `values`"
        if self.target is None and (self.state or self.direction == "into_view"):
            yield "target", f"is required for `{self.state or self.direction}`"

    def _bad_values(self) -> Iterator[tuple[str, str]]:
        if self.url and (fault := fault_in(self.url)):
            yield "url", fault
        elif self.url and "\\" in re.split("[?#]", self.url)[0]:
            # A browser reads it as a slash, and so would go where the policy did not look.
            yield "url", "has a backslash; write `/`, or %5C"
        if self.key is not None and chord(self.key) is None:
            yield "key", "is not a key such as Enter, ArrowDown, a or Control+a; for text, `type`"
