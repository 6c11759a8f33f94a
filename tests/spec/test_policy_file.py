import json

import pytest

from melra.errors import InvalidDocument
from melra.policy.model import Policy
from melra.spec.policy_file import read_policy
from tests.spec.samples import POLICY, changed


def read(tmp_path, raw):
    path = tmp_path / "policy.json"
    path.write_text(raw if isinstance(raw, str) else json.dumps(raw), encoding="utf-8-sig")
    return read_policy(path)


def test_an_empty_policy_is_the_defaults(tmp_path):
    policy = read(tmp_path, {"$schema": "x"})
    assert policy == Policy()
    assert (policy.mutations, policy.approval_ttl_ms) == ("confirm", 300_000)


def test_every_key_of_a_policy_is_read(tmp_path):
    policy = read(tmp_path, POLICY)
    assert policy.capabilities[0].valid_until.year == 2030
    assert policy.credentials["my_api"].inject.header == "X-Key"


@pytest.mark.parametrize(
    ("keys", "value", "path", "remedy"),
    [
        (("allowed_commands",), [], "allowed_commands", "Did you mean 'allowedCommands'?"),
        (("allowedCommands",), "git", "allowedCommands", "a list"),
        (("mutations",), "allow", "mutations", "confirm, deny"),
        (("unhinged",), True, "unhinged", "false"),
        (("deniedTraits",), ["netwrk"], "deniedTraits[0]", "'network'"),
        (("credentials", "my_api", "host"), [], "credentials.my_api.host", "'hosts'"),
        (("capabilities", 0, "validUntil"), "soon", "capabilities[0].validUntil", "2030-01-01T"),
        (
            ("capabilities", 0, "validUntil"),
            "2030-01-01T00:00",
            "capabilities[0].validUntil",
            "zone",
        ),
        (("capabilities",), POLICY["capabilities"] * 2, "capabilities", "rename"),
    ],
)
def test_a_fault_in_a_policy_is_named_with_a_remedy(tmp_path, keys, value, path, remedy):
    with pytest.raises(InvalidDocument) as caught:
        read(tmp_path, changed(POLICY, keys, value))
    (problem,) = caught.value.problems
    assert (problem.code, problem.path) == ("policy_invalid", path)
    assert remedy in problem.message


@pytest.mark.parametrize("text", ["", "{", "[]", "null", '{"mutations": "deny", "mutations": 1}'])
def test_an_unreadable_policy_never_falls_back_to_the_defaults(tmp_path, text):
    with pytest.raises(InvalidDocument, match=r"policy_invalid: the policy .*policy\.json"):
        read(tmp_path, text)


def test_an_absent_policy_is_an_error(tmp_path):
    with pytest.raises(InvalidDocument, match="policy_invalid"):
        read_policy(tmp_path / "absent.json")
