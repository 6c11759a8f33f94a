"""Somebody with a scratch home directory, a project, and no agent app yet."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

from tests.cli.inline import Inline
from tests.support.machine import Machine
from tests.support.server import HANDSHAKE, Tools

_PATH = os.environ["PATH"]


class Person(Inline):
    def __init__(self, root):
        self.root = root.resolve()
        self.user, self.work, self.bin = (self.root / name for name in ("user", "work", "bin"))
        for folder in (self.user, self.work, self.bin):
            folder.mkdir()
        self.home = self.user / ".melra"
        # Only these, so that no real app is found.
        for name in ("echo", "bwrap"):
            if found := shutil.which(name, path=_PATH):
                (self.bin / name).symlink_to(found)
        self.env = {"HOME": str(self.user), "PATH": str(self.bin), "LANG": "C.UTF-8"}
        self._numbers, self._spawned = itertools.count(), []

    run_process = Machine.call

    def file(self, name, content=None):
        """Under the home directory."""
        path = self.user / name
        if content is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def install(self, name, script=""):
        (self.bin / name).write_text(f"#!{sys.executable}\n{script}")
        (self.bin / name).chmod(0o755)

    def register(self, client, *flags, exit=0):
        """What it says about that app."""
        return self.melra("setup", "--client", client, "--write", *flags, exit=exit)["clients"][0]

    def snapshot(self):
        """It differs if any file is created, removed or written again."""
        return {
            path: (path.lstat().st_ino, path.lstat().st_mtime_ns, path.lstat().st_size)
            for path in self.root.rglob("*")
        }


class Client(Tools):
    def __init__(self, process):
        self._process = process
        self.greeting = self.rpc("initialize", HANDSHAKE)["result"]
        self._send(method="notifications/initialized")

    def rpc(self, method, params):
        self._send(id=1, method=method, params=params)
        line = self._process.stdout.readline()
        assert line, "the server ended"
        return json.loads(line)

    def _send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self._process.stdin, flush=True)


@contextmanager
def started(words, env, cwd="/"):
    """As an app would start it at worst: from elsewhere, with only the entry's variables."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(words, env=env, cwd=cwd, text=True, **pipes) as process:
        try:
            yield Client(process)
        finally:
            process.kill()


def words_of(entry):
    return [entry["command"], *entry["args"]]
