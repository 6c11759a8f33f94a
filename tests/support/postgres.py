"""A throwaway PostgreSQL cluster on loopback, for the tests, the crash harness and a benchmark."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import psycopg

USER, PASSWORD = "melra", "correct-horse-battery"
KEY = "A" * 43
INSTALL = "needs PostgreSQL's server; install it, as with: apt-get install postgresql"


def programs():
    """The folder that has `initdb`, which Debian keeps off PATH."""
    packaged = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda p: p.parts[-3])
    found = shutil.which("initdb") or next(reversed(packaged), None)
    return found and Path(found).resolve().parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@dataclass(frozen=True)
class Database:
    """A schema for one store, which does not exist until something makes it."""

    cluster: "Cluster"
    schema: str

    def url(self, **changes):
        return self.cluster.url(self.schema, **changes)

    def sql(self, statement, *values):
        """With `?` for each value, as on SQLite."""
        if values:
            statement = statement.replace("%", "%%").replace("?", "%s")
        return self.cluster.sql(statement, *values, schema=self.schema)


class Cluster:
    """Without `fsync` it still loses nothing when its processes are killed."""

    def __init__(self, *, fsync=False, parent=None):
        self.folder = Path(tempfile.mkdtemp(prefix="melra-postgres-", dir=parent))
        self.port = free_port()
        self._settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "fsync": "on" if fsync else "off",
        }
        self._as_user, self._server, self._numbers = {}, None, count(1)
        (password_file := self.folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:
            # The server refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            self._as_user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (self.folder, password_file):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        options = ["-U", USER, "-A", "password", "--pwfile", password_file, "-E", "UTF8"]
        argv = [programs() / "initdb", *options, "--no-locale", "--no-sync", "-D", "data"]
        subprocess.run(argv, cwd=self.folder, check=True, capture_output=True, **self._as_user)
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stop(signal.SIGQUIT)
        shutil.rmtree(self.folder)

    def url(self, schema=None, *, port=None, user=USER, password=PASSWORD, database="postgres"):
        query = f"?schema={schema}" if schema else ""
        return f"postgresql://{user}:{password}@127.0.0.1:{port or self.port}/{database}{query}"

    def new_database(self):
        return Database(self, f"store_{next(self._numbers)}")

    def connect(self, schema=None):
        options = f"-c search_path={schema}" if schema else ""
        return psycopg.connect(self.url(), autocommit=True, options=options)

    def sql(self, statement, *values, schema=None):
        with self.connect(schema) as connection:
            cursor = connection.execute(statement, values or None)
            return cursor.fetchall() if cursor.description else []

    def start(self):
        settings = [f"--{name}={value}" for name, value in self._settings.items()]
        with (self.folder / "server.log").open("ab") as log:
            argv = [programs() / "postgres", "-D", "data", *settings]
            self._server = subprocess.Popen(argv, cwd=self.folder, stderr=log, **self._as_user)
        while True:
            assert self._server.poll() is None, (self.folder / "server.log").read_text()[-2000:]
            with suppress(psycopg.OperationalError):
                return self.connect().close()
            time.sleep(0.02)

    def stop(self, how=signal.SIGINT):
        """SIGINT is a clean stop. After SIGQUIT, the next start recovers as from a crash."""
        if self._server.poll() is None:
            self._server.send_signal(how)
            self._server.wait()
