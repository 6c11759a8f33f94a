"""Testing predicates. A summary never quotes text from a result, since receipts show it."""

import json
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from melra.core.values import Evidence, Strength
from melra.errors import MelraError
from melra.evidence import custom
from melra.evidence import predicates as p
from melra.evidence.redaction import scrub
from melra.workspace import Workspace

Result = dict[str, Any]

_MISSING = object()
_BODY_KEYS = ("content", "stdout", "value")


def observes_world(predicates: Iterable[p.Predicate]) -> bool:
    return any(not isinstance(predicate, p.ResultPredicate) for predicate in predicates)


def needs_result(predicate: p.Predicate) -> bool:
    return not isinstance(predicate, p.FilePredicate)


def verify(predicate: p.Predicate, result: Result | None, workspace: Workspace) -> Evidence:
    """`result` is None when it is not known: before dispatch, or after it was lost."""
    if isinstance(predicate, p.FilePredicate):
        return _verify_file(predicate, workspace)
    if result is None:
        summary = f"{predicate.type} needs the result, which was lost"
        return Evidence(predicate.type, False, summary, Strength.EXECUTION, inconclusive=True)
    if isinstance(predicate, p.Custom):
        return custom.verify(predicate, result)
    passed, summary = _test_result(predicate, result)
    return Evidence(predicate.type, passed, scrub(summary), Strength.EXECUTION)


def path_of(predicate: p.FilePredicate, workspace: Workspace) -> Path:
    # A dangling symlink neither exists nor is absent.
    return workspace.resolve(predicate.path, follow=not isinstance(predicate, p.FileAbsent))


def _test_result(predicate: p.ResultPredicate, result: Result) -> tuple[bool, str]:
    if isinstance(predicate, p.ExitCode):
        code = result.get("exitCode")
        if code == predicate.value:
            return True, f"the exit code is {code}"
        seen = "there is no exit code" if code is None else f"the exit code is {code}"
        return False, f"{seen}, not {predicate.value}"

    path, found = predicate.path, _look_up(result, predicate.path)
    if found is _MISSING:
        return False, f"the result has no {path}; it has: {', '.join(result)}"
    if isinstance(predicate, p.ResultEquals):
        equal = _equal(found, predicate.value)
        return equal, f"{path} {'has' if equal else 'does not have'} the expected value"
    holds = isinstance(found, str | list) and predicate.value in found
    return holds, f"{path} {'contains' if holds else 'does not contain'} the expected text"


def _look_up(result: Result, path: str) -> Any:
    found: Any = result
    keys = path.split(".")
    if keys[0] == "json" and "json" not in result:
        body = next((result[key] for key in _BODY_KEYS if key in result), None)
        try:
            found, keys = json.loads(body or ""), keys[1:]
        except (TypeError, ValueError, RecursionError):
            return _MISSING
    for key in keys:
        if isinstance(found, dict) and key in found:
            found = found[key]
        elif isinstance(found, list) and key.isdecimal() and int(key) < len(found):
            found = found[int(key)]
        else:
            return _MISSING
    return found


def _equal(left: Any, right: Any) -> bool:
    """JSON's equality: unlike Python's, it never takes a boolean for a number."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(_equal(left[key], right[key]) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(_equal, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def _verify_file(predicate: p.FilePredicate, workspace: Workspace) -> Evidence:
    path, digest = scrub(predicate.path), None
    try:
        real = path_of(predicate, workspace)
        found, wants_absent = workspace.stat(real), isinstance(predicate, p.FileAbsent)
        # A symlink that is still one after it was followed is a loop, and leads to nothing.
        exists = found is not None and (wants_absent or not stat.S_ISLNK(found.st_mode))
        passed = exists != wants_absent
        summary = f"{path} {'exists' if exists else 'does not exist'}"
        if found and exists and isinstance(predicate, p.FileHash):
            if stat.S_ISREG(found.st_mode):
                digest, _ = workspace.hash(real)
                passed = digest == predicate.sha256.lower()
                summary = f"{path} {'has' if passed else 'does not have'} the expected SHA-256"
            else:
                passed, summary = False, f"{path} is not a regular file"
    except (OSError, MelraError) as error:
        summary = scrub(f"{path} could not be examined: {getattr(error, 'strerror', error)}")
        return Evidence(predicate.type, False, summary, Strength.STATE, path, inconclusive=True)
    return Evidence(predicate.type, passed, summary, Strength.STATE, path, digest)
