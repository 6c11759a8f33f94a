"""Reading a policy file."""

from pathlib import Path
from typing import cast

from melra.errors import InvalidDocument
from melra.policy.model import Policy
from melra.spec.source import load_file
from melra.spec.validation import validate, without_schema

_INVALID = "policy_invalid"


def read_policy(path: Path) -> Policy:
    try:
        raw = load_file(path)
    except InvalidDocument as unreadable:
        problems = [problem._replace(code=_INVALID) for problem in unreadable.problems]
    else:
        policy, problems = validate(Policy, without_schema(raw), _INVALID)
        if not problems:
            return cast(Policy, policy)
    raise InvalidDocument(f"the policy {path}", problems)
