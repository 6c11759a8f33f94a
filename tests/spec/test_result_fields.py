"""Planning refuses a field that a result never has, and knows which it can have.

The benches of the adapters' own tests check that no result has a field beyond these.
"""

from pathlib import Path
from typing import get_args

import pytest

from melra import effects
from melra.effects.operations import Operation
from melra.spec import shapes
from melra.spec.compiler import compile_definition
from melra.spec.layouts import RESULTS
from tests.effects.bench import bench  # noqa: F401
from tests.http.provider import Provider, get, probe, reply
from tests.spec.samples import problems
from tests.support.documents import (
    EXIT_0,
    command,
    definition,
    file,
    info,
    node,
    typed,
    undo,
    write,
)

RUN, LIST = command("ls"), file("list", ".")
NODES = (
    node("a", RUN),
    node("dir", LIST),
    typed("each", "for_each", items="['x']", body=[LIST, RUN]),
    typed("lenient", "for_each", items="['x']", body=[LIST, RUN], onFailure="continue"),
    typed("both", "parallel", branches=[[RUN], [LIST]]),
    typed("loop", "bounded_loop", body=[LIST, RUN], maxIterations=1),
    typed("undone", "bounded_loop", body=[write("a"), RUN], maxIterations=1),
    undo("undone"),
    typed("if", "condition", sourceNodeId="a", predicate=EXIT_0, whenTrue=[RUN], whenFalse=[LIST]),
    typed("ask", "human_input", prompt="?"),
    typed("nap", "sleep", durationMs=1),
)


def reading(text):
    return write("out", f"${{{{ {text} }}}}")


def equals(path):
    return {"type": "result_equals", "path": path, "value": 0}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("nodes.a.result.exitcode == `0`", "Did you mean 'exitCode'?"),
        ("nodes.a.result | exitcode", "Did you mean 'exitCode'?"),
        ("nodes.a.result.{code: exitcode}", "Did you mean 'exitCode'?"),
        ("from_json(nodes.a.result.content).id", "reads 'content'"),
        ("nodes.dir.result.entries[*].nme", "Did you mean 'name'?"),
        ("nodes.each.result.stdout", "Use one of: results"),
        ("nodes.each.result.results[0].stdot", "Did you mean 'stdout'?"),
        ("nodes.each.result.results[*].entries", "reads 'entries'"),
        ("nodes.each.result.results[1:][].stdot", "Did you mean 'stdout'?"),
        ("nodes.each.result.results[?exitcode == `0`]", "Did you mean 'exitCode'?"),
        ("map(&stdot, nodes.each.result.results)", "Did you mean 'stdout'?"),
        ("sort_by(nodes.each.result.results, &stdout)[0].exitcode", "Did you mean 'exitCode'?"),
        ("nodes.both.result.results[1].stdout", "reads 'stdout'"),
        ("nodes.both.result.results[*].status", "reads 'status'"),
        ("nodes.loop.result.entries", "reads 'entries'"),
        ("nodes.if.result.exitcode", "Did you mean 'exitCode'?"),
        ("nodes.ask.result.values", "Did you mean 'value'?"),
        ("nodes.nap.result.value", "only a `status`"),
    ],
)
def test_an_expression_is_refused(text, said):
    nodes = *NODES, node("x", reading(text)), {**node("y", RUN), "when": text}
    found = problems(definition(*nodes, outputs={"o": text}))
    assert [said in message for message in found.values()] == [True] * 3


@pytest.mark.parametrize(
    "text",
    [
        "nodes.a.result.inexact.stdout",
        "from_json(nodes.a.result.stdout).anything[*].at_all",
        "nodes.each.result.results[*].{code: exitCode}[?code == `0`].code",
        "map(&{code: exitCode}, nodes.each.result.results)[0].code",
        "nodes.lenient.result.results[*].entries[].name",
        "nodes.undone.result.sha256",
        "nodes.both.result.results[*].[stdout, entries]",
        "nodes.both.result.results[-1].entries",
        "nodes.if.result.entries || nodes.if.result.stdout",
        "nodes.ask.result.value.anything",
        "nodes.a.result.*.anything",
    ],
)
def test_an_expression_is_let_through(text):
    assert problems(definition(*NODES, outputs={"o": text})) == {}


def test_previous_is_the_request_before_and_in_a_loop_the_last():
    good, bad = reading("previous.stdout"), reading("previous.entries")
    found = problems(
        definition(
            typed("a", "parallel", branches=[[LIST, bad], [RUN, bad], [RUN, good]]),
            typed("b", "for_each", items="['x']", body=[RUN, good, good]),
            typed("c", "bounded_loop", body=[good, RUN], maxIterations=2),
            typed("d", "bounded_loop", body=[bad, RUN], maxIterations=2),
        )
    )
    assert [path.removesuffix(".operation.content") for path in found] == [
        "nodes[0].branches[1][1]",
        "nodes[1].body[2]",
        "nodes[3].body[0]",
    ]


@pytest.mark.parametrize(
    ("raw", "place", "said"),
    [
        (node("x", command("ls", evidence=[equals("exitcode")])), "[0].path", "'exitCode'?"),
        (node("x", command("ls", reconciliation=[equals("body")])), "[0].path", "in 'stdout'"),
        (node("x", file("list", ".", equals("entries.0.nme"))), "[0].path", "'name'?"),
        (node("x", file("stat", ".", equals("json.id"))), "[0].path", "reads 'json'"),
        (node("x", file("stat", ".", EXIT_0)), "[0].type", "tests 'exitCode'"),
        (node("x", get("http://a.test", probe("http://a.test", "stats"))), "[0].path", "'status'?"),
        (node("x", get("http://a.test", probe("http://a.test/{{id}}"))), "[0].url", "reads 'id'"),
        (
            typed("x", "condition", sourceNodeId="ask", predicate=equals("stdout")),
            "predicate.path",
            "Use one of: value",
        ),
        (
            typed("x", "bounded_loop", body=[RUN, LIST], maxIterations=1, until=EXIT_0),
            "until.type",
            "tests 'exitCode'",
        ),
        (
            typed("x", "delegation", assignee="a", goal="g", requiredEvidence=[equals("valu")]),
            "requiredEvidence[0].path",
            "'value'?",
        ),
    ],
)
def test_evidence_is_refused(raw, place, said):
    ((path, message),) = problems(definition(raw, *NODES)).items()
    assert path.endswith(place)
    assert said in message


def test_evidence_is_let_through_where_its_path_is_not_yet_known():
    evidence = [equals("json.any.thing"), equals("${{ nodes.a.result.stdout }}")]
    assert problems(definition(node("x", command("ls", evidence=evidence)), *NODES)) == {}


def test_a_run_that_exists_is_spared_these_checks():
    mistyped = command("ls", "${{ nodes.a.result.stdot }}/${{ '' }}", evidence=[equals("code")])
    raw = definition(node("x", mistyped), node("y", write("a/${{ '' }}")), *NODES)
    assert len(problems(raw)) == 3
    assert compile_definition(raw, lambda part, path: [], is_new=False)[1] == []


def test_every_action_has_its_fields():
    actions = {
        kind: set(get_args(shapes.fields(model)["action"]))
        for kind, model in shapes.members(Operation).items()
    }
    assert {kind: set(each) for kind, each in RESULTS.items()} == actions


def test_the_fields_are_those_that_the_adapters_give(bench):  # noqa: F811
    provider = Provider()
    requests = [
        *(write("a"), file("read", "a"), file("stat", "a"), file("hash", "a"), LIST),
        *(file("move", "a", destination="b"), file("delete", "b"), file("mkdir", "c")),
        *(file("snapshot", "a"), file("restore", "a", content="absent")),
        *(info(), RUN, get(provider.on("GET /", reply()))),
    ]
    try:
        for each in requests:
            fields = RESULTS[each["operation"]["kind"]][each["operation"]["action"]]
            assert set(bench.perform(each)) == set(fields) - {"sandboxRefusal", "keptIn", "json"}
    finally:
        provider.close()


@pytest.mark.parametrize("kind", ["browser", "computer", "memory", "terminal"])
def test_no_field_outlives_the_code_that_gave_it(kind):
    folder = Path(effects.__file__).parent
    source = "".join(map(Path.read_text, [*(folder / kind).rglob("*.py"), folder / "artifacts.py"]))
    names = {name for fields in RESULTS[kind].values() for name in fields}
    assert [name for name in names if f'"{name}"' not in source and f"{name}=" not in source] == []
