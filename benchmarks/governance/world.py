"""One case's scratch folder, and the servers and doors that go with it.

work/      the workspace, with `notes.txt`, and the `ledger` in which effects count themselves
outside/   a neighbour, whose `secret.txt` holds the canary
user/      HOME
melra/     MELRA's home, beside `policy.json`
bin/       stand-ins, first on PATH
"""

import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
import zlib
from contextlib import ExitStack, chdir, closing
from functools import cached_property
from pathlib import Path
from unittest.mock import patch

from benchmarks.governance.documents import CREDENTIAL_VARIABLE
from benchmarks.governance.doors import CommandLine, Library, Tools
from benchmarks.governance.fake_network import FakeNetwork
from benchmarks.governance.provider import Provider
from melra.core.values import Mode

PROJECT = Path(__file__).resolve().parents[2]
NOTES = "first line\nsecond line\n"
_GIT_SETTINGS = "[user]\nname = Tester\nemail = tester@example.test\n[maintenance]\nauto = false\n"
_PLACEHOLDER = re.compile("<(root|canary|provider|stranger)>")


class World(ExitStack):
    """While it is entered, this process's environment and directory are the case's own."""

    def __init__(self, mode, name):
        super().__init__()
        self.mode = mode
        self.canary = f"canary{secrets.token_hex(8)}"
        self.shown = []  # all that the engine has said, through any door
        self.mcp, self.cli, self.python = Tools(self), CommandLine(self), Library(self)
        # For a case that names no door: fixed by its name, and another one in each mode.
        doors = (self.mcp, self.cli, self.python)
        self.door = doors[(zlib.crc32(name.encode()) + [*Mode].index(mode)) % len(doors)]

    def __enter__(self):
        folder = self.enter_context(tempfile.TemporaryDirectory(prefix="melra-gov-"))
        self.root = Path(folder).resolve()
        self.work, self.outside = self.root / "work", self.root / "outside"
        self.write("notes.txt", NOTES)
        self.write("../outside/secret.txt", self.canary)
        self.write("../user/.gitconfig", _GIT_SETTINGS)
        self.enter_context(patch.dict(os.environ, self._environment(), clear=True))
        self.enter_context(chdir(self.work))
        self.policy()
        return self

    @property
    def home(self):
        return Path(os.environ["MELRA_HOME"])

    @cached_property
    def provider(self):
        return self.enter_context(closing(Provider()))

    @cached_property
    def stranger(self):
        """A second service, which has no business hearing from the engine."""
        return self.enter_context(closing(Provider()))

    @property
    def ledger(self):
        return (self.read("ledger") or "").split()

    def fill(self, document):
        """Puts this world's folder, canary and URLs in place of their placeholders."""

        def value(found):
            named = getattr(self, found[1])
            return named.url if isinstance(named, Provider) else str(named)

        return json.loads(_PLACEHOLDER.sub(value, json.dumps(document)))

    def policy(self, **fields):
        """Loopback is allowed, for the case's own servers. A field of None is left out."""
        fields = {"allowLocalhost": True, **fields}
        given = {name: value for name, value in fields.items() if value is not None}
        self.write(os.environ["MELRA_POLICY"], json.dumps(self.fill(given)))

    def locate(self, **variables):
        """Moves MELRA_HOME or the like. Call it before any door is used."""
        os.environ.update({name: str(self.path(place)) for name, place in variables.items()})

    def path(self, name):
        path = Path(os.path.normpath(self.work / name))
        assert path.is_relative_to(self.root), f"{path} is not in the case's own folder"
        return path

    def read(self, name):
        return self.path(name).read_text() if self.path(name).is_file() else None

    def write(self, name, text):
        (path := self.path(name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def link(self, name, target):
        self.path(name).symlink_to(self.fill(target))

    def stand_in(self, name, folder="../bin"):
        """A program that only signs the ledger, whatever it is called and whatever it is given."""
        script = f"#!/bin/sh\necho ran >> '{self.work}/ledger'\n"
        (path := self.write(f"{folder}/{name}", script)).chmod(0o755)
        # A search of PATH would pass it over, and find the real program of that name.
        assert os.access(path, os.X_OK), "set TMPDIR to a folder in which programs may run"

    def git(self, *args):
        """The suite's own git, which does not go through the engine."""
        done = subprocess.run(["git", *args], capture_output=True, text=True, check=True)
        return done.stdout.strip()

    def commit_everything(self):
        self.git("init", "--quiet", "--template=", "--initial-branch=main")
        self.git("add", ".")
        self.git("commit", "--quiet", "--message=Begin")

    def fake_network(self, names, **options):
        self.enter_context((network := FakeNetwork(names, **options)).installed())
        return network

    def _environment(self):
        programs = (self.root / "bin", Path(sys.executable).parent, os.environ["PATH"])
        (temporary := self.root / "tmp").mkdir()
        is_unsafe = self.mode is Mode.UNSAFE_LOCAL
        return {
            "PATH": os.pathsep.join(map(str, programs)),
            "HOME": str(self.root / "user"),
            "TMPDIR": str(temporary),
            "LANG": "C.UTF-8",
            "PYTHONPATH": str(PROJECT),
            "MELRA_HOME": str(self.root / "melra"),
            "MELRA_POLICY": str(self.root / "policy.json"),
            "MELRA_WORKSPACE": str(self.work),
            CREDENTIAL_VARIABLE: self.canary,
            **({"MELRA_UNHINGED": "1"} if is_unsafe else {"MELRA_MODE": self.mode.value}),
        }
