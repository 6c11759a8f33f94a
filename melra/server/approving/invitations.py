"""How another process gets a link to a console that is running.

It makes up a token, and leaves a file in the home that is named for the token's digest, and for a
proof that it has opened the store. So a link takes all that `melra approve` does: leave to write
there, the key, and any password. Reading the home gives none.
"""

import os
import shutil
import time
from contextlib import closing, suppress
from pathlib import Path

from melra.disk import NamedLock
from melra.engine.settings import Settings
from melra.errors import ConfigurationError, MelraError
from melra.log.opening import open_journal
from melra.log.projections import STORE_STREAM
from melra.server.approving.door import digest_of, link_to, new_secret

VALID_SECONDS = 10 * 60
_FOLDERS = "console-links-"


class Invitations:
    """Those to the console on one port. Their folder is locked for as long as that runs."""

    def __init__(self, settings: Settings, port: int) -> None:
        self.port, self._home, self._location = port, settings.home, settings.location
        self._folder = settings.home / f"{_prefix(settings)}{port}"
        self._lock: NamedLock | None = None

    @classmethod
    def of_running_console(cls, settings: Settings, port: int | None) -> "Invitations | None":
        """Of several on this store, the one on `port`, or else the lowest."""
        names = (each.name for each in settings.home.glob(f"{_prefix(settings)}*"))
        ports = [int(it) for name in names if (it := name.rpartition("-")[2]).isdecimal()]
        found = (cls(settings, each) for each in sorted(ports) if port in (None, each))
        return next((it for it in found if NamedLock.is_taken(it._home, it._folder.name)), None)

    def begin(self) -> bool:
        """False until there is a home, since the console makes none."""
        if not self._home.is_dir():
            return False
        self._lock = NamedLock.acquire(self._home, self._folder.name, wait_seconds=1)
        for left in self._home.glob(f"{_FOLDERS}*"):  # by consoles that were killed
            if left == self._folder or not NamedLock.is_taken(self._home, left.name):
                shutil.rmtree(left, ignore_errors=True)
        self._folder.mkdir(0o700)
        return True

    def close(self) -> None:
        if self._lock:
            shutil.rmtree(self._folder, ignore_errors=True)
            self._lock.close()

    def invite(self, *, with_page: bool) -> tuple[str, Path]:
        """A link, and a private file which leads to it if it is `with_page`."""
        link = link_to(f"http://127.0.0.1:{self.port}", token := new_secret())
        path = self._file(digest_of(token))
        try:
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
                file.write(page_leading_to(link) if with_page else "")
        except OSError as error:
            message = (
                f"cannot write in {self._folder}: {error.strerror}. Run it as the home's owner"
            )
            raise ConfigurationError("home_unusable", message) from None
        return link, path

    def take(self, digest: str) -> bool:
        if not any(self._folder.glob(f"{digest}-*")):
            return False
        with suppress(OSError, MelraError):
            made_at = (path := self._file(digest)).stat().st_mtime
            path.unlink()
            return self._lock is not None and time.time() - made_at < VALID_SECONDS
        return False

    def _file(self, digest: str) -> Path:
        with closing(open_journal(self._location)) as journal, journal.read() as reader:
            if journal.is_stored and (first := reader.row_at(STORE_STREAM, 1)):
                proof = journal.keys.label("console link", digest, first.hash.hex()).hex()
            else:
                proof = digest_of(f"{digest} {self._location.key_text}")
        return self._folder / f"{digest}-{proof}.html"


def page_leading_to(link: str) -> str:
    """Anybody can read a browser's arguments, so it is given a private file and not the link."""
    return f'<!doctype html><meta http-equiv="refresh" content="0; url={link}">'


def _prefix(settings: Settings) -> str:
    """One home may be used with several databases."""
    return f"{_FOLDERS}{digest_of(str(settings.database or ''))[:8]}-"
