"""Opening the journal in a home, and creating it the first time."""

import os
import stat
import time
from pathlib import Path

from melra import disk
from melra.core.events import Record, StoreCreated
from melra.core.evolve import evolve
from melra.errors import StoreError
from melra.log import keyfile
from melra.log.journal import Journal
from melra.log.projections import STORE_STREAM
from melra.log.sealing import KEY_BYTES, Keys
from melra.log.sqlite.errors import translated
from melra.log.sqlite.store import SqliteStore
from melra.log.store import Store
from melra.log.stream import Stream

DATABASE_FILE = "melra.sqlite"
_CREATION_WAIT_SECONDS = 30


def open_journal(home: Path, key_text: str | None) -> Journal:
    """A home with no store gives an empty journal in memory, and is left as it is."""
    path, given = home / DATABASE_FILE, _given_key(key_text)
    with translated(path):
        if not path.exists():
            keys = Keys(os.urandom(KEY_BYTES))
            return Journal(_begin(SqliteStore.blank(None), keys), keys, is_stored=False)
        store = SqliteStore.open(path)
        try:
            keys = Keys(given or keyfile.read_key(home))
            if not store.was_sealed_by(keys):
                source = "MELRA_PAYLOAD_KEY" if given else home / keyfile.KEY_FILE
                raise StoreError(
                    "payload_key_mismatch",
                    f"{source} is not the key that sealed {path}. Supply that key, or set "
                    "MELRA_HOME to another directory",
                )
        except BaseException:
            store.close()
            raise
    return Journal(store, keys)


def create_store(home: Path, key_text: str | None) -> None:
    with translated(home / DATABASE_FILE):
        _create(home, _given_key(key_text))


def _given_key(text: str | None) -> bytes | None:
    return None if text is None else keyfile.decode_key(text, "MELRA_PAYLOAD_KEY")


def _create(home: Path, given_key: bytes | None) -> None:
    """Builds the store under another name, so that nobody ever opens half of one."""
    path = home / DATABASE_FILE
    _make_private_directory(home)
    lock = disk.FileLock.acquire(home / "create.lock", _CREATION_WAIT_SECONDS)
    if lock is None:
        raise StoreError("store_busy", f"another process is stuck creating {path}; end it")
    try:
        if path.exists():
            return
        if (orphan := home / f"{DATABASE_FILE}-wal").exists():
            raise StoreError(
                "store_incomplete",
                f"{orphan} belongs to a store that is gone. Put {DATABASE_FILE} back, or delete "
                "that file to start afresh",
            )
        if given_key is None:
            keyfile.create_key(home)
        keys = Keys(given_key or keyfile.read_key(home))
        staged = home / f"{DATABASE_FILE}.new"
        for leftover in home.glob(f"{staged.name}*"):
            leftover.unlink()
        staged.touch(mode=0o600)
        store = SqliteStore.blank(staged)
        try:
            _begin(store, keys)
            store.switch_to_wal()
        finally:
            store.close()
        disk.publish(staged, path)
    finally:
        lock.remove()


def _make_private_directory(home: Path) -> None:
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Not only those made just now: an earlier try may have died between its mkdir and its sync.
    for parent in home.resolve().parents:
        if parent.stat().st_dev == home.stat().st_dev and os.access(parent, os.R_OK | os.W_OK):
            disk.sync_path(parent)
    found = home.stat()
    # A sticky directory such as /tmp is everybody's, and not ours to close.
    if found.st_uid == os.geteuid() and not found.st_mode & stat.S_ISVTX:
        home.chmod(0o700)


def _begin(store: Store, keys: Keys) -> Store:
    # The first event ties the store to its key, even while it holds nothing else.
    stream = Stream(keys, STORE_STREAM)
    record = Record(1, time.time_ns() // 1_000_000, StoreCreated())
    evolve(stream.state, record.event, record.at)
    with Journal(store, keys).write(synced=False) as writer:
        stream.append(writer, [record])
    return store
