"""One-time links, and the keys that they are traded for.

There is no cookie: a browser would send one to every port on loopback, and to a browser all those
ports are one site. The page keeps the key where only its own origin can read it.
"""

import secrets
import time
from collections.abc import Callable
from hashlib import sha256
from typing import NamedTuple

from melra.server.http.responses import Unauthorized

_WAY_BACK = "For a new link, press Enter where `melra console` runs, or run `melra console --open`"


def new_secret() -> str:
    return secrets.token_urlsafe(32)


def digest_of(secret: str) -> str:
    """Secrets are looked up by this, so the time that it takes says nothing of them."""
    return sha256(secret.encode(errors="replace")).hexdigest()


def link_to(url: str, token: str) -> str:
    """A fragment is not sent, so a preview that only fetches the link cannot use it up."""
    return f"{url}/#{token}"


class _Use(NamedTuple):
    at: str
    key: str


class Door:
    """`on_use` is told of each use of a link, so that a stolen one does not go unnoticed.

    `is_invited` takes up a link that another process has made, given its token's digest.
    """

    def __init__(
        self, url: str, on_use: Callable[[str], None], is_invited: Callable[[str], bool]
    ) -> None:
        self._url, self._on_use, self._is_invited = url, on_use, is_invited
        self._unused: str | None = None
        self._used: dict[str, _Use] = {}
        self._keys: set[str] = set()

    def new_link(self) -> str:
        """The last one stops working, if it has not been used."""
        self._unused = digest_of(token := new_secret())
        return link_to(self._url, token)

    def enter(self, token: str, key: str) -> str:
        """Gives a key, once. The tab that has it may come again, showing it."""
        if use := self._used.get(digest := digest_of(token)):
            if digest_of(key) == digest_of(use.key):
                return key
            warning = "If that was not you, somebody else can decide: stop the console"
            self._on_use(f"refused a link, which was first used at {use.at}. {warning}")
            raise Unauthorized("link_used", f"this link was used at {use.at}. {warning}")
        if digest == self._unused:
            self._unused = None
        elif not self._is_invited(digest):
            message = "that is not this console's link, or a newer one has replaced it"
            raise Unauthorized("link_unknown", message)
        use = self._used[digest] = _Use(time.strftime("%H:%M:%S"), new_secret())
        self._keys.add(digest_of(use.key))
        self._on_use(f"a browser came in at {use.at}; that link is now used up")
        return use.key

    def require_key(self, given: str) -> None:
        if digest_of(given) not in self._keys:
            raise Unauthorized("unauthorized", f"this tab has not opened a link. {_WAY_BACK}")
