"""Each host has a home, a workspace, a worker, and a proxy between that and each server."""

import json
import os
import signal
import subprocess
from contextlib import ExitStack

import melra
from crash_tests.fleet import app
from crash_tests.world.ledger import Entry, Ledger
from tests.support.machine import MELRA, ROOT, until
from tests.support.postgres import KEY
from tests.support.proxy import Proxy

_HOSTS = 4
_LASTING = 2  # Runs are enqueued on these, and so have their local effects there.
_POLICY = {"preapproved": [{"capability": "python.call"}, {"capability": "file.write"}]}


class Host:
    def __init__(self, name, root, fleet, env):
        database, self._ledger = fleet.database, fleet.ledger
        self.name, self.home, self.work = name, root / f"{name}-home", root / f"{name}-work"
        self.log = root / f"{name}.log"
        self.home.mkdir(mode=0o700)
        self.work.mkdir()
        (self.home / "payload.key").write_text(KEY)
        (self.home / "policy.json").write_text(json.dumps(_POLICY))
        # The operator's, which no proxy stands in the way of.
        self.engine = melra.Engine(self.home, workspace=self.work, database_url=database.url())
        self.proxy = Proxy(database.cluster.port)
        self.books_proxy = Proxy(fleet.books.port)
        self.proxies = self.proxy, self.books_proxy
        self._env = env | {
            app.HOST: name,
            app.BOOKS: fleet.books.url(port=self.books_proxy.port),
            "MELRA_HOME": str(self.home),
            "MELRA_DATABASE_URL": database.url(port=self.proxy.port),
        }
        self.worker = None
        self._starts = 0

    def start(self):
        self._starts += 1
        self._env[app.PROCESS] = f"{self.name}#{self._starts}"
        with self.log.open("a") as log:
            argv = [*MELRA, "worker", "--app", app.__name__]
            self.worker = subprocess.Popen(argv, env=self._env, stdout=log, stderr=log)

    def is_up(self):
        return self.log.read_text().count("working on") == self._starts

    def stop(self, how=signal.SIGTERM):
        if how == signal.SIGKILL:  # First, or another could be seen to take its place too soon.
            self._ledger.add(Entry.KILLED, self._env[app.PROCESS])
        self.worker.send_signal(how)
        self.worker.wait()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if self.worker:
            self.stop(signal.SIGKILL)
        with self.proxy, self.books_proxy:
            self.engine.close()


class Fleet:
    """`books` is the server of the application's own database, which loses no commit."""

    def __init__(self, root, cluster, books, planted):
        self.cluster, self.database = cluster, cluster.new_database()
        self.books = books
        books.sql("CREATE TABLE entries (effect text, host text)")
        self.hosts, self.lost = [], []
        self.ledger = Ledger(root / "ledger")
        self.ledger.path.touch()
        self._root = root
        self._env = {k: v for k, v in os.environ.items() if not k.startswith("MELRA_")}
        self._env |= {
            "PYTHONPATH": str(ROOT),
            app.LEDGER: str(self.ledger.path),
            app.PLANTED: planted or "",
        }

    def __enter__(self):
        with ExitStack() as stack:
            for _ in range(_HOSTS):
                self._add_host(stack)
            self.start_workers()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error):
        self._stack.close()

    @property
    def lasting(self):
        return self.hosts[:_LASTING]

    def replace(self, host):
        """It never comes back, and a host with a new home takes its place."""
        host.stop(signal.SIGKILL)
        self.hosts.remove(host)
        self.lost.append(host)
        (new := self._add_host(self._stack)).start()
        return new

    def start_workers(self):
        for host in self.hosts:
            host.start()
        until(lambda: all(host.is_up() for host in self.hosts))

    def stop_workers(self):
        for host in self.hosts:
            host.stop()

    def _add_host(self, stack):
        name = f"host-{len(self.hosts) + len(self.lost)}"
        self.hosts.append(stack.enter_context(Host(name, self._root, self, self._env)))
        return self.hosts[-1]
