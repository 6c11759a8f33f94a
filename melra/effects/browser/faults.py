"""Wording failures. A fault is shown unredacted, so it never quotes a typed value or a query."""

import re

from playwright.async_api import Error

from melra.core.values import Fault
from melra.errors import MelraError

_MAX_GIST_CHARS = 200
_MAX_PLACE_CHARS = 200
_CALL = re.compile(r"^[\w.]+: (Error: )?")
_QUOTATION_OR_URL = re.compile(r"""["'].*["']|\w+://\S+""")


class NotYet(MelraError):
    """It may come right by itself. If time runs out first, this is the reason that is given."""


def session_lost() -> MelraError:
    return MelraError(
        "browser_session_lost",
        "there is no browser session: none was opened in this process, or it has ended. A session "
        "does not survive its process, a crash of the browser, an interrupted change or a long "
        "idle spell. Begin again from `navigate`, in a new run if this is one, and leave out the "
        "changes that were already made",
    )


def fault_of(error: Exception) -> Fault:
    if isinstance(error, MelraError):
        return Fault(error.code, error.message)
    return Fault("browser_error", gist(error))


def gist(error: Exception) -> str:
    """Playwright goes on to quote its arguments and the page, so little of its text is kept."""
    text = error.message if isinstance(error, Error) else repr(error)
    first_line = _CALL.sub("", text.partition("\n")[0])
    return _QUOTATION_OR_URL.sub("...", first_line)[:_MAX_GIST_CHARS]


def place(url: str) -> str:
    """A page's URL as a fault may show it."""
    return re.sub(r"(?<=//)[^/]*@", "", re.split("[?#]", url)[0])[:_MAX_PLACE_CHARS]
