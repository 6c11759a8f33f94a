import os

import pytest

from tests.engine.harness import QuickMachine
from tests.support.server import HttpServer

APP = '''
import os, sys, melra

print("noise while loading")

@melra.mutation(expose=True)
def greet(name: str) -> str:
    """Says hello."""
    print("noise from a step")
    os.system("echo noise from its child")
    with open("ledger", "a") as ledger:
        ledger.write(f"greet-{name}\\n")
    return f"hello {name}{sys.stdin.read()}"

@melra.mutation
def secret() -> None:
    with open("ledger", "a") as ledger:
        ledger.write("secret\\n")

@melra.read(expose=True)
def leave() -> None:
    sys.exit(3)

@melra.verifier("is-polite")
def is_polite(result, params):
    return result["value"].startswith("hello")
'''


@pytest.fixture
def machine(tmp_path):
    yield from _machine(tmp_path)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    yield from _machine(tmp_path_factory.mktemp("shared"))


@pytest.fixture(scope="module")
def server(shared):
    """One for a whole module, which every test must leave able to go on."""
    shared.env["MELRA_HARNESS_TOOLS"] = "1"
    running = HttpServer(shared, "--http", "--port", 0, "--app", "app.py")
    yield running
    running.stop()


def _machine(root):
    made = QuickMachine(root)
    (made.work / "app.py").write_text(APP)
    os.mkfifo(made.work / "silent")
    yield made
    made.close()
