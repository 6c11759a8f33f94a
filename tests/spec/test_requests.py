import json

import pytest

from melra.errors import InvalidDocument
from melra.spec import request as spec
from tests.spec.samples import REQUEST, changed
from tests.support.documents import command, file, info, write

DAY_MS = 24 * 60 * 60 * 1000


def read(raw):
    return spec.read_request(raw, "r.json")


@pytest.mark.parametrize(
    "raw", [info(), REQUEST, write("é/🎉", "\0\r\n\u2028"), file("list", ".", recursive=True)]
)
def test_a_stored_request_comes_back_the_same(raw):
    stored = spec.encode_request(request := read(raw))
    assert spec.decode_request(stored) == request
    assert spec.encode_request(read(json.loads(stored))) == stored


def test_stored_predicates_come_back_the_same():
    predicates = read(REQUEST).required_evidence
    assert spec.decode_predicates(spec.encode_predicates(predicates)) == predicates


def test_the_order_of_keys_and_spelled_out_defaults_do_not_change_what_is_stored():
    spelled_out = dict(reversed(info(constraints=[], budget={"maxSteps": 10}).items()))
    assert spec.encode_request(read(spelled_out)) == spec.encode_request(read(info()))


def test_a_bare_request_gets_the_default_budget_and_identity():
    request = read({"$schema": "x", "goal": "g", "operation": info()["operation"]})
    budget = request.budget
    assert (budget.max_steps, budget.max_retries, request.max_duration_ms) == (10, 2, 120_000)
    assert request.actor.chain == "agent:local"


def test_a_chain_of_principals_reads_outermost_first():
    assert read(REQUEST).actor.chain == "human:ada/agent:bot"


def test_a_long_timeout_raises_the_default_budget_but_not_a_declared_one():
    slow = command("git", fields={"timeoutMs": DAY_MS})
    assert read(slow).max_duration_ms >= DAY_MS
    assert read({**slow, "budget": {"maxDurationMs": 5}}).max_duration_ms == 5


def test_every_problem_of_a_request_is_in_one_error():
    raw = changed(REQUEST, ("operation", "timeoutMs"), DAY_MS + 1)
    raw |= {"goal": None, "forbiddenEffects": ["mutation"], "budget": {"max_steps": 1}}
    raw["identity"]["principal"] = {"kind": "robot", "id": "a/b"}
    with pytest.raises(InvalidDocument) as caught:
        read(raw)
    assert caught.value.code == "request_invalid"
    assert {problem.path for problem in caught.value.problems} == {
        *("goal", "operation.timeoutMs", "forbiddenEffects[0]", "budget.max_steps"),
        *("identity.principal.kind", "identity.principal.id"),
    }
    assert all(str(problem) in caught.value.message for problem in caught.value.problems)


@pytest.mark.parametrize("target", [{"nmae": "Pay"}, {"name": ["Pay"]}])
def test_a_slip_inside_a_required_object_is_one_problem(target):
    click = {"kind": "browser", "action": "click", "target": target}
    with pytest.raises(InvalidDocument) as raised:
        spec.read_request({"goal": "g", "operation": click}, "it")
    assert [each.path for each in raised.value.problems] == [
        f"operation.target.{next(iter(target))}"
    ]
