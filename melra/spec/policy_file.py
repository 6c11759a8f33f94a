"""Reading a policy file."""

from pathlib import Path
from typing import cast

from melra.core.values import Mode
from melra.errors import InvalidDocument
from melra.policy import modes
from melra.policy.model import Policy
from melra.spec import plainly
from melra.spec.source import load_file, located
from melra.spec.written import without_schema

_INVALID = "policy_invalid"


def read_policy(path: Path, mode: Mode = Mode.DEVELOPER, *, interpreters: bool = True) -> Policy:
    """As it is in force in that mode."""
    try:
        with located(path):
            raw = without_schema(load_file(path))
            defaults = modes.defaults(mode, interpreters=interpreters)
            raw = defaults | raw if isinstance(raw, dict) else raw
            policy = plainly.read(Policy, raw) or _validated(raw, path)
    except InvalidDocument as invalid:
        problems = [problem._replace(code=_INVALID) for problem in invalid.problems]
        raise InvalidDocument(f"the policy {path}", problems) from None
    return modes.in_force(policy, mode)


def _validated(raw: object, path: Path) -> Policy:
    from melra.spec.validation import validate

    policy, problems = validate(Policy, raw, _INVALID)
    if problems:
        raise InvalidDocument(str(path), problems)
    return cast(Policy, policy)
