"""Telling whether a stream's owner is alive.

A claim names a *lease*: one lock that stands for all that a process drives. On its own host the
kernel frees that lock at a death, and never sooner.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path

from melra import disk
from melra.errors import StoreError
from melra.log.store import Lock, Store


@dataclass(eq=False)
class Lease:
    name: str
    lock: Lock
    streams: set[str] = field(default_factory=set)
    # No more is claimed under it, and it ends with its last stream. That frees whatever could not
    # be recorded as let go, and tells this host's other processes that a cut-off owner is done.
    is_retired: bool = False


class Leases:
    """This process's, of which all but the newest are retired. One thread changes them."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._leases: dict[str, Lease] = {}
        self._current: Lease | None = None
        self._presence: tuple[str, Lock] | None = None

    @property
    def process(self) -> str | None:
        return self._presence[0] if self._presence else None

    def show_presence(self) -> str:
        """Names a lock that stands for the process. Unlike a lease, it outlives a connection."""
        if self._presence is None:
            name = os.urandom(12).hex()
            self._presence = name, self._store.lock(name)
        self._store.lock_again(self._presence[0])
        return self._presence[0]

    def hand_over_presence(self) -> Lock | None:
        """It then outlasts `close`."""
        presence, self._presence = self._presence, None
        return presence[1] if presence else None

    def is_present(self, process: str) -> bool:
        return process == self.process or self._store.is_locked(process, only_here=False)

    def take(self, stream_id: str) -> Lease:
        lease = self._current
        if lease is None or lease.is_retired or not lease.lock.is_held:
            if lease:
                self.give_back(lease, "", retire=True)
            name = os.urandom(12).hex()
            lease = self._current = self._leases[name] = Lease(name, self._store.lock(name))
        lease.streams.add(stream_id)
        return lease

    def give_back(self, lease: Lease, stream_id: str, *, retire: bool) -> None:
        lease.streams.discard(stream_id)
        lease.is_retired |= retire or not lease.lock.is_held
        if lease.is_retired and not lease.streams and lease.name in self._leases:
            self._leases.pop(lease.name).lock.remove()

    def has(self, stream_id: str) -> bool:
        return any(stream_id in lease.streams for lease in list(self._leases.values()))

    def is_anothers(self, owner: str) -> bool:
        """Whether it is the lease of another process that lives."""
        return owner not in self._leases and self._store.is_locked(owner, only_here=False)

    def is_alive(self, owner: str, stream_id: str, *, only_here: bool = False) -> bool:
        if own := self._leases.get(owner):
            return stream_id in own.streams
        return self._store.is_locked(owner, only_here=only_here)

    def close(self) -> None:
        while self._leases:
            self._leases.popitem()[1].lock.remove()
        if presence := self.hand_over_presence():
            presence.remove()


def lock(home: Path, name: str) -> disk.NamedLock:
    try:
        if taken := disk.NamedLock.acquire(home, name):
            return taken
        raise BlockingIOError("another program has locked it")
    except OSError as error:
        raise disk.store_error(error, home) from error


def is_locked(home: Path, name: str) -> bool:
    try:
        return disk.NamedLock.is_taken(home, name)
    except FileNotFoundError:
        return False
    except OSError as error:
        raise disk.store_error(error, home) from error


def refuse_while_format_1_is_driven(home: Path) -> None:
    """Its owners lock files, so after the migration a live one would pass for dead."""
    for path in (home / "owners").glob("*"):
        if (lock := disk.FileLock.acquire(path)) is None:
            message = f"an earlier release is driving a run in {home}; stop it, or let it end"
            raise StoreError("store_busy", message)
        lock.remove()
