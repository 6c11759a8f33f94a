"""What users' programs may rely on. A line of `public_api.txt` may grow, and never goes."""

import dataclasses
import dis
import inspect
from pathlib import Path

import melra
import melra.testing

FROZEN = Path(__file__).with_name("public_api.txt")
# Users are given these, and do not make them.
MADE_BY_MELRA = {"AsyncHandle", "Handle", "Run", "Step", "Workflow", "RunNode", "Wait", "Child"}
MADE_BY_MELRA |= {"CrashReport", "Finding", "RunFailed", "RecoveryRequired"}


def parameters(function):
    """Without annotations, which each Python spells in its own way."""
    signature = inspect.signature(function)
    kept = [
        each.replace(annotation=each.empty)
        for each in signature.parameters.values()
        if each.name not in ("self", "others")
    ]
    return str(inspect.Signature(kept))


def members(kind):
    ours = [base for base in kind.__mro__ if base.__module__.partition(".")[0] == "melra"]
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    for base in (each for each in ours if not dataclasses.is_dataclass(each)):
        code = getattr(vars(base).get("__init__"), "__code__", None)
        names |= set(stored_attributes(code)) if code else set()
    for name in sorted(each for each in names if not each.startswith("_")):
        member = inspect.getattr_static(kind, name, None)
        is_async = "async " * inspect.iscoroutinefunction(member)
        yield f"{is_async}{name}{parameters(member)}" if inspect.isfunction(member) else name


def stored_attributes(code):
    return (each.argval for each in dis.get_instructions(code) if each.opname == "STORE_ATTR")


def listing(module):
    for name in module.__all__:
        value, path = getattr(module, name), f"{module.__name__}.{name}"
        if not isinstance(value, type):
            yield path + (parameters(value) if callable(value) else "")
            continue
        yield path + ("" if name in MADE_BY_MELRA else parameters(value))
        if issubclass(value, Exception):
            yield f"    is a {value.__base__.__name__}"
        yield from (f"    {each}" for each in members(value))


def test_the_public_names_are_exactly_those_that_are_frozen():
    assert [*listing(melra), *listing(melra.testing)] == FROZEN.read_text().splitlines()


def test_an_error_is_known_by_its_public_name():
    kinds = [kind for _, kind in inspect.getmembers(melra, inspect.isclass)]
    assert {kind.__module__ for kind in kinds if issubclass(kind, Exception)} == {"melra"}


def test_no_error_code_is_renamed():
    source = "".join(path.read_text() for path in Path(melra.__file__).parent.rglob("*.py"))
    codes = FROZEN.with_name("error_codes.txt").read_text().split()
    assert [code for code in codes if f'"{code}"' not in source] == []
