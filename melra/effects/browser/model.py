import re
from collections.abc import Iterator
from typing import Literal, get_args

from melra.document import MAX_DURATION_MS, MAX_TEXT_CHARS, BadFields, about, document
from melra.effects.browser.keys import chord
from melra.effects.signature import Signature
from melra.urls import MAX_URL_CHARS, fault_in

MAX_PAGE_CHARS = 1_000_000
_MAX_TARGET_CHARS = 2000
_MAX_ITEMS = 100
_MAX_PIXELS = 1_000_000
_MAX_PAUSE_MS = 60_000
DEFAULT_TIMEOUT_MS = 30_000
_KEYSTROKE_MS = 30  # generous, since running out of time midway is doubt
_BRIEF_TYPING_MS = 3000

Read = Literal[
    "navigate", "back", "forward", "reload", "inspect", "wait", "scroll", "screenshot",
    "tabs", "tab_new", "tab_switch",
]  # fmt: skip
Change = Literal["click", "type", "fill_form", "select", "press", "upload", "download", "close"]

_CHANGES = get_args(Change)
_SIGNATURES = {
    "navigate": Signature(needs=("url",)),
    "inspect": Signature(takes=("target",)),
    "wait": Signature(takes=("target", "value", "state", "url_contains")),
    "scroll": Signature(takes=("target", "direction")),
    "screenshot": Signature(takes=("target",)),
    "tab_switch": Signature(needs=("tab_index",)),
    "click": Signature(needs=("target",)),
    "type": Signature(needs=("target", "value")),
    "fill_form": Signature(needs=("fields",)),
    "select": Signature(needs=("target",), takes=("value", "values")),
    "press": Signature(needs=("key",), takes=("target",)),
    "upload": Signature(needs=("target", "file_paths")),
    "download": Signature(needs=("target",)),
    "close": Signature(takes=("tab_index",)),
}
# A change that ignored these could land somewhere other than its author meant.
_NEVER_IGNORED = ("target", "fields", "tab_index", "url_contains")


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
        if self.role is not None:
            if not re.fullmatch("[A-Za-z]+", self.role):
                raise BadFields({"role": "must be an ARIA role, such as button"})
            object.__setattr__(self, "role", self.role.lower())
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
    exact_url: bool = about("The page must have `url`'s query and fragment too.", default=False)
    target: PageTarget | None = None
    value: str | None = about(
        "What to type, the option to select, or the text to wait for.",
        default=None,
        max_length=MAX_TEXT_CHARS,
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
    pixels: int = about("How far `up` and `down` scroll.", default=600, ge=0, le=_MAX_PIXELS)
    state: Literal["visible", "hidden", "attached", "detached"] | None = about(
        "What `wait` wants of its target or text. By default `visible`.", default=None
    )
    url_contains: str | None = about(
        "What `wait` wants of the URL.", default=None, min_length=1, max_length=MAX_URL_CHARS
    )
    tab_index: int | None = about("As `tabs` lists it.", default=None, ge=0)
    delay_ms: int = about("Between keystrokes.", default=0, ge=0, le=_MAX_PAUSE_MS)
    clear_first: bool = about("Replace a field's text, and not add to it.", default=True)
    accept_dialogs: bool = about("Say OK if a change asks for confirmation.", default=True)
    full_page: bool = about("For `screenshot`: not only what is in view.", default=False)
    timeout_ms: int = about(
        "For the whole action. The default grows with a long text.",
        default=DEFAULT_TIMEOUT_MS,
        ge=1,
        le=MAX_DURATION_MS,
    )
    settle_quiet_ms: int = about(
        "A page has settled once it is still for this long.", default=180, ge=0, le=_MAX_PAUSE_MS
    )
    settle_timeout_ms: int = about(
        "The longest wait for that.", default=1500, ge=0, le=_MAX_PAUSE_MS
    )
    max_chars: int = about("Kept of the page's text.", default=20_000, ge=0, le=MAX_PAGE_CHARS)

    def __post_init__(self) -> None:
        faults = self._fit_fields()
        if self.timeout_ms == DEFAULT_TIMEOUT_MS and self.typing_ms > _BRIEF_TYPING_MS:
            # Here, so that the task's default budget grows with it.
            longer = min(DEFAULT_TIMEOUT_MS + self.typing_ms, MAX_DURATION_MS)
            object.__setattr__(self, "timeout_ms", longer)
        if faults := faults | dict(self._bad_values()):
            raise BadFields(faults)

    @property
    def is_change(self) -> bool:
        return self.action in _CHANGES

    @property
    def opens_page(self) -> bool:
        return self.action in ("navigate", "tab_new")

    @property
    def guard(self) -> str | None:
        """Where the open page must be."""
        return None if self.opens_page else self.url

    @property
    def typing_ms(self) -> int:
        """The time that is set aside for its keystrokes."""
        return self._keystrokes * (_KEYSTROKE_MS + self.delay_ms)

    @property
    def _keystrokes(self) -> int:
        if self.action == "type":
            return len(self.value or "")
        return sum(len(field.value) for field in self.fields or ())

    def _fit_fields(self) -> dict[str, str]:
        needs, takes = _SIGNATURES.get(self.action, Signature())
        return Signature(needs, (*takes, "url")).fit(self, _NEVER_IGNORED if self.is_change else ())

    def _bad_values(self) -> Iterator[tuple[str, str]]:
        if self.action == "select" and (self.value is None) == (self.values is None):
            yield "values", "`select` needs either `value` or `values`"
        if self.target is None and self.direction == "into_view":
            yield "target", "is required for `into_view`"
        if self.url and (fault := fault_in_url(self.url)):
            yield "url", fault
        if self._keystrokes * self.delay_ms >= self.timeout_ms:
            yield "delayMs", "would take the typing past `timeoutMs`; lower one, or raise the other"
        if self.key is not None and chord(self.key) is None:
            yield "key", "is not a key such as Enter, ArrowDown, a or Control+a; for text, `type`"


def fault_in_url(url: str) -> str | None:
    # A browser reads one as a slash, and so would go where the policy did not look.
    has_backslash = "\\" in re.split("[?#]", url)[0]
    return fault_in(url) or ("has a backslash; write `/`, or %5C" if has_backslash else None)
