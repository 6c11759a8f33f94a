"""Advisory locks, on a connection that does nothing slow, so that a death frees them at once."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from hashlib import blake2b

from melra.errors import StoreError
from melra.log.postgres.address import Address
from melra.log.postgres.link import Link
from melra.log.store import Lock


@dataclass(frozen=True)
class AdvisoryLock:
    locks: "Locks"
    key: int
    session: object
    local: Lock

    @property
    def is_held(self) -> bool:
        return self.locks.is_alive(self.session)

    def remove(self) -> None:
        try:
            self.locks.release(self)
        finally:
            self.local.remove()


class Locks:
    def __init__(self, address: Address) -> None:
        self._link = Link(address, "")
        self._mutex = threading.Lock()
        self._taken_again: dict[str, object] = {}  # each in which session

    def take(self, name: str, local: Lock) -> AdvisoryLock:
        with self._mutex:
            self._link.connect()
            self._link.run("SELECT pg_advisory_lock($1)", key := self._key(name))
            return AdvisoryLock(self, key, self._link.session, local)

    def take_again(self, name: str) -> None:
        """It may fail while the server has yet to notice that the last session is dead."""
        with self._mutex:
            self._link.connect()
            if self._taken_again.get(name) is not self._link.session:
                ((is_taken,),) = self._link.run("SELECT pg_try_advisory_lock($1)", self._key(name))
                self._taken_again[name] = self._link.session if is_taken else None

    def is_taken(self, name: str) -> bool:
        """By another session. Those who only ask share the lock, so they do not see each other."""
        with self._mutex:
            self._link.connect()
            asking = "SELECT pg_try_advisory_xact_lock_shared($1)"
            return not self._link.run(asking, self._key(name))[0][0]

    def release(self, lock: AdvisoryLock) -> None:
        with self._mutex, suppress(StoreError):
            if lock.session is self._link.session:
                try:
                    self._link.run("SELECT pg_advisory_unlock($1)", lock.key)
                except BaseException:
                    self._link.drop()  # Nothing else would ever release it.
                    raise

    def is_alive(self, session: object) -> bool:
        # Whoever has the mutex is about to find out, and their answer would look like a goodbye.
        if self._mutex.acquire(blocking=False):
            try:
                self._link.notice_loss()
            finally:
                self._mutex.release()
        return session is self._link.session

    def close(self) -> None:
        with self._mutex:
            self._link.close()

    def _key(self, name: str) -> int:
        """Advisory locks belong to the database, which may hold several stores."""
        digest = blake2b(f"{self._link.address.schema} {name}".encode(), digest_size=8)
        return int.from_bytes(digest.digest(), signed=True)
