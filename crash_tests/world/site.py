"""The directory in which one trial takes place."""

import fcntl
import json
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from crash_tests.world import provider
from crash_tests.world.ledger import Entry, Ledger
from melra.engine.runtime import Runtime
from melra.engine.settings import Settings

RUN_ID = "trial"


class Site:
    def __init__(self, root):
        self.root = Path(root).resolve()
        self.home = self.root / "home"
        self.work = self.root / "work"
        self.policy = self.root / "policy.json"
        self.output = self.root / "output"
        self.release = self.root / "release"
        self.provider = self.root / "provider"  # holds its address, if there is one
        self.ledger = Ledger(self.root / "ledger")

    @classmethod
    @contextmanager
    def prepared(cls, workflow):
        with TemporaryDirectory(prefix="melra-trial-") as root, ExitStack() as stack:
            site = cls(root)
            site.work.mkdir()
            site.ledger.path.touch()
            policy = {"sandbox": workflow.sandbox, "sandboxAllows": {"write": ["ledger"]}}
            site.policy.write_text(json.dumps(policy))
            for name, text in workflow.files_before.items():
                (site.work / name).parent.mkdir(parents=True, exist_ok=True)
                (site.work / name).write_text(text)
            if workflow.needs_provider:
                site.provider.write_text(stack.enter_context(site._serving()))
            stack.enter_context(workflow.stage.set_up(site))
            try:
                yield site
            finally:
                site.let_commands_end()

    @classmethod
    def here(cls):
        """For a step. A trial's processes run in its workspace."""
        return cls(Path.cwd().parent)

    def open(self, observer=None):
        policy = self.policy if self.policy.exists() else None
        return Runtime(Settings(self.home, self.work, policy), observer=observer)

    @contextmanager
    def running_a_command(self):
        """Gives a descriptor for the command to inherit, by which its end is known."""
        with self._commands(fcntl.LOCK_SH) as lock:
            yield lock.fileno()

    def let_commands_end(self):
        """Releases any command that has outlived its engine, and waits for it and any request."""
        self.release.touch()
        with self._commands(fcntl.LOCK_EX):
            self.release.unlink()
        if self.provider.exists():
            provider.let_requests_land(self.provider.read_text())

    def _serving(self):
        land = partial(self.ledger.add, Entry.LANDED)
        return provider.serving(land, lambda effect: effect in self.ledger.count(Entry.LANDED))

    @contextmanager
    def _commands(self, mode):
        with (self.root / "commands.lock").open("w") as lock:
            fcntl.flock(lock, mode)
            yield lock
