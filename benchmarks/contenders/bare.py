"""The limit: no engine, and one synced commit for each step."""

from contextlib import closing, contextmanager

import apsw

from benchmarks.contenders import settings_of

RECORD = bytes(300)


def connect():
    connection = apsw.Connection("bare.sqlite")
    connection.pragma("journal_mode", "WAL")
    connection.pragma("synchronous", "FULL")
    connection.execute("CREATE TABLE steps (record BLOB)")
    return closing(connection)


@contextmanager
def commits():
    def work(length):
        before = connection.total_changes()
        for _ in range(length):
            connection.execute("INSERT INTO steps VALUES (?)", (RECORD,))
        return connection.total_changes() - before

    with connect() as connection:
        yield work


def sqlite_settings():
    with connect() as connection:
        return settings_of(connection.execute)


WAYS = {"chain": {"commits": commits}}
