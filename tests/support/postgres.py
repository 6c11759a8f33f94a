"""A throwaway PostgreSQL cluster on loopback, for the tests, the crash harness and a benchmark."""

import hashlib
import hmac
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from base64 import b64encode
from contextlib import contextmanager, suppress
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


def _scram_secret():
    """Of one round. The usual 4,096 would take the server nearly half of each connection's time."""
    salted = hashlib.pbkdf2_hmac("sha256", PASSWORD.encode(), salt := b"salt", 1)
    client, server = (hmac.digest(salted, key, "sha256") for key in (b"Client Key", b"Server Key"))
    parts = (b64encode(each).decode() for each in (salt, hashlib.sha256(client).digest(), server))
    return "SCRAM-SHA-256$1:{}${}:{}".format(*parts)


def hand_over(folder):
    """Gives `Popen`'s options for a server that keeps its files there, and will not run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    for path in (folder, *folder.iterdir()):
        os.chown(path, nobody.pw_uid, nobody.pw_gid)
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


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

    def __init__(self, *, fsync=False, parent=None, **settings):
        self.folder = Path(tempfile.mkdtemp(prefix="melra-postgres-", dir=parent))
        self.port = free_port()
        self._settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "fsync": "on" if fsync else "off",
            **settings,
        }
        self._server, self._numbers = None, count(1)
        (password_file := self.folder / "password").write_text(_scram_secret())
        self._as_user = hand_over(self.folder)
        options = ["-U", USER, "-A", "password", "--pwfile", password_file, "-E", "UTF8"]
        self._run("initdb", *options, "--no-locale", "--no-sync", "-D", "data")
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
            return cursor.fetchall() if cursor.description is not None else []

    def start(self):
        settings = [f"--{name}={value}" for name, value in self._settings.items()]
        with (self.folder / "server.log").open("ab") as log:
            argv = [programs() / "postgres", "-D", "data", *settings]
            # A session that is ended while it waits for a standby prompts on the server's terminal.
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._server = subprocess.Popen(argv, cwd=self.folder, **streams, **self._as_user)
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

    def configure(self, **settings):
        """By a reload. None resets a setting. It returns once new sessions have them."""
        loaded = "SELECT pg_conf_load_time()"
        before = self.sql(loaded)
        for name, value in settings.items():
            change = f"RESET {name}" if value is None else f"SET {name} = '{value}'"
            self.sql(f"ALTER SYSTEM {change}")
        self.sql("SELECT pg_reload_conf()")
        while self.sql(loaded) == before:
            time.sleep(0.005)

    def lose_standby(self):
        """From now on every commit waits, for a synchronous standby that is not there."""
        self.configure(synchronous_standby_names="absent")
        # It is the checkpointer that tells sessions to wait.
        self.sql("CHECKPOINT")

    def release_commits(self):
        self.configure(synchronous_standby_names=None)

    def end_waits(self, how="pg_cancel_backend"):
        """Of the commits that are waiting for the standby. Gives how many there were."""
        return len(
            self.sql(f"SELECT {how}(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
        )

    @contextmanager
    def failing_over(self):
        """The standby is lost on entering. On leaving, the server crashes and the standby, which
        has only what it had then, takes its place."""
        self.lose_standby()
        self._run("pg_basebackup", "-d", self.url(), "-D", "standby", "-c", "fast", "--no-sync")
        yield
        self.stop(signal.SIGQUIT)
        shutil.rmtree(data := self.folder / "data")
        (self.folder / "standby").rename(data)
        with (data / "postgresql.auto.conf").open("a") as settings:
            print("synchronous_standby_names = ''", file=settings)
        self.start()

    @contextmanager
    def lock_table_full(self):
        """Gives the session that has filled it, with the advisory locks from 1 up."""
        with self.connect() as hog:
            with suppress(psycopg.errors.OutOfMemory):
                hog.execute("SELECT pg_advisory_lock(generate_series(1, 10000000))")
            yield hog
            hog.execute("SELECT pg_advisory_unlock_all()")

    def _run(self, program, *arguments):
        argv = [programs() / program, *arguments]
        subprocess.run(argv, cwd=self.folder, check=True, capture_output=True, **self._as_user)
