"""Wording failures. A fault is shown unredacted, so it quotes no typed value, and no page."""

import re

from playwright.async_api import Error

from melra.core.values import Fault
from melra.effects.cutting import marked
from melra.errors import MelraError
from melra.evidence.lookup import Result

SESSION_LOST = "browser_session_lost"

_MAX_GIST_CHARS = 200
_MAX_PLACE_CHARS = 200
_CALL = re.compile(r"^[\w.]+: (Error: )?")
_EVALUATION = re.compile(r"\w+\.evaluate")
_QUOTATION_OR_URL = re.compile(r"""["'].*["']|\w+://\S+""")


class PageError(MelraError):
    """What the page says goes in `seen`, which becomes a partial result and is not shown openly."""

    def __init__(self, code: str, message: str, **seen: object) -> None:
        super().__init__(code, message)
        self.partial: Result | None = (
            marked({"success": False, "untrusted": True, **seen}) if seen else None
        )


class NotYet(PageError):
    """It may come right by itself. If time runs out first, this is the reason that is given."""


class Unfinished(Exception):
    """A change has stopped at a known point, with nothing under way: a result, and not doubt."""


def session_lost() -> MelraError:
    return MelraError(
        SESSION_LOST,
        "there is no browser session: none was opened in this process, or it has ended. A session "
        "does not survive its process, a crash of the browser, an interrupted change or a long "
        "idle spell. Begin again from `navigate`, in a new run if this is one, and leave out the "
        "changes that were already made",
    )


def fault_of(error: Exception) -> Fault:
    if isinstance(error, MelraError):
        return Fault.of(error)
    return Fault("browser_error", gist(error))


def gist(error: Exception) -> str:
    """Playwright goes on to quote its arguments and the page, so little of its text is kept."""
    text = error.message if isinstance(error, Error) else repr(error)
    if _EVALUATION.match(text):  # the rest may be whatever the page chose to throw
        return "the page changed while it was being read, or its scripts interfered"
    first_line = _CALL.sub("", text.partition("\n")[0])
    return _QUOTATION_OR_URL.sub("...", first_line)[:_MAX_GIST_CHARS]


def place(url: str) -> str:
    """A URL as a fault may show it. A page can write anything in its path, so that is left out."""
    scheme, _, rest = url.partition(":")
    host = re.split("[/?#]", rest[2:])[0].rpartition("@")[2]
    return f"{scheme}://{host}"[:_MAX_PLACE_CHARS] if rest.startswith("//") else f"{scheme}:"
