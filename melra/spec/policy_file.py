"""Reading a policy file."""

from pathlib import Path
from typing import cast

from melra.errors import InvalidDocument
from melra.policy.model import Policy
from melra.spec.source import load_file, located
from melra.spec.validation import validate, without_schema

_INVALID = "policy_invalid"


def read_policy(path: Path) -> Policy:
    try:
        with located(path):
            policy, problems = validate(Policy, without_schema(load_file(path)), _INVALID)
            if problems:
                raise InvalidDocument(str(path), problems)
    except InvalidDocument as invalid:
        problems = [problem._replace(code=_INVALID) for problem in invalid.problems]
        raise InvalidDocument(f"the policy {path}", problems) from None
    return cast(Policy, policy)
