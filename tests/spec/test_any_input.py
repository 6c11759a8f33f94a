"""Whatever is read gives a document or problems, and never another exception."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from melra.errors import InvalidDocument
from melra.policy.model import Policy
from melra.spec.request import Request, decode_request, encode_request
from melra.spec.source import parse
from melra.spec.validation import validate
from tests.spec.samples import DEFINITION, POLICY, REMOVED, REQUEST, changed, compiled, places

# Words that the documents use, so that a random value often gets past the first check.
WORDS = st.sampled_from(sorted(set(json.dumps([DEFINITION, POLICY]).split('"')[1::2])))
TEXT = WORDS | st.text(max_size=6)
NUMBERS = st.integers(1 - 2**63, 2**63 - 1) | st.floats(allow_nan=False, allow_infinity=False)
JSON = st.recursive(
    st.none() | st.booleans() | NUMBERS | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=4),
    max_leaves=8,
)


@st.composite
def mutated(draw, raw):
    for _ in range(draw(st.integers(1, 3))):
        keys = draw(st.sampled_from(list(places(raw))))
        if isinstance(keys[-1], str) and draw(st.integers(0, 3)) == 0:
            raw = changed(raw, (*keys[:-1], draw(TEXT)), draw(JSON))
        else:
            raw = changed(raw, keys, draw(st.just(REMOVED) | JSON))
    return raw


def check(result, problems):
    assert (result is None) == bool(problems)
    assert all(problem.code and problem.message for problem in problems)


@settings(max_examples=200)
@given(JSON)
def test_arbitrary_json_gives_only_problems(raw):
    check(*compiled(raw))
    check(*compiled({"name": "n", "nodes": [raw]}))
    check(*validate(Request, raw, "request_invalid"))
    check(*validate(Policy, raw, "policy_invalid"))


@settings(max_examples=400)
@given(mutated(DEFINITION))
def test_a_mutated_definition_compiles_or_gives_problems(raw):
    check(*compiled(raw))


@settings(max_examples=200)
@given(mutated(REQUEST))
def test_a_mutated_request_gives_problems_or_survives_being_stored(raw):
    request, problems = validate(Request, raw, "request_invalid")
    check(request, problems)
    assert problems or decode_request(encode_request(request)) == request


@settings(max_examples=200)
@given(mutated(POLICY))
def test_a_mutated_policy_is_read_or_gives_problems(raw):
    check(*validate(Policy, raw, "policy_invalid"))


@settings(max_examples=300)
@given(st.integers(0, 300), st.integers(0, 300), st.binary(max_size=4))
def test_damaged_bytes_are_read_as_json_reads_them_or_refused(start, length, noise):
    whole = json.dumps(REQUEST).encode()
    data = whole[:start] + noise + whole[start + length**2 // 100 :]
    try:
        value = parse(data, "f")
    except InvalidDocument as refusal:
        check(None, refusal.problems)
    else:
        assert value == json.loads(data)
