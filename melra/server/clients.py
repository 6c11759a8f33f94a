"""The OAuth clients of a home, in one sealed file that servers and `melra clients` share.

It is kept out of the log, so that restoring a backup never brings back a revoked token.
Its first line names its format, in the clear, so that a newer one is never taken for damage.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct, msgpack

from melra import clock, disk
from melra.engine.runtime import Runtime
from melra.errors import NotFound, StoreError
from melra.shown import Json, present, timestamp

FORMAT = 1

_FILE = "clients"
_HEADING = re.compile(rb"melra clients ([1-9][0-9]{0,8})\n")
_PURPOSE = "oauth clients"
_LOCK_WAIT_SECONDS = 10
_MAX_SLUG_CHARS = 40


class Session(Struct):
    """One consent, and the tokens that have followed from it. Only their digests are kept."""

    id: str
    port: int
    access: bytes
    access_ends: int
    refresh: bytes
    refresh_ends: int
    spent: tuple[bytes, ...] = ()


class Client(Struct):
    """The names of its fields, and of a session's, are part of the format."""

    id: str
    name: str  # its own word
    workspace: str
    registration: bytes  # as JSON
    registered_at: int
    approved_at: int | None = None
    revoked_at: int | None = None
    sessions: list[Session] = []

    @property
    def principal(self) -> str:
        slug = "-".join(re.findall(r"[a-z0-9]+", self.name.lower()))[:_MAX_SLUG_CHARS]
        return f"harness:{slug or 'client'}#{self.id}"

    @property
    def status(self) -> str:
        return "revoked" if self.revoked_at else "approved" if self.approved_at else "registered"

    def view(self) -> Json:
        return present(
            id=self.id,
            name=self.name,
            status=self.status,
            principal=self.principal,
            workspace=self.workspace,
            sessions=sum(clock.now() < each.refresh_ends for each in self.sessions),
            registeredAt=timestamp(self.registered_at),
            approvedAt=self.approved_at and timestamp(self.approved_at),
            revokedAt=self.revoked_at and timestamp(self.revoked_at),
        )


class Clients:
    def __init__(self, runtime: Runtime) -> None:
        self._path = runtime.settings.home / _FILE
        self._keys = runtime.journal.keys
        self._last: tuple[bytes | None, dict[str, Client]] = (None, {})

    def current(self) -> dict[str, Client]:
        """Read each time, so that a revocation holds from the next request. Do not change it."""
        stored, (seen, clients) = self._read(), self._last
        if stored != seen:
            self._last = (stored, clients := self._opened(stored))
        return clients

    @contextmanager
    def changing(self) -> Iterator[dict[str, Client]]:
        try:
            lock = disk.FileLock.acquire(self._path.with_suffix(".lock"), _LOCK_WAIT_SECONDS)
            if lock is None:
                raise StoreError("store_busy", f"another process is stuck on {self._path}; end it")
            try:
                yield (clients := self._opened(self._read()))
                self._write(clients)
            finally:
                lock.remove()
        except OSError as error:
            raise disk.store_error(error, self._path) from None

    def approve(self, client_id: str) -> None:
        with self.changing() as clients:
            if client := clients.get(client_id):
                client.approved_at, client.revoked_at = clock.now(), None

    def revoke(self, prefix: str) -> Client:
        """Its tokens stop working, and it gets no more without a person's consent."""
        matching = [name for name in self.current() if prefix and name.startswith(prefix)]
        if len(matching) > 1:
            raise NotFound("id_ambiguous", f"{prefix!r} begins several ids; type more of it")
        if matching:
            with self.changing() as clients:
                if client := clients.get(matching[0]):
                    client.sessions, client.revoked_at = [], client.revoked_at or clock.now()
                    return client
        raise NotFound("client_not_found", f"no client is {prefix!r}; `melra clients` lists them")

    def _read(self) -> bytes | None:
        try:
            return self._path.read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise disk.store_error(error, self._path) from None

    def _opened(self, stored: bytes | None) -> dict[str, Client]:
        if stored is None:
            return {}
        heading = _HEADING.match(stored)
        if heading and (found := int(heading[1])) > FORMAT:
            message = f"{self._path} has format {found}, and this MELRA reads up to format {FORMAT}"
            raise StoreError("clients_too_new", f"{message}. Upgrade MELRA")
        plain = heading and self._keys.unseal(stored[heading.end() :], _FILE, FORMAT, _PURPOSE)
        if plain is None:
            raise StoreError(
                "clients_unreadable",
                f"{self._path} is damaged, or is another store's. Delete it; each client must "
                "then be approved again",
            )
        return msgpack.decode(plain, type=dict[str, Client])

    def _write(self, clients: dict[str, Client]) -> None:
        staged = self._path.with_suffix(".new")
        with open(os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(b"melra clients %d\n" % FORMAT)
            file.write(self._keys.seal(msgpack.encode(clients), _FILE, FORMAT, _PURPOSE))
        disk.publish(staged, self._path)
