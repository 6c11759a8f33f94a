"""The connections, and making the schema. There are three at most, however many runs are live."""

import os
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from melra.errors import StoreError
from melra.log import home, owners
from melra.log.postgres import durability, schema
from melra.log.postgres.address import Address
from melra.log.postgres.clock import ServerClock
from melra.log.postgres.link import Link
from melra.log.postgres.listener import Listener
from melra.log.postgres.locks import Locks
from melra.log.postgres.transactions import Reading, Writing
from melra.log.sqlite.store import SqliteStore
from melra.log.store import Decoder, Lock, Writer, forked, too_new
from melra.log.transfer import transfer

_RELATIONS = "FROM pg_class WHERE relnamespace = to_regnamespace(quote_ident($1))"


@dataclass(frozen=True)
class _LeaseLock:
    """It also ends with the session that commits, whose unsynced work a crash may have lost."""

    lock: Lock
    link: Link
    session: object

    @property
    def is_held(self) -> bool:
        return self.link.session is self.session and self.lock.is_held

    def remove(self) -> None:
        self.lock.remove()


class PostgresStore:
    def __init__(self, address: Address, home_path: Path) -> None:
        self._address, self._home = address, home_path
        self._pid = os.getpid()
        self._link, self._durability = Link(address, durability.PIN), durability.Durability()
        self._locks, self._listener = Locks(address), Listener(address)
        self._clock = ServerClock()
        self._transaction: Reading | None = None
        self._is_outdated = False
        self.decode: Decoder = lambda row: None

    def exists(self) -> bool:
        """Refuses a schema that is another program's, or of a newer format."""
        self._link.connect()
        return self._has_tables()

    def create(self, begin: Callable[[Writer], None]) -> None:
        """Unless somebody else is first. It is one transaction, so nobody sees half of a store."""
        name = self._address.schema
        self._link.connect()
        try:
            self._link.script(f"BEGIN; SELECT pg_advisory_xact_lock(hashtext('melra {name}'))")
            if not self._has_tables():
                # With IF NOT EXISTS, it would still need the right to create schemas.
                if not self._link.run("SELECT FROM pg_namespace WHERE nspname = $1", name):
                    self._link.script(f'CREATE SCHEMA "{name}"')
                self._link.script(schema.EVENTS + schema.DERIVED + schema.APPEND)
                begin(writer := self.begin_writing(synced=True))
                writer.commit()
        finally:
            self.roll_back()

    def begin_reading(self) -> Reading:
        self._refuse_after_fork()
        reading = self._transaction = Reading(
            self._link, self._clock, self._durability, self.decode
        )
        reading.was_outdated = self._is_outdated
        return reading

    def begin_writing(self, *, synced: bool, alone: bool = True) -> Writing:
        self._refuse_after_fork()
        if self._is_outdated:
            self._migrate()
        parts = (self._link, self._clock, self._durability, self.decode)
        writing = self._transaction = Writing(*parts, synced=synced, alone=alone)
        return writing

    def _migrate(self) -> None:
        """Unless somebody else is first. It is one transaction."""
        self._link.connect()
        ((found,),) = self._link.script(
            f"BEGIN; {schema.LOCK_ALONE}; SELECT format FROM melra_store"
        )
        if found < schema.FORMAT_VERSION:
            # Under the lock, or two who both try a dead owner's file would take each other for it.
            owners.refuse_while_format_1_is_driven(self._home)
            self._link.script(schema.MIGRATE)
        self._link.script("COMMIT")
        self._is_outdated = False

    def commit(self) -> None:
        assert self._transaction is not None
        self._transaction.commit()

    def roll_back(self) -> None:
        if os.getpid() == self._pid and self._link.is_in_transaction:
            with suppress(StoreError):
                self._link.script("ROLLBACK")

    def is_synced(self) -> bool:
        return self._durability.is_confirmed

    def now(self) -> int:
        return self._clock.now()

    def news(self) -> int:
        return self._listener.news()

    def lock(self, name: str) -> Lock:
        """The file lock outlasts a lost connection, so on one host a free lock proves a death."""
        self._refuse_after_fork()
        home.make_if_missing(self._home)
        local = owners.lock(self._home, name)
        try:
            return _LeaseLock(self._locks.take(name, local), self._link, self._link.session)
        except BaseException:
            local.remove()
            raise

    def lock_again(self, name: str) -> None:
        self._refuse_after_fork()
        self._locks.take_again(name)

    def is_locked(self, name: str, *, only_here: bool) -> bool:
        self._refuse_after_fork()
        return owners.is_locked(self._home, name) or (not only_here and self._locks.is_taken(name))

    def copy_to(self, path: Path, begun: Callable[[], object]) -> None:
        try:
            (reader := self.begin_reading()).position()
            begun()
            with closing(SqliteStore.blank(path)) as copy:
                transfer(reader, copy.begin_writing(synced=False))
                copy.commit()
        finally:
            self.roll_back()

    def compact(self) -> None:
        """Only for reuse: to give it back would lock out every worker for as long as that took."""
        self._link.connect()
        self._link.script(f"VACUUM (TRUNCATE false) events, {', '.join(schema.DERIVED_TABLES)}")

    def size_bytes(self) -> int:
        self._link.connect()
        sql = f"SELECT sum(pg_total_relation_size(oid))::bigint {_RELATIONS} AND relkind = 'r'"
        return int(self._link.run(sql, self._address.schema)[0][0])

    def setting(self, name: str) -> str:
        self._link.connect()
        return str(self._link.run("SELECT current_setting($1)", name)[0][0])

    def close(self) -> None:
        if os.getpid() == self._pid:
            self._listener.close()
            self._locks.close()
            self._link.close()

    def _has_tables(self) -> bool:
        names = {
            name for (name,) in self._link.run(f"SELECT relname {_RELATIONS}", self._address.schema)
        }
        if names and "melra_store" not in names:
            raise StoreError(
                "store_foreign",
                f"the schema {self._address.schema} of {self._address} holds something other than "
                "a MELRA store, and was left untouched. Name another with ?schema=NAME in the URL",
            )
        for (version,) in self._link.run("SELECT format FROM melra_store") if names else ():
            if version > schema.FORMAT_VERSION:
                raise too_new(self._address, version, schema.FORMAT_VERSION)
            self._is_outdated = version < schema.FORMAT_VERSION
        return bool(names)

    def _refuse_after_fork(self) -> None:
        if os.getpid() != self._pid:
            raise forked()
