"""One connection, made again when it is lost. It is not safe across threads."""

import os
import select
import time
import weakref
from contextlib import suppress
from typing import Any

import psycopg
from psycopg import errors as pg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus

from melra.errors import StoreError
from melra.log.postgres import errors, poolers
from melra.log.postgres.address import Address, invalid_url

# Many threads meet an outage at once, and each would wait out a connection's timeout in turn.
_RETRY_SECONDS = 0.25
# The URL can change these. Together they make a dead peer known within half a minute.
_DEFAULTS = {
    "application_name": "melra",
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "25000",
    "target_session_attrs": "read-write",
}
# These hold whatever the server's or the role's defaults are.
_SETTINGS = {
    "default_transaction_isolation": "read committed",
    "lock_timeout": f"{errors.LOCK_TIMEOUT_SECONDS}s",
    "statement_timeout": "0",
    "idle_session_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
    "exit_on_error": "off",
    # A warning is the only sign that a commit gave up on the standby.
    "client_min_messages": "warning",
    "tcp_keepalives_idle": "10",
    "tcp_keepalives_interval": "5",
    "tcp_keepalives_count": "3",
    "tcp_user_timeout": "25000",
    # A plan is kept, and one that was made while the tables were small must suit them when large.
    "enable_seqscan": "off",
    # A bitmap scan cannot stop early, and never marks the dead rows that it meets.
    "enable_bitmapscan": "off",
    "jit": "off",
    "plan_cache_mode": "force_generic_plan",
}
_SETTINGS_SINCE_17 = {"transaction_timeout": "0"}
_OLDEST_SERVER = 14
# The source of that warning, which has no code of its own, and whose words may be translated.
_STANDBY_WAIT = "syncrep.c"


class Link:
    def __init__(self, address: Address, set_up: str = "") -> None:
        self.address = address
        self._set_up = set_up
        self._cursor: psycopg.RawCursor[Any] | None = None
        self._socket = -1
        self._poller = select.poll()
        self._failure: tuple[float, StoreError] | None = None
        self._warned_by: set[str | None] = set()
        self._has_worked = self._is_closed = False
        _links.add(self)

    @property
    def session(self) -> "psycopg.Connection[Any] | None":
        """What locks and transactions last no longer than."""
        return self._cursor.connection if self._cursor else None

    @property
    def is_in_transaction(self) -> bool:
        session = self.session
        return session is not None and session.pgconn.transaction_status != TransactionStatus.IDLE

    def notice_loss(self) -> None:
        """Call it between statements, when the server speaks only to say goodbye."""
        if self._cursor and self._poller.poll(0):
            self.drop()

    def connect(self) -> None:
        """Unless it is connected. Never call it inside a transaction, which would end unseen."""
        self.notice_loss()
        if self._cursor:
            return
        if self._is_closed:
            message = f"{self.address} has been closed; open a new engine"
            raise StoreError("store_closed", message)
        if self._failure and time.monotonic() < self._failure[0]:
            raise StoreError(self._failure[1].code, self._failure[1].message)
        try:
            self._open()
        except BaseException as error:
            self.drop()
            if isinstance(error, StoreError):
                self._failure = (time.monotonic() + _RETRY_SECONDS, error)
            raise

    def run(self, sql: str, *values: Any, prepare: bool = True) -> list[Any]:
        return self._execute(sql, values, prepare=prepare, binary=True)

    def script(self, sql: str) -> list[Any]:
        """Several statements in one round trip. It gives the rows of the last."""
        return self._execute(sql, None, prepare=False, binary=False)

    def drop(self) -> None:
        cursor, self._cursor = self._cursor, None
        if cursor:
            cursor.connection.close()

    def close(self) -> None:
        self._is_closed = True
        self.drop()

    def _execute(self, sql: str, values: Any, *, prepare: bool, binary: bool) -> list[Any]:
        if (cursor := self._cursor) is None:
            raise errors.unreachable(self.address, "the connection was lost")
        self._warned_by.clear()
        try:
            cursor.execute(sql, values, prepare=prepare, binary=binary)
            if _STANDBY_WAIT in self._warned_by:
                raise errors.unconfirmed(self.address)
            while not binary and cursor.nextset():
                pass
            return cursor.fetchall() if cursor.rownumber is not None else []
        except psycopg.Error as error:
            # After a failover the old primary may answer, and take no writes.
            if is_lost := cursor.connection.closed or isinstance(error, pg.ReadOnlySqlTransaction):
                self.drop()
            raise errors.translate(error, self.address, is_lost=is_lost) from None
        except BaseException:
            if cursor.connection.pgconn.transaction_status == TransactionStatus.ACTIVE:
                self.drop()
            raise

    def _open(self) -> None:
        try:
            session = self._dial()
            self._adopt(session)
            # Before any SET, which would stay behind for the pooler's other clients.
            if poolers.is_shared(session, self._dial):
                raise errors.pooled(self.address)
        except psycopg.Error as error:
            raise errors.not_connected(error, self.address, has_worked=self._has_worked) from None
        self._refuse_if_unfit(session.info)
        wanted = _SETTINGS | (_SETTINGS_SINCE_17 if session.info.server_version >= 170_000 else {})
        settings = "".join(f"SET {name} = '{value}';" for name, value in wanted.items())
        self.script(f'SET search_path = "{self.address.schema}", pg_temp; {settings}{self._set_up}')
        self._has_worked = True

    def _dial(self) -> "psycopg.Connection[Any]":
        try:
            given = conninfo_to_dict(self.address.conninfo)
            options: dict[str, Any] = {**_DEFAULTS, **given, "client_encoding": "utf8"}
            return psycopg.connect(autocommit=True, **options)
        except (psycopg.ProgrammingError, ValueError):
            raise invalid_url() from None

    def _adopt(self, session: "psycopg.Connection[Any]") -> None:
        self._cursor, self._socket = psycopg.RawCursor(session), session.fileno()
        self._poller = select.poll()
        self._poller.register(self._socket, select.POLLIN)
        warned_by = self._warned_by  # so that the session does not keep this link alive
        session.add_notice_handler(lambda notice: warned_by.add(notice.source_file))

    def _refuse_if_unfit(self, info: psycopg.ConnectionInfo) -> None:
        encoding = info.parameter_status("server_encoding")
        if info.server_version < _OLDEST_SERVER * 10_000 or encoding not in ("UTF8", "SQL_ASCII"):
            raise StoreError(
                "database_unsupported",
                f"{self.address} is PostgreSQL {info.server_version // 10_000} with the encoding "
                f"{encoding}. Use version {_OLDEST_SERVER} or later, and a database in UTF8",
            )


_links: "weakref.WeakSet[Link]" = weakref.WeakSet()


def _leave_sessions_to_the_parent() -> None:
    """A forked child would keep a dead parent's locks held, or end its session by closing."""
    for link in list(_links):
        if link.session:
            with suppress(OSError), open(os.devnull, "rb") as nothing:
                os.dup2(nothing.fileno(), link._socket, inheritable=False)


os.register_at_fork(after_in_child=_leave_sessions_to_the_parent)
