"""Opening the journal, in a home or at a database's address, and creating it the first time."""

import atexit
import os
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from melra.core.events import StoreCreated
from melra.errors import StoreError
from melra.log import filesystem, home, keyfile, move_history
from melra.log.journal import Journal
from melra.log.postgres.address import Address, invalid_url
from melra.log.sealing import KEY_BYTES, Keys
from melra.log.sqlite import creation
from melra.log.sqlite.errors import translated
from melra.log.sqlite.store import SqliteStore
from melra.log.sqlite.version import refuse_unless_sound
from melra.log.store import Reader, Store, Writer

if TYPE_CHECKING:
    from melra.log.postgres.store import PostgresStore

DATABASE_FILE = "melra.sqlite"

_opened: WeakKeyDictionary[Journal, SqliteStore] = WeakKeyDictionary()


@dataclass(frozen=True)
class Location:
    """Where a store is, and what opens it."""

    home: Path
    key_text: str | None = field(default=None, repr=False)  # by default, the home's key file
    database: Address | None = None  # by default, the home's SQLite file

    def __str__(self) -> str:
        return str(self.database or self.file)

    @property
    def file(self) -> Path:
        return self.home / DATABASE_FILE

    @property
    def key_source(self) -> str:
        return "MELRA_PAYLOAD_KEY" if self.key_text else str(self.home / keyfile.KEY_FILE)

    def key(self) -> bytes:
        if self.key_text:
            return keyfile.decode_key(self.key_text, self.key_source)
        return keyfile.read_key(self.home, self.database)

    def moved_to(self, url: str) -> "Location":
        if not url.startswith("sqlite:"):
            return replace(self, database=Address.parse(url))
        if not (rest := url.removeprefix("sqlite:").removeprefix("//")):
            return replace(self, database=None)
        path = Path("/", rest.lstrip("/"))
        if not rest.startswith("/") or (
            path.suffix in (".db", ".sqlite") and path.name != DATABASE_FILE
        ):
            raise invalid_url("write sqlite: for this home, or sqlite:///DIRECTORY for another")
        other = path.parent if path.name == DATABASE_FILE else path
        is_same = os.path.realpath(other) == os.path.realpath(self.home)
        return replace(self, home=self.home if is_same else other, database=None)

    def postgres(self) -> "PostgresStore":
        from melra import extras

        assert self.database is not None
        extras.require("postgres", "a PostgreSQL store")
        from melra.log.postgres.store import PostgresStore

        return PostgresStore(self.database, self.home)


def open_journal(location: Location, *, even_if_moved: bool = False) -> Journal:
    """Where there is no store, it gives an empty journal in memory, and leaves no trace."""
    if location.key_text:
        location.key()
    with translated(location.file):
        if (store := _open_store(location)) is None:
            return _empty_journal()
        try:
            journal = _unseal(store, location, even_if_moved)
        except BaseException:
            store.close()
            raise
    if isinstance(store, SqliteStore):
        _opened[journal] = store
    return journal


@atexit.register
def _empty_wals() -> None:
    """So that a program which never closes its engine leaves all of its log in the one file."""
    for journal, store in list(_opened.items()):
        if journal.lock.acquire(blocking=False):
            with suppress(StoreError):
                store.empty_wal()
            journal.lock.release()


def store_exists(location: Location) -> bool:
    if location.database is None:
        return location.file.exists()
    with closing(location.postgres()) as store:
        return store.exists()


def create_store(location: Location) -> None:
    def begin(writer: Writer) -> None:
        # A key that one host made up would be no use to the others.
        if not (location.key_text or location.database):
            keyfile.create_key(location.home)
        # The first event ties the store to its key, even while it holds nothing else.
        move_history.record(Keys(location.key()), writer, StoreCreated())

    with translated(location.file):
        home.make_private(location.home)
        if location.database is None:
            refuse_unless_sound()
            creation.create(location.file, begin)
        else:
            with closing(location.postgres()) as store:
                store.create(begin)


def refuse_unfit_home(location: Location) -> None:
    sample = location.home / home.HOST_FILE if location.database else location.file
    filesystem.refuse_unfit(location.home, sample)


def _open_store(location: Location) -> Store | None:
    refuse_unfit_home(location)
    if location.database is None:
        return SqliteStore.open(location.file) if location.file.exists() else None
    store, exists = location.postgres(), False
    try:
        return store if (exists := store.exists()) else None
    finally:
        if not exists:
            store.close()


def _unseal(store: Store, location: Location, even_if_moved: bool) -> Journal:
    fingerprint = partial(home.fingerprint, location.home) if location.database else None
    journal = Journal(store, Keys(location.key()), fingerprint=fingerprint)
    with journal.read() as reader:
        if not _was_sealed_by(reader, journal.keys):
            elsewhere = "name another database" if location.database else "set another MELRA_HOME"
            raise StoreError(
                "payload_key_mismatch",
                f"{location.key_source} is not the key that sealed {location}. Supply that key, or "
                f"{elsewhere}",
            )
        past = journal.read_move_history(reader)
    if not even_if_moved:
        past.refuse_unless_current(location)
    return journal


def _was_sealed_by(reader: Reader, keys: Keys) -> bool:
    # Two events are asked, so that damage to one is not mistaken for a wrong key.
    ends = [*reader.events_after(0, 1), *reader.events_after(reader.position(1), 1)]
    return not ends or any(keys.has_sealed(row.payload) for _, row in ends)


def _empty_journal() -> Journal:
    journal = Journal(SqliteStore.blank(None), Keys(os.urandom(KEY_BYTES)), is_stored=False)
    with journal.write(synced=False) as writer:
        move_history.record(journal.keys, writer, StoreCreated())
    return journal
