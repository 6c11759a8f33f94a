"""Homes that share a store and a ledger. Each reaches the server through a proxy of its own."""

import sys
from contextlib import ExitStack

from tests.support.machine import until
from tests.support.proxy import Proxy
from tests.worker.crew import Crew

# In a commit as it is sent: a frame's type, and then tags of tasks. The rest of it is sealed.
ABOUT_A_TASK = b',"","'
APP = """\
import os, sys, time
from pathlib import Path
import melra

WORLD = Path({world!r})

def land(name):
    with open(WORLD / "ledger", "a") as ledger:
        print(name, file=ledger)

def hold(gate):
    is_first = not (WORLD / f"{{gate}}.reached").exists()
    (WORLD / f"{{gate}}.reached").touch()
    while is_first and (WORLD / f"{{gate}}.closed").exists():
        time.sleep(0.005)

def has_landed(name):
    landed = name in (WORLD / "ledger").read_text().split()
    return melra.Applied(name) if landed else melra.NotApplied()

def act(name: str) -> str:
    hold(f"before-{{name}}")
    land(name)
    hold(f"after-{{name}}")
    return name

checked = melra.mutation(name="checked", check=has_landed)(act)
unchecked = melra.mutation(name="unchecked")(act)
repeatable = melra.idempotent(name="repeatable")(act)

def fence(name):
    found = has_landed(name)
    return melra.NotApplied(fenced=True) if found == melra.NotApplied() else found

@melra.mutation(check=fence)
def fenced(name: str) -> str:
    hold(f"before-{{name}}")
    if has_landed(name) != melra.NotApplied():
        raise ConnectionError("the provider has refused a stale attempt")
    land(name)
    return name

@melra.workflow
def fleet_fenced() -> list[str]:
    return [fenced("one"), fenced("two")]

@melra.workflow
def fleet_repeatable() -> str:
    return repeatable("one")

@melra.workflow
def fleet_checked() -> list[str]:
    return [checked("one"), checked("two")]

@melra.workflow
def fleet_unchecked() -> list[str]:
    return [unchecked("one"), unchecked("two")]

@melra.workflow
def fleet_endless() -> None:
    for number in range(90_000):
        unchecked(str(number))

@melra.workflow
def fleet_pausing() -> list[str]:
    first = unchecked("one")
    hold("between")
    return [first, unchecked("two")]

@melra.workflow
def fleet_ending() -> str:
    first = unchecked("one")
    hold("between")
    return first

@melra.workflow
def fleet_writing() -> None:
    melra.ask("Go on?", name="go")
    checked("one")
    operation = {{"kind": "file", "action": "write", "path": "out", "content": "text"}}
    melra.effect({{"goal": "write", "operation": operation}})

if sys.argv[1:2] == ["start"]:
    with melra.Engine() as engine:
        print(engine.start(fleet_writing, run_id="run").wait().status)
elif __name__ == "__main__":
    with melra.Engine() as engine:
        try:
            print(engine.run(globals()[sys.argv[1]], run_id="run").status)
        except melra.MelraError as error:
            print(error.code)
"""


class Host(Crew):
    def __init__(self, root, database, world, proxy):
        super().__init__(root, database)
        self.proxy = proxy
        self.env["MELRA_DATABASE_URL"] = database.url(port=proxy.port)
        (self.work / "app.py").write_text(APP.format(world=str(world)))
        allowed = ("terminal.run", "python.call", "file.write", "http.post")
        self.policy(preapproved=[{"capability": each} for each in allowed], allowLocalhost=True)

    def script(self, workflow):
        """A process that drives the run `run`, and prints its status or its error's code."""
        return self.spawn("app.py", workflow, program=[sys.executable])

    def finish(self, workflow):
        return said_by(self.script(workflow))

    def app_worker(self):
        return self.worker_process("--app", "app.py")


def said_by(process):
    stdout, stderr = process.communicate()
    assert "Traceback" not in stderr, stderr
    return stdout.strip()


class Fleet:
    def __init__(self, root, database):
        self.root, self.database = root, database
        (root / "ledger").touch()
        self._stack = ExitStack()
        self._hosts = 0

    def host(self):
        self._hosts += 1
        (root := self.root / f"host-{self._hosts}").mkdir()
        proxy = self._stack.enter_context(Proxy(self.database.cluster.port))
        host = Host(root, self.database, self.root, proxy)
        self._stack.callback(host.close)
        self._stack.callback(proxy.unblock)
        return host

    @property
    def ledger(self):
        return (self.root / "ledger").read_text().split()

    def close_gate(self, gate):
        (self.root / f"{gate}.closed").touch()

    def open_gate(self, gate):
        (self.root / f"{gate}.closed").unlink()

    def held_at(self, gate, host, workflow):
        """Its process, once that is waiting at the gate, which holds only the first to come."""
        self.close_gate(gate)
        process = host.script(workflow)
        until((self.root / f"{gate}.reached").exists)
        return process

    def close(self):
        self._stack.close()
