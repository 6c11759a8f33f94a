import io
from copy import deepcopy

import pytest

from melra.errors import InvalidDocument
from melra.spec import inputs
from melra.spec.definition import Input, Node
from melra.spec.request import Request, read_request
from melra.spec.written import as_text_where_wanted
from tests.spec.samples import load

IN_BOTH = ["5", "-0", "1.10", "1.0", "1e3", "1E+3", "12e34567", "true", "9" * 30, "9" * 5000]
IN_YAML = ["007", "+1", "0x1F", "0o17", ".5", "1.", ".inf", ".NaN", "True", "FALSE"]


def read(text, name="f.yaml"):
    return load(io.BytesIO(text.encode()), name)


def request(word, name, more=""):
    operation = f'"kind": "terminal", "action": "run", "command": "echo", "args": [{word}]'
    text = f'{{"goal": {word}, "operation": {{{operation}, "env": {{"A": {word}}}}}{more}}}'
    return read_request(read(text, name), name)


@pytest.mark.parametrize(
    ("word", "name"),
    [*((word, "f.json") for word in IN_BOTH), *((word, "f.yaml") for word in IN_BOTH + IN_YAML)],
    ids=lambda text: text[:31],
)
def test_a_number_or_boolean_becomes_its_text_where_a_string_is_wanted(word, name):
    found = request(word, name)
    assert (found.goal, found.operation.args, found.operation.env) == (word, (word,), {"A": word})


@pytest.mark.parametrize("name", ["f.json", "f.yaml"])
def test_a_whole_number_may_have_a_point_or_an_exponent(name):
    def duration(word):
        return request("1", name, f', "budget": {{"maxDurationMs": {word}}}').budget.max_duration_ms

    assert [repr(duration(word)) for word in ("5000.0", "5e3", "5000.00")] == ["5000"] * 3
    for word in ("5000.5", "1e17", "true"):
        with pytest.raises(InvalidDocument, match="maxDurationMs: must be a whole number"):
            duration(word)


def test_so_may_an_integer_input():
    assert repr(inputs.tidied({"n": {"type": "integer", "default": 5.0}})["n"]["default"]) == "5"
    given = inputs.Given(texts={"n": "5.0"})
    assert repr(inputs.bind({"n": Input(type="integer")}, set(), given)) == "({'n': 5}, [])"


def expecting(word):
    evidence = f', "requiredEvidence": [{{"type": "result_equals", "path": "p", "value": {word}}}]'
    return request("1", "f.yaml", evidence).required_evidence[0].value


def test_elsewhere_it_is_an_ordinary_value():
    value = expecting("[1.10, 007, True]")
    assert [(type(each), each) for each in value] == [(float, 1.1), (int, 7), (bool, True)]


@pytest.mark.parametrize("word", ["9" * 30, "0x" + "f" * 5000, "1e999", ".nan"], ids=range(4))
def test_a_number_that_cannot_be_stored_is_refused_where_it_stays_a_number(word):
    with pytest.raises(InvalidDocument, match=r"value\.a\[0\]: is .* write it as a string"):
        expecting(f"{{a: [{word}]}}")


def test_spellings_survive_aliases_and_merges():
    raw = read("a: &a {A: TRUE, B: 1.10, C: &c False, D: True}\nb: {<<: *a, D: true, E: *c}")
    assert as_text_where_wanted(dict[str, str], raw["b"]) == {
        "A": "TRUE",
        "B": "1.10",
        "C": "False",
        "D": "true",
        "E": "False",
    }


def test_the_original_and_everything_else_are_left_alone():
    raw = read("{id: 01, dependsOn: [2, ~], other: 3, request: {goal: 4, budget: {maxSteps: 5}}}")
    before = deepcopy(raw)
    assert as_text_where_wanted(Node, raw) == {
        "id": "01",
        "dependsOn": ["2", None],
        "other": 3,
        "request": {"goal": "4", "budget": {"maxSteps": 5}},
    }
    assert raw == before
    assert as_text_where_wanted(Request, [1]) == [1]
    assert [as_text_where_wanted(str, value) for value in (1.5, False)] == ["1.5", "false"]


def test_a_mistyped_tag_is_the_only_problem_beside_a_number():
    raw = read("{goal: g, operation: {kind: termnal, action: run, command: ls, args: [1]}}")
    with pytest.raises(InvalidDocument) as caught:
        read_request(raw, "f")
    assert [problem.path for problem in caught.value.problems] == ["operation.kind"]
