"""Why a call gave no result. Users tell these apart by `code`."""

import re

from melra.errors import MelraError

READ_THE_STATUS = (
    "so its outcome is unknown, and it was not sent again. Read the status of its task or "
    "workflow before you do anything else, and do not plan a change again"
)

_CODED = re.compile(r"([a-z][a-z0-9]*(?:_[a-z0-9]+)+|[a-z]+(?=:))\b[:\s]*(.*)", re.DOTALL)


class Declined(MelraError):
    """The server answered, with an error."""


class Disconnected(MelraError):
    """There is no server to be had, or it has gone."""


def coded(text: str) -> Declined | None:
    """The error in a text that starts with its code."""
    found = _CODED.match(text)
    return Declined(found[1], found[2] or "the server said no more") if found else None
