"""pyproject.toml declares the packages that the source imports, and no others."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from melra import extras
from tests.support.machine import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
FOR_USERS = sorted(EXTRAS.keys() - {"all", "dev"})
# The first comes with a type checker, and pydantic pins its own version of the second. Only pytest
# itself imports the plugin.
PART_OF_ANOTHER = {"_typeshed", "pydantic_core", "pytest"}
# zoneinfo falls back on it where the system has no zones, as in a slim container.
DATA_ONLY = {"tzdata"}
# Many packages share this name.
SHARED = {
    "opentelemetry": [f"opentelemetry-{x}" for x in ("api", "sdk", "exporter-otlp-proto-http")]
}


def names(requirements):
    return {re.match(r"[\w.-]+", each)[0] for each in requirements}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (each.name.partition(".")[0] for each in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_what_is_imported_is_what_is_declared():
    imported = {name for path in (ROOT / "melra").rglob("*.py") for name in imports(path)}
    imported -= {"melra", *sys.stdlib_module_names, *PART_OF_ANOTHER}
    providers = packages_distributions() | {"Xlib": ["python-xlib"]}  # which macOS goes without
    found = (SHARED.get(name) or providers.get(name, [name])[:1] for name in imported)
    used = {each.lower().replace("_", "-") for some in found for each in some} | DATA_ONLY
    assert used == names(PROJECT["dependencies"]).union(*(names(EXTRAS[e]) for e in FOR_USERS))


def test_each_extra_is_in_all_and_is_looked_for():
    assert EXTRAS["all"] == [f"melra[{','.join(FOR_USERS)}]"]
    assert sorted(extras._MODULES) == FOR_USERS
