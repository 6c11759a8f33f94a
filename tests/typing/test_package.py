"""What `import melra` offers, and what it costs."""

import json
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
GRANT = {"id": "all", "capability": "*", "effects": ["mutate"]}
NOT_FOR_A_PLAIN_WORKFLOW = {
    *("anyio", "asyncio", "click", "jmespath", "pydantic", "pydantic_core", "shutil"),
    *("socket", "structlog", "subprocess", "tempfile", "zoneinfo"),
    *("melra.effects.http.model", "melra.effects.operations", "melra.effects.registry"),
    *("melra.evidence.predicates", "melra.log.upkeep"),
    *("melra.spec.request", "melra.spec.templates", "melra.spec.validation"),
}


def modules_loaded_by(code, folder):
    command = [sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"]
    return set(subprocess.check_output(command, cwd=folder, text=True).split())


def test_importing_melra_loads_no_dependency(tmp_path):
    loaded = modules_loaded_by("import melra", tmp_path)
    assert loaded & {"melra", "apsw", "msgspec", "pydantic", "anyio", "click"} == {"melra"}


@pytest.mark.parametrize("has_policy", [False, True])
def test_a_plain_workflow_loads_only_what_it_uses(tmp_path, has_policy):
    if has_policy:
        (tmp_path / "home").mkdir(mode=0o700)
        policy = {"allowedCommands": ["git"], "capabilities": [GRANT]}
        (tmp_path / "home/policy.json").write_text(json.dumps(policy))
    loaded = modules_loaded_by(PLAIN_WORKFLOW, tmp_path)
    assert "apsw" in loaded
    assert ("melra.spec.policy_file" in loaded) == has_policy
    assert loaded & NOT_FOR_A_PLAIN_WORKFLOW == set()


def test_what_a_request_needs_is_loaded_together(tmp_path):
    code = "from melra.engine import lazy; lazy.verify; assert set(lazy.__all__) < set(vars(lazy))"
    assert "melra.effects.operations" in modules_loaded_by(code, tmp_path)


def test_every_public_name_resolves_and_no_other_does():
    assert [name for name in melra.__all__ if not hasattr(melra, name)] == []
    assert dir(melra) == sorted(melra.__all__)
    with pytest.raises(AttributeError, match="no attribute 'step'"):
        _ = melra.step


def test_the_package_is_marked_as_typed():
    assert files("melra").joinpath("py.typed").is_file()
