"""Advisory locks, all on one connection that does nothing slow, so a death frees them at once."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import blake2b

from melra.errors import StoreError
from melra.log.postgres.address import Address
from melra.log.postgres.link import Link
from melra.log.store import Ownership, Wanted

_TRY_AGAIN_SECONDS = 0.01
# Rows that a commit or another worker has locked are passed over. Both halves are lazy, so no more
# is locked than is looked at.
_TAKE_TURNS = """
    WITH unchanged AS MATERIALIZED (
        SELECT key
        FROM unnest($1::text[], $2::bigint[], $3::bigint[])
             WITH ORDINALITY AS wanted (id, sequence, key, place)
        JOIN streams USING (id, sequence)
        ORDER BY place FOR UPDATE OF streams SKIP LOCKED
    )
    SELECT key FROM unchanged WHERE pg_try_advisory_lock(key) LIMIT $4
"""


class AdvisoryLock:
    def __init__(self, locks: "Locks", key: int, session: object) -> None:
        self.key, self.session = key, session
        self.local: Ownership | None = None
        self._locks = locks

    @property
    def is_held(self) -> bool:
        return self._locks.is_alive(self.session)

    def remove(self) -> None:
        try:
            self._locks.release(self)
        finally:
            if self.local:
                self.local.remove()


class Locks:
    def __init__(self, address: Address) -> None:
        # Locking a row writes to the server's log, and nothing depends on that lasting.
        self._link = Link(address, "SET synchronous_commit = off")
        self._mutex = threading.Lock()
        # A session may take its own lock again, so this keeps this process's threads apart.
        self._held: dict[int, AdvisoryLock] = {}

    def take(self, name: str, wait_seconds: float) -> AdvisoryLock | None:
        key, deadline = self._key(name), time.monotonic() + wait_seconds
        while True:
            with self._mutex:
                self._link.connect()
                if key not in self._held:
                    with self._taking([key]):
                        ((is_taken,),) = self._link.run("SELECT pg_try_advisory_lock($1)", key)
                    if is_taken:
                        return self._note(key)
            if time.monotonic() >= deadline:
                return None
            time.sleep(_TRY_AGAIN_SECONDS)

    def take_turns(self, wanted: Sequence[Wanted], limit: int) -> dict[str, Ownership]:
        with self._mutex:
            self._link.connect()
            by_key = {self._key(each.lock): each for each in wanted}
            free = {key: each for key, each in by_key.items() if key not in self._held}
            ids, sequences = [e.stream for e in free.values()], [e.sequence for e in free.values()]
            with self._taking(list(free)):
                keys = self._link.run(_TAKE_TURNS, ids, sequences, list(free), limit)
            return {free[key].stream: self._note(key) for (key,) in keys}

    def release(self, lock: AdvisoryLock) -> None:
        with self._mutex, suppress(StoreError):
            if self._held.get(lock.key) is lock:
                del self._held[lock.key]
                if lock.session is self._link.session:
                    self._unlock([lock.key])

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

    @contextmanager
    def _taking(self, keys: list[int]) -> Iterator[None]:
        """A statement that fails, as at a full lock table, keeps what it had taken by then."""
        try:
            yield
        except BaseException:
            with suppress(StoreError):
                self._unlock(keys)
            raise

    def _unlock(self, keys: list[int]) -> None:
        try:
            self._link.run("SELECT pg_advisory_unlock(unnest($1::bigint[]))", keys)
        except BaseException:
            # Nothing else would ever release them.
            self._link.drop()
            raise

    def _note(self, key: int) -> AdvisoryLock:
        lock = self._held[key] = AdvisoryLock(self, key, self._link.session)
        return lock

    def _key(self, name: str) -> int:
        """Advisory locks belong to the database, which may hold several stores."""
        digest = blake2b(f"{self._link.address.schema} {name}".encode(), digest_size=8)
        return int.from_bytes(digest.digest(), signed=True)
