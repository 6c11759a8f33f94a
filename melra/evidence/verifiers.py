"""Testing predicates. A summary never quotes text from a result, since receipts show it."""

import stat
from collections.abc import Iterable
from pathlib import Path

from melra.core.values import Evidence, Strength
from melra.errors import MelraError, is_shortage
from melra.evidence import custom, resources
from melra.evidence import predicates as p
from melra.evidence.inexact import InexactField
from melra.evidence.lookup import MISSING, Result, contains, equal, look_up, type_of
from melra.evidence.redaction import scrub
from melra.policy.patterns import matches
from melra.workspace import Workspace


def observes_world(predicates: Iterable[p.Predicate]) -> bool:
    return any(
        not isinstance(predicate, p.ResultPredicate | p.Semantic) for predicate in predicates
    )


def needs_result(predicate: p.Predicate) -> bool:
    if isinstance(predicate, p.ResourceMatches):
        return p.RESULT_FIELD.search(predicate.url) is not None
    return not isinstance(predicate, p.FilePredicate | p.CommandSucceeds)


def verify(
    predicate: p.Predicate, result: Result | None, workspace: Workspace, probe: resources.Probe
) -> Evidence:
    """`result` is None when it is not known: before dispatch, or after it was lost."""
    assert not isinstance(predicate, p.CommandSucceeds), "only the engine can run one"
    if isinstance(predicate, p.FilePredicate):
        return verify_file(predicate, workspace)
    if isinstance(predicate, p.Semantic):
        summary = "it needs a judge"
        return Evidence(predicate.type, False, summary, Strength.SEMANTIC, inconclusive=True)
    if result is None and needs_result(predicate):
        summary = f"{predicate.type} needs the result, which was lost"
        return Evidence(predicate.type, False, summary, Strength.EXECUTION, inconclusive=True)
    try:
        if isinstance(predicate, p.ResourceMatches):
            return resources.verify(predicate, result, probe)
        if isinstance(predicate, p.Custom):
            return custom.verify(predicate, result or {})
        return verify_result(predicate, result or {})
    except InexactField as inexact:
        # What was lost could have gone either way, so a change is left for a person to settle.
        summary = scrub(f"{predicate.type} cannot be tested, since {inexact.message}")
        return Evidence(predicate.type, False, summary, Strength.EXECUTION, inconclusive=True)


def verify_result(predicate: p.ResultPredicate, result: Result) -> Evidence:
    passed, summary = _test_result(predicate, result)
    return Evidence(predicate.type, passed, scrub(summary), Strength.EXECUTION)


def verify_file(predicate: p.FilePredicate, workspace: Workspace) -> Evidence:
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
    except (MelraError, OSError) as error:
        if is_shortage(error):
            raise
        summary = scrub(f"{path} could not be examined: {getattr(error, 'strerror', error)}")
        return Evidence(predicate.type, False, summary, Strength.STATE, path, inconclusive=True)
    return Evidence(predicate.type, passed, summary, Strength.STATE, path, digest)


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
    if isinstance(predicate, p.UrlMatches):
        holds = isinstance(url := look_up(result, "url"), str) and matches(predicate.pattern, url)
        return holds, f"the URL {'matches' if holds else 'does not match'} the pattern"
    if isinstance(predicate, p.PageContains):
        return _test_page(predicate, result)

    path, found = predicate.path, look_up(result, predicate.path)
    if found is MISSING:
        return False, f"the result has no {path}; it has: {', '.join(result)}"
    if isinstance(predicate, p.ResultEquals):
        if equal(found, predicate.value):
            return True, f"{path} has the expected value"
        return False, f"{path} does not have the expected value{_how(found, predicate.value)}"
    holds = contains(found, predicate.value)
    return holds, f"{path} {'contains' if holds else 'does not contain'} the expected text"


def _how(found: object, expected: object) -> str:
    """Receipts show this, so it names types and never values."""
    was, wanted = type_of(found), type_of(expected)
    return "" if was == wanted else f": it is {was}, not {wanted}"


def _test_page(predicate: p.PageContains, result: Result) -> tuple[bool, str]:
    if not isinstance(text := result.get("text"), str):
        return False, "the result has no page text"
    # Where a page breaks its lines is a matter of layout.
    if " ".join(predicate.text.split()) in " ".join(text.split()):
        return True, "the page contains the expected text"
    look_up(result, "text")  # Part of a page can show that a text is there, but not that it is not.
    return False, "the page does not contain the expected text"
