"""Keeping caches out of a probe, which must show what the provider holds now."""

import re
from collections.abc import Mapping

ASK_THE_ORIGIN = {"Cache-Control": "no-cache, no-store, max-age=0", "Pragma": "no-cache"}

_CACHE_STATUS = re.compile(r"(.+-)?cache(-status)?")
# A hit that was refreshed, or a stale entry that was forwarded, did reach the origin.
_HIT = re.compile(r"(?<![a-z])(?<!refresh_)(?<!fwd=)(hit|stale|updating)(?![a-z])", re.IGNORECASE)
_SIGNS = {
    "age": re.compile("[1-9]"),  # Caches put `Age: 0` on what they have only passed on.
    "warning": re.compile(r"(^|, )11[0-3] "),
    "x-varnish": re.compile(r"\d \d"),  # the ids of this request, and of the one that was stored
}


def sign_of_a_cache(headers: Mapping[str, str]) -> str | None:
    """The name of a header which shows that the reply was a stored one."""
    for name, value in headers.items():
        sign = _HIT if _CACHE_STATUS.fullmatch(name) else _SIGNS.get(name)
        if sign and sign.search(value):
            return name
    return None
