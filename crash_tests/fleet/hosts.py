"""Each host has a home, a workspace, a worker, and a proxy between that and the server."""

import json
import os
import signal
import subprocess
from contextlib import ExitStack

import melra
from crash_tests.fleet import app
from crash_tests.world.ledger import Ledger
from tests.support.machine import MELRA, ROOT, until
from tests.support.postgres import KEY
from tests.support.proxy import Proxy

_HOSTS = 4
_POLICY = {"preapproved": [{"capability": "python.call"}, {"capability": "file.write"}]}


class Host:
    def __init__(self, name, root, database, env):
        self.name, self.home, self.work = name, root / f"{name}-home", root / f"{name}-work"
        self.log = root / f"{name}.log"
        self.home.mkdir(mode=0o700)
        self.work.mkdir()
        (self.home / "payload.key").write_text(KEY)
        (self.home / "policy.json").write_text(json.dumps(_POLICY))
        # The operator's, which no proxy stands in the way of.
        self.engine = melra.Engine(self.home, workspace=self.work, database_url=database.url())
        self.proxy = Proxy(database.cluster.port)
        self._env = env | {
            app.HOST: name,
            "MELRA_HOME": str(self.home),
            "MELRA_DATABASE_URL": database.url(port=self.proxy.port),
        }
        self.worker = None
        self._starts = 0

    def start(self):
        with self.log.open("a") as log:
            argv = [*MELRA, "worker", "--app", app.__name__]
            self.worker = subprocess.Popen(argv, env=self._env, stdout=log, stderr=log)
        self._starts += 1

    def is_up(self):
        return self.log.read_text().count("working on") == self._starts

    def stop(self, how=signal.SIGTERM):
        self.worker.send_signal(how)
        self.worker.wait()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if self.worker:
            self.stop(signal.SIGKILL)
        with self.proxy:
            self.engine.close()


class Fleet:
    def __init__(self, root, cluster, planted):
        self.cluster, self.database = cluster, cluster.new_database()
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
            self.hosts = [
                stack.enter_context(Host(f"host-{number}", self._root, self.database, self._env))
                for number in range(_HOSTS)
            ]
            self.start_workers()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error):
        self._stack.close()

    def start_workers(self):
        for host in self.hosts:
            host.start()
        until(lambda: all(host.is_up() for host in self.hosts))

    def stop_workers(self):
        for host in self.hosts:
            host.stop()
