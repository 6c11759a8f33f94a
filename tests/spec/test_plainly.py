"""Whatever is read without pydantic is what pydantic would have given."""

import json
import random
from copy import deepcopy
from dataclasses import fields

import pytest

from melra.document import about, document
from melra.policy.model import Policy
from melra.spec import plainly, shapes
from melra.spec.source import load_file
from melra.spec.validation import validate

PROVIDER = {"name": "p", "account": "a", "amountMax": 5, "dailyMax": 7.5}
GRANT = {
    "id": "g",
    "capability": "http.*",
    "effects": ["read"],
    "target": "*",
    "principal": "*",
    "validUntil": None,
    "policyVersion": "2",
    "maxOperations": 3,
    "provider": PROVIDER,
}
CREDENTIAL = {
    "source": {"env": "KEY", "file": None},
    "inject": {"header": "X-Key", "scheme": "Bearer"},
    "hosts": ["example.com"],
    "capability": "*",
}
FULL = {
    "version": "2",
    "workspaceRoot": "w",
    "allowedCommands": ["git"],
    "allowedDomains": ["*"],
    "allowLocalhost": False,
    "popups": "allow",
    "mutations": "deny",
    "approvalTtlMs": 5,
    "maxFileBytes": 9,
    "deniedTraits": ["network"],
    "sandbox": "off",
    "unhinged": False,
    "preapproved": [{"capability": "file.write", "target": "dist/*"}],
    "capabilities": [GRANT, {"id": "h", "capability": "*", "effects": []}],
    "credentials": {"api": CREDENTIAL},
    "circuitBreaker": {"threshold": 1, "cooldownMs": 2},
    "memoryRetention": {"maxAgeDays": 1, "maxPerScope": 2},
    "sandboxAllows": {"read": ["a"], "write": ["b"], "network": ["c"]},
}
BOUNDS = (0, 1, 1000, 36_500, 86_400_000, 2**28, 10**9, 365 * 86_400_000, 2**53, 10**18, 2**63)
ODD = [
    *(bound + step for bound in BOUNDS for step in (-1, 0, 1)),
    *(None, True, False, 0.0, -0.0, 1.0, 0.1, -0.1, 5e-324, 1e19, float("nan"), float("inf")),
    *("", "g", "1", "a b", "a\n", "\0", "é", "\ud800", "😀" * 200, "x" * 201, "*/example.com/*"),
    *("read", "deny", "network", "2030-01-01T00:00:00Z", "2030-01-01T00:00:00"),
    *([], [""], ["read"], [1], [None], [[]], {}, {"env": "A"}, {"env": "A", "file": "b"}),
]
KEYS = ("other", "max_operations", "cooldown_ms", "allowed_commands", "version", "\ud800", "")


def places(raw):
    for key, item in shapes.children(raw):
        yield raw, key
        yield from places(item)


def is_read_plainly(raw):
    if (quick := plainly.read(Policy, raw)) is not None:
        slow, problems = validate(Policy, raw, "invalid")
        # The text tells 1 from 1.0 and from True.
        assert (problems, repr(slow)) == ([], repr(quick)), raw
    return quick is not None


def test_a_policy_with_every_key_is_read_plainly():
    assert len(FULL) == len(fields(Policy))
    assert is_read_plainly(FULL)


def test_they_agree_on_each_odd_value_in_each_place():
    raw, answers = deepcopy(FULL), set()
    for holder, key in list(places(raw)):
        sound = holder[key]
        for holder[key] in ODD:
            answers.add(is_read_plainly(raw))
        holder[key] = sound
    assert answers == {True, False}


def test_they_agree_when_keys_are_dropped_added_and_changed():
    chance, answers = random.Random(1), set()
    for _ in range(1000):
        raw = deepcopy(FULL)
        for _ in range(chance.randint(1, 3)):
            holder, key = chance.choice(list(places(raw)))
            old = holder.pop(key)
            if isinstance(holder, dict) and chance.random() < 0.6:
                value = deepcopy(chance.choice([old, chance.choice(ODD)]))
                holder[chance.choice([key, chance.choice(KEYS)])] = value
        answers.add(is_read_plainly(raw))
    assert answers == {True, False}


@pytest.mark.parametrize(
    ("text", "is_plain"),
    [
        (json.dumps(FULL), True),
        ("allowLocalhost: FALSE", True),
        ("version: 2.10", False),
        ("allowedCommands: [007, True]", False),
    ],
)
def test_they_agree_on_values_that_remember_their_spelling(tmp_path, text, is_plain):
    (path := tmp_path / "policy.yaml").write_text(text)
    assert is_read_plainly(load_file(path)) == is_plain


def test_a_limit_that_it_does_not_know_is_left_to_pydantic():
    @document
    class Even:
        number: int = about("An even one.", multiple_of=2)

    assert plainly.read(Even, {"number": 3}) is None
