"""What the short form is read as, and where its problems are said to be."""

import json
import subprocess
from textwrap import dedent

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from melra.api.expanding import as_yaml, long_form_of
from melra.errors import InvalidDocument
from melra.spec import templates
from melra.spec.compiler import compile_definition
from melra.spec.expressions import parse
from melra.spec.schemas import generate
from melra.spec.source import load_file
from melra.spec.steps.commands import words_of
from melra.spec.steps.parts import BadStep, Field
from tests.spec.samples import REMOVED, changed, places

HEAD = "name: flow\ninputs: {n: {}, key: {secret: true}}\nsecrets: [TOKEN]\nsteps:\n"
EVERYTHING = """\
  - {id: a, run: [echo, 007, True, 1e3], env: {A: 1.10}, cwd: sub, stdin: x, timeout: 1h30m}
  - {name: Tag it, run: "git tag v${{ inputs.n }}", check: git show, undo: git tag -d v}
  - {write: VERSION, content: 1.10, undo: restore, creates: VERSION, approval: true}
  - {read: VERSION, encoding: utf16, when: "steps.a.status == 'skipped'", onFailure: continue}
  - post: http://localhost/a
    headers: {A: "${{ secrets.TOKEN }}"}
    json: {n: 1}
    check: {get: "http://localhost/b", timeout: 5s}
    expect: {type: result_equals, path: status, value: 201}
    undo: {delete: "http://localhost/a"}
    limit: {name: api, concurrency: 2}
  - {for: {csv: a.csv, key: id, skip: 1}, concurrency: 2, rate: 5/s, put: "http://a/", retries: 1.0}
  - for: [a, b]
    steps: [{id: inner, call: f, with: {x: "${{ item }}"}}, {get: "http://localhost/"}]
  - parallel: [{sleep: 1s}, {ask: Go?, choices: [yes, no]}, {receive: paid, timeout: 3d}]
  - {run: make, expect: 2, cwd: sub, creates: out}
  - request: {goal: Look, operation: {kind: system, action: info}}
"""


def compiled(raw):
    return compile_definition(raw, lambda part, path: [])


@pytest.fixture
def save(tmp_path):
    def saved(text, name="flow.yaml"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return saved


def test_the_printed_long_form_plans_the_same_run(save):
    short = save(HEAD + EVERYTHING)
    long_form = long_form_of(short)
    first, problems = compiled(load_file(short))
    assert problems == []
    for text, name in ((as_yaml(long_form), "long.yaml"), (json.dumps(long_form), "long.json")):
        assert compiled(load_file(save(text, name))) == (first, [])
    operation = long_form["nodes"][0]["request"]["operation"]
    assert (operation["args"], operation["env"]) == (["007", "True", "1e3"], {"A": "1.10"})
    made = long_form["nodes"][-2]["request"]
    assert made["requiredEvidence"] == [{"type": "exit_code", "value": 2}]
    assert made["reconciliation"] == [{"type": "file_exists", "path": "sub/out"}]
    assert [node["id"] for node in long_form["nodes"][:3]] == ["a", "tag-it", "tag-it.undo"]


def test_the_schema_takes_all_that_the_loader_does_and_no_small_change_crashes_it(save):
    schema = Draft202012Validator(json.loads(generate()["workflow.schema.json"]))
    whole = load_file(save(HEAD + EVERYTHING))
    assert list(schema.iter_errors(whole)) == []
    assert list(schema.iter_errors(long_form_of(save(HEAD + EVERYTHING)))) == []
    for step in whole["steps"]:
        raw = {**whole, "steps": [whole["steps"][0], step][step is whole["steps"][0] :]}
        for keys in (each for each in places(raw) if each[:2] == ("steps", len(raw["steps"]) - 1)):
            for value in (REMOVED, None, -1, "", [{}], {"x": []}):
                for problem in compiled(changed(raw, keys, value))[1]:
                    assert problem.path.startswith("steps"), (keys, value, problem)
        assert not schema.is_valid({**raw, "steps": [{**step, "unknown": 1}]})


@pytest.mark.parametrize(
    ("step", "path", "said"),
    [
        ("run: make && make test", "run", "a step of its own"),
        ("run: cat a | wc", "run", "put it in a script"),
        ("run: echo a > b", "run", "put it in a script"),
        ("run: |\n    make\n    make test", "run", "a step of its own"),
        ('run: echo "$HOME"', "run", "no shell is there to expand"),
        ("run: rm build/*", "run", "glob"),
        ("run: A=1 make", "run", "`env`"),
        ("run: echo 'a", "run", "quote that is not closed"),
        ("run: echo ${{ inputs.m }}", "run", "'m', which is not declared"),
        ("run: [echo, '${{ item }}']", "run[1]", "only in a step with `for`"),
        ("rnu: make", "rnu", "Did you mean 'run'?"),
        ("uses: actions/checkout", "uses", "no actions"),
        ("{run: make, if: x}", "if", "Write `when`"),
        ("{run: make, get: x}", "get", "two steps"),
        ("{run: make, json: 1}", "json", "does not go with `run`"),
        ("{run: make, timeout: 30}", "timeout", "as in 30s"),
        ("{run: make, timeout: 2d}", "timeout", "24h"),
        ("{run: make, undo: restore}", "undo", "for a `write`"),
        ("{run: make, undo: 'a | b'}", "undo", "script"),
        ("{run: make, check: {post: x}}", "check", "run, get"),
        ("{run: make, check: {get: nowhere}}", "check.get", "http://"),
        ("{run: make, rate: 5/s}", "rate", "goes with `for`"),
        ("{run: make, retries: many}", "retries", "whole number"),
        ("{run: make, expect: {type: exit_code}}", "expect.value", "required"),
        ("{run: make, id: first}", "id", "also the id of steps[0]"),
        ("{run: make, for: [a], rate: fast}", "rate", "5/s"),
        ("{run: make, for: {csv: a, delimiter: ab}}", "for.delimiter", "one character"),
        ("{run: make, for: [a], concurrency: 0}", "concurrency", "1"),
        ("{for: [a], steps: [{sleep: 1s}]}", "steps[0].sleep", "under `for`"),
        ("{run: make, check: 'http://a/'}", "check", "{get: URL}"),
        ("{run: make, for: users.csv}", "for", "{csv: users.csv}"),
        ("{get: 'http://a/', json: 1}", "json", "does not go with `get`"),
        ("{post: 'http://a/', json: '{\"a\": 1}'}", "json", "one JSON string"),
        ("{post: 'http://a/', headers: {A: Bearer $TOKEN}}", "headers.A", "secrets.TOKEN"),
        ("{run: make, when: steps.first.result.stdout == 'a'}", "when", "trim()"),
        ("{run: make, for: [a], undo: {run: make, when: item}}", "undo.when", "as a whole"),
        ("{write: a}", "content", "required"),
        ("post: nowhere", "post", "http://"),
        ("{post: 'http://a/', headers: {Host: b}}", "headers.Host", "set by the engine"),
        ("run: echo ${{ steps.last.result }}", "run", "has not run by then"),
        ("run: echo ${{ steps.frist.result }}", "run", "no step is 'frist'. Did you mean 'first'?"),
        ("run: echo ${{ steps.first.result.out }}", "run", "does not have"),
        ("run: echo ${{ secrets.TOKN }}", "run", "Did you mean 'TOKEN'?"),
        ("run: echo ${{ trim(secrets.TOKEN) }}", "run", "can only be passed on"),
        ("run: ${{ secrets.TOKEN }}", "run", "can only be passed on"),
        ("read: ${{ inputs.key }}", "read", "can only be passed on"),
        ("ask: ${{ secrets.TOKEN }}", "ask", "can only be passed on"),
        ("{run: make, when: inputs.key == 'a'}", "when", "can only be passed on"),
        ("{request: {goal: x, operation: {kind: file}}}", "request.operation.action", "required"),
    ],
)
def test_a_problem_is_placed_where_it_was_written(save, step, path, said):
    text = f"{HEAD}- {{id: first, run: make}}\n- {step}\n- {{id: last, run: make}}\n"
    with pytest.raises(InvalidDocument) as invalid:
        long_form_of(save(text))
    problem = invalid.value.problems[0]
    assert (problem.path, problem.line) == (f"steps[1].{path}", 6)
    assert said in problem.message
    assert "node" not in problem.message


def test_problems_come_together_and_none_is_an_echo_of_another(save):
    steps = """\
        - {id: a, run: a | b}
        - {id: group, steps: [{id: inner, run: make, for: [x]}]}
        - {id: each, for: [x], steps: [{id: one, run: make}]}
        - run: echo ${{ steps.a.result.stdout }} ${{ steps.inner.result.results }}
        - run: echo ${{ steps.group.status }}
        - run: echo ${{ steps.one.status }}
        """
    problems = compiled(load_file(save(HEAD + dedent(steps))))[1]
    assert [each.path for each in problems] == ["steps[0].run", "steps[4].run", "steps[5].run"]


def test_a_client_cannot_name_secrets():
    raw = {"name": "n", "secrets": ["HOME"], "steps": [{"run": "echo ${{ secrets.HOME }}"}]}
    problems = compile_definition(raw, lambda part, path: [], is_a_clients=True)[1]
    assert [each.code for each in problems] == ["secrets_not_allowed"]


@given(st.text("ab '\"\\$*#~=;\n", max_size=12))
def test_a_command_that_is_taken_has_the_words_that_a_shell_would_give_it(text):
    line = f"printf '%s\\0' start {text}".strip()
    try:
        words = [word.value for word in words_of(Field(line, "run"))]
    except BadStep:
        return
    printed = subprocess.run(["sh", "-c", line], capture_output=True, text=True, check=True).stdout
    assert words[2:] == printed.split("\0")[:-1]


@given(st.lists(st.sampled_from(["$", "{{", "${{", "}}", "a", None]), max_size=6))
def test_a_template_is_written_back_as_it_is_read(pieces):
    text = templates.source([piece or parse("inputs.x") for piece in pieces])
    value = templates.Site("", str, text).value({"inputs": {"x": "X"}})
    assert value == "".join(piece or "X" for piece in pieces)
