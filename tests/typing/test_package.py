"""What `import melra` offers, and what it costs."""

import subprocess
import sys
from importlib.resources import files

import pytest

import melra

PLAIN_WORKFLOW = """
import dataclasses, melra

@dataclasses.dataclass
class Order:
    total: int

@melra.mutation
def charge(order: Order) -> Order:
    return order

@melra.workflow
def checkout(total: int) -> int:
    return charge(Order(total)).total + len(charge.map([Order(1)]))

with melra.Engine("home") as engine:
    assert engine.run(checkout, 1).result == 2
"""


def modules_loaded_by(code, folder):
    command = [sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"]
    return set(subprocess.check_output(command, cwd=folder, text=True).split())


def test_importing_melra_loads_no_dependency(tmp_path):
    loaded = modules_loaded_by("import melra", tmp_path)
    assert loaded & {"melra", "apsw", "msgspec", "pydantic", "anyio", "click"} == {"melra"}


def test_a_plain_workflow_loads_neither_pydantic_nor_anyio(tmp_path):
    assert modules_loaded_by(PLAIN_WORKFLOW, tmp_path) & {"apsw", "pydantic", "anyio"} == {"apsw"}


def test_a_plain_workflow_loads_nothing_that_runs_commands_or_opens_sockets(tmp_path):
    watched = {"melra.effects.operations", "melra.effects.registry", "socket", "subprocess"}
    assert modules_loaded_by(PLAIN_WORKFLOW, tmp_path) & watched == {"melra.effects.operations"}


def test_every_public_name_resolves_and_no_other_does():
    assert [name for name in melra.__all__ if not hasattr(melra, name)] == []
    assert dir(melra) == sorted(melra.__all__)
    with pytest.raises(AttributeError, match="no attribute 'step'"):
        _ = melra.step


def test_the_package_is_marked_as_typed():
    assert files("melra").joinpath("py.typed").is_file()
