import pytest

from melra.spec.definition import MAX_NODES
from tests.spec.samples import DEFINITION, REMOVED, changed, compiled, problems
from tests.support.documents import definition, file, info, node, request, typed, write

CHANGE = ("nodes", 2, "request")


def test_a_definition_with_all_nine_kinds_of_node_compiles():
    result, found = compiled(DEFINITION)
    assert found == []
    assert len({plan.kind for plan in result.plans}) == 9


def test_only_a_name_and_nodes_are_required_and_an_editors_schema_is_ignored():
    result, _ = compiled({"$schema": "x", "name": "n", "nodes": [{"id": "a", "request": info()}]})
    assert (result.header.version, result.plans[0].kind) == (1, "operation")


@pytest.mark.parametrize("key", ["depends_on", "dependson", "depends-on", "dependOn", "needs"])
def test_another_spelling_of_depends_on_is_refused_and_never_ignored(key):
    found = problems(definition(node("a", info()), {"id": "b", "request": info(), key: ["a"]}))
    assert found == {f"nodes[1].{key}": "unknown key. Did you mean 'dependsOn'? (node 'b')"}


INFO = {"kind": "system", "action": "info"}
LS = {"kind": "terminal", "action": "run", "command": "ls"}


@pytest.mark.parametrize(
    ("fields", "path", "remedy"),
    [
        ({"operation": INFO}, "operation", "Move it inside `request`"),
        ({"goal": "g", "request": {"operation": INFO}}, "goal", "Move it inside `request`"),
        ({"request": request(LS, timeoutMs=5)}, "request.timeoutMs", "Move it inside `operation`"),
        ({"request": info(maxRetries=1)}, "request.maxRetries", "Move it inside `budget`"),
        ({"request": info(when="x")}, "request.when", "Move it out one level, beside `request`"),
        (
            {"request": {"operation": {**INFO, "goal": "g"}}},
            "request.operation.goal",
            "Move it out one level, beside `operation`",
        ),
        (
            {"type": "bounded_loop", "maxIterations": 1, "body": [{"request": info()}]},
            "body[0].request",
            "This is the request itself; move its keys out here",
        ),
    ],
)
def test_a_key_that_is_one_level_off_is_one_problem_that_names_its_place(fields, path, remedy):
    found = problems(definition({"id": "a", **fields}))
    assert found == {f"nodes[0].{path}": f"unknown key. {remedy} (node 'a')"}


def test_a_request_in_place_of_a_definition_is_one_problem():
    (message,) = problems(info()).values()
    assert "`melra run --request`" in message


@pytest.mark.parametrize(
    ("keys", "value", "path", "remedy"),
    [
        (("descripton",), "x", "descripton", "Did you mean 'description'?"),
        (("zzz",), 1, "zzz", "Use one of: schemaVersion, id"),
        (("name",), REMOVED, "name", "is required"),
        (("name",), "", "name", "may not be empty"),
        (("name",), "x" * 201, "name", "at most 200 characters"),
        (("version",), "2", "version", "a whole number, not a string"),
        (("version",), True, "version", "a whole number, not true"),
        (("version",), 0, "version", "at least 1"),
        (("schemaVersion",), "1.2.0", "schemaVersion", "not supported. Use one of: 1.0.0, 1.1.0"),
        (("nodes",), {}, "nodes", "a list, in square brackets, not an object"),
        (("nodes",), [], "nodes", "from 1 to"),
        (("nodes", 9), "hand", "nodes[9]", "an object, in braces, not a string"),
        (("nodes", 6, "id"), "two words", "nodes[6].id", "letters, digits"),
        (("nodes", 6, "id"), "line\n", "nodes[6].id", "letters, digits"),
        (("nodes", 6, "type"), "chekpoint", "nodes[6].type", "Did you mean 'checkpoint'?"),
        (("nodes", 8, "type"), "question", "nodes[8].type", "Did you mean 'human_input'?"),
        (("nodes", 6, "type"), None, "nodes[6].type", "null is not supported"),
        (("nodes", 6, "dependsOn"), "both", "nodes[6].dependsOn", "a list"),
        (("nodes", 6, "prompt"), "x", "nodes[6].prompt", "goes with the type human_input"),
        (("nodes", 5, "maxIterations"), 10**6, "nodes[5].maxIterations", "at most 10,000"),
        (("nodes", 5, "body"), [], "nodes[5].body", "at least one item"),
        (("nodes", 8, "choices"), ["too long"], "nodes[8].choices", "raise maxLength"),
        (("nodes", 4, "branches", 1, 0, "goal"), [], "nodes[4].branches[1][0].goal", "a string"),
        ((*CHANGE, "requestKey"), "k", "nodes[2].request.requestKey", "--id"),
        ((*CHANGE, "required_evidence"), [], "nodes[2].request.required_evidence", "'requiredEv"),
        ((*CHANGE, "operation", "kind"), "termnal", "nodes[2].request.operation.kind", "'termin"),
        ((*CHANGE, "operation", "kind"), REMOVED, "nodes[2].request.operation.kind", "one of"),
        ((*CHANGE, "operation", "action"), REMOVED, "nodes[2].request.operation.action", "of: run"),
        ((*CHANGE, "operation", "action"), "Run", "nodes[2].request.operation.action", "'run'?"),
        (
            (*CHANGE, "operation", "args"),
            ["a", None],
            "nodes[2].request.operation.args[1]",
            "string",
        ),
        (
            (*CHANGE, "requiredEvidence", 2, "type"),
            "exitCode",
            "nodes[2].request.requiredEvidence[2].type",
            "Did you mean 'exit_code'?",
        ),
        (
            (*CHANGE, "requiredEvidence", 5, "sha256"),
            "abc",
            "nodes[2].request.requiredEvidence[5].sha256",
            "64 hex digits",
        ),
    ],
)
def test_one_fault_gives_one_problem_with_its_path_and_a_remedy(keys, value, path, remedy):
    found = problems(changed(DEFINITION, keys, value))
    assert list(found) == [path]
    assert remedy in found[path]


@pytest.mark.parametrize("raw", [None, [], "text", 3])
def test_a_definition_must_be_an_object(raw):
    assert "must be an object" in problems(raw)[""]


def test_a_mistyped_required_key_is_not_also_reported_as_missing():
    assert list(problems({"name": "n", "steps": []})) == ["steps"]
    assert list(problems(definition(node("a", file("write", "f", contents="x"))))) == [
        "nodes[0].request.operation.contents"
    ]


def test_faults_in_the_header_the_nodes_and_the_graph_are_all_reported_together():
    raw = {
        "nme": "n",
        "nodes": [
            {"id": "a", "request": info(), "dependsOn": ["b"], "colour": 1},
            {"id": "b", "dependsOn": ["a", "ghost"]},
            node("a", info(), "phantom"),
            {"request": info(), "dependsOn": ["spirit"]},
        ],
    }
    assert set(problems(raw)) == {
        *("nme", "nodes[0].colour", "nodes[0].dependsOn", "nodes[1].request"),
        *("nodes[1].dependsOn[1]", "nodes[2].id", "nodes[2].dependsOn[0]"),
        *("nodes[3].id", "nodes[3].dependsOn[0]"),
    }


def test_a_mistyped_tag_does_not_hide_the_faults_behind_it():
    its_request = request({"kind": "fle", "action": "raed", "path": "f"})
    assert set(problems(definition(typed("a", "opration", request=its_request)))) == {
        "nodes[0].type",
        "nodes[0].request.operation.kind",
        "nodes[0].request.operation.action",
    }


@pytest.mark.parametrize("fault", [{"recursive": "yes"}, {"colour": "red"}])
def test_a_fault_in_one_field_does_not_hide_a_rule_that_spans_others(fault):
    found = problems(definition(node("a", file("move", "f", **fault))))
    assert {path.rpartition(".")[2] for path in found} == {*fault, "destination"}


def test_an_expression_is_literal_text_only_in_schema_version_1_0_0():
    nodes = [node("a", write("f", "${{ inputs.x }}"))]
    assert problems(definition(*nodes, schemaVersion="1.0.0")) == {}
    assert list(problems(definition(*nodes))) == ["nodes[0].request.operation.content"]


def test_too_many_nodes_is_one_problem():
    assert "100,001 nodes" in problems(definition(*[{}] * (MAX_NODES + 1)))["nodes"]
