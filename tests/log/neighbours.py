"""What else may happen to a home while it is in use."""

import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

_CLIENT = """
import apsw, sys
connection = apsw.Connection(sys.argv[1])
try:
    print(connection.execute(sys.argv[2]).fetchall())
except apsw.BusyError:
    print("busy")
connection.close()
"""


def read_every_file(home):
    for path in home.rglob("*"):
        with suppress(IsADirectoryError, FileNotFoundError):
            path.read_bytes()


def query_with_another_library(home):
    with closing(sqlite3.connect(home / "melra.sqlite")) as connection:
        assert connection.execute("SELECT count(*) FROM events").fetchone()


def from_another_process(path, sql):
    """What a plain SQLite client that never waits is told, or `busy`."""
    argv = [sys.executable, "-c", _CLIENT, path, sql]
    return subprocess.run(argv, capture_output=True, text=True, check=True).stdout.strip()
