"""The one-time link, and the key that it is traded for.

There is no cookie: a browser would send one to every port on loopback, and to a browser all those
ports are one site. The page keeps the key where only its own origin and tab can read it.
"""

import secrets
import time
from collections.abc import Callable

from melra.server.http.responses import Unauthorized
from melra.server.http.site import Site, is_same

_WAY_BACK = "stop `melra console` and start it again for a new link"


def new_secret() -> str:
    return secrets.token_urlsafe(32)


class Door:
    """`on_use` is told of each use of the link, so that a stolen one does not go unnoticed."""

    def __init__(self, site: Site, on_use: Callable[[str], None]) -> None:
        self._site, self._on_use = site, on_use
        self._key = new_secret()
        self._used_at: str | None = None

    @property
    def link(self) -> str:
        """A fragment is not sent, so a preview that only fetches the link cannot use it up."""
        return f"{self._site.url}/#{self._site.token}"

    def enter(self, token: str) -> str:
        """Gives the key, once."""
        if not self._site.is_token(token):
            message = f"that is not this console's link. Open all of the link, or {_WAY_BACK}"
            raise Unauthorized("link_unknown", message)
        if self._used_at:
            warning = f"If that was not you, somebody else can approve: {_WAY_BACK}"
            self._on_use(f"refused the link, which was first used at {self._used_at}. {warning}")
            raise Unauthorized("link_used", f"this link was used at {self._used_at}. {warning}")
        self._used_at = time.strftime("%H:%M:%S")
        self._on_use(f"a browser came in at {self._used_at}; the link is now used up")
        return self._key

    def require_key(self, given: str) -> None:
        if not is_same(given, self._key):
            message = f"only the tab that opened the link is let in. Go back to it, or {_WAY_BACK}"
            raise Unauthorized("unauthorized", message)
