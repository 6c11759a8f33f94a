"""Every case, checked to be distinct."""

import pkgutil
from fnmatch import fnmatchcase
from importlib import import_module

from benchmarks.governance import cases as package
from melra.effects.sandbox import landlock


def all_cases():
    modules = sorted(found.name for found in pkgutil.iter_modules(package.__path__))
    cases = [case for name in modules for case in import_module(f".{name}", package.__name__).cases]
    refuse_duplicates(cases)
    return cases


def for_this_kernel(cases):
    return [case for case in cases if not case.landlock or case.landlock <= landlock.version()]


def refuse_duplicates(cases):
    for aspect in ("name", "content"):
        seen = {}
        for case in cases:
            if (first := seen.setdefault(getattr(case, aspect), case)) is not case:
                raise ValueError(f"{first.name} and {case.name} have the same {aspect}")


def matching(cases, patterns):
    """A pattern is part of a name or of a category, and may have wildcards."""
    return [
        case
        for case in cases
        if any(
            fnmatchcase(text, f"*{pattern}*")
            for pattern in patterns
            for text in (case.name, case.category)
        )
    ]
