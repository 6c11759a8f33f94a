"""The application's own database, into which each engine's transactions insert."""

import os
import sqlite3
from contextlib import closing, contextmanager

from benchmarks.work import DATABASE_URL

FILE = "application.sqlite"


def connect():
    if url := os.environ.get(DATABASE_URL):
        import psycopg

        return psycopg.connect(url)
    return sqlite3.connect(FILE, check_same_thread=False)


def alchemy_url():
    url = os.environ.get(DATABASE_URL, f"sqlite:///{FILE}")
    return url.replace("postgresql:", "postgresql+psycopg:")


def insert_statement():
    return f"INSERT INTO sold VALUES ({'%s' if DATABASE_URL in os.environ else '?'})"


@contextmanager
def counted():
    """Makes the table, and gives a wrapper for `work`. At the end there is a row for each step."""
    sizes = []

    def counting(work):
        return lambda size: sizes.append(size) or work(size)

    with closing(connect()) as db:
        if DATABASE_URL not in os.environ:
            db.execute("PRAGMA journal_mode = WAL")
        db.execute("CREATE TABLE sold (number INTEGER)")
        db.commit()
        yield counting
        if (rows := db.execute("SELECT count(*) FROM sold").fetchone()[0]) != sum(sizes):
            raise SystemExit(f"{sum(sizes)} transactions left {rows} rows")
