"""What planning says about expressions, and what they give."""

import jmespath
import pytest

from melra.spec import templates
from melra.spec.expressions import BadExpression, parse
from tests.spec.samples import compiled, problems
from tests.support.documents import command, definition, info, node, request, typed, write

INPUTS = {"name": {}, "count": {"type": "integer"}, "flag": {"type": "boolean"}}
CONTENT = "nodes[1].request.operation.content"


def with_content(text):
    return definition(node("a", info()), node("b", write("out", text)), inputs=INPUTS)


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("", "is empty"),
        ("inputs.nmae", "Did you mean 'name'?"),
        ("nodes.aa.result", "Did you mean 'a'?"),
        ("steps.a.outputs.x", "only `result` and `status`"),
        ("nodes.a.outputs.x", "only `result` and `status`"),
        ("nodes.*.status", "must name one node"),
        ("secrets.TOKEN", "`secrets: [TOKEN]`"),
        ("github.sha", "$${{"),
        ("item", "only in the body of a for_each"),
        ("previous.stdout", "follows another in its list"),
        ("nodes.my-node.result", '."my-node"'),
        ("nodes['a'].result", "has a name in brackets"),
        ("nodes.a.result.entries.0", "[0]"),
        ("inputs.count > 5", "backticks"),
        ("inputs.flag == true", "backticks"),
        ('inputs.name == "two words"', "single quotes"),
        ("inputs.flag and inputs.flag", "&&"),
        ("inputs.name = 'a+b.c-d'", "=="),
        ("inputs.count + `1`", "no arithmetic"),
        ("inputs.flag ? 'a' : 'b'", "&& 'yes' || 'no'"),
        ("length(inputs.name", "stops short"),
        ("fromJSON(inputs.name)", "Did you mean 'from_json'?"),
        ("always()", "`after`"),
        ("length()", "it takes 1"),
        ("&inputs", "stray &"),
        ("to_string(&inputs)", "takes no &"),
        ("sort_by(nodes.a.result.entries, run.id)", "needs an &"),
        ("inputs.name[::0]", "step of 0"),
        ("`[NaN]`", "JSON cannot hold"),
        (r'`"\ud800"`', "JSON cannot hold"),
        ("inputs.flag == 'true'", "never equal"),
        ("`5` != inputs.name", "never equal"),
        ("nodes.a.status == 'success'", "verified_complete"),
        ("nodes.a.result == 'success'", "Use `status`"),
        ("nodes.a.result.entries[?name == inputs.name]", "sees only the element"),
        ("inputs" + " | [@, @]" * 10, "could copy a value"),
        ("to_string([" * 10 + "inputs" + "])" * 10, "could copy a value"),
        ("(" * 990 + "inputs" + ")" * 990, "nested too deeply"),
        ("inputs." + "x" * 2000, "over 2,000 characters"),
        ("'unclosed", "check its quotes"),
    ],
    ids=lambda text: text[:40],
)
def test_a_slip_is_a_plan_error_with_a_remedy(text, remedy):
    found = problems(with_content("${{ " + text + " }}"))
    assert list(found) == [CONTENT]
    assert remedy in found[CONTENT]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("${{ !inputs.flag }}", "true"),
        ("${{ !inputs.flag == `true` && !inputs.rows[0].true }}", "false"),
        ("${{ inputs.rows[?!done.yet].n }}", "[1]"),
        ("${{ inputs.rows[?@.inputs.flag].n }}", "[]"),
        ("${{ max_by(inputs.rows, &n).n }}", "2"),
        ("${{ TRUE }}", "true"),
        ("${{'}}'}}}", "}}}"),
        (r"${{ 'it\'s' }}", "it's"),
        ("${{ {a: {b: inputs.flag}}}}", '{"a":{"b":false}}'),
        ("${{ '$' }}${{ `5` }}, $${{ x }}, {{ y }}", "$5, ${{ x }}, {{ y }}"),
        ("${{\n  inputs.flag\n}}", "false"),
    ],
)
def test_what_a_template_gives(text, value):
    inputs = {"flag": False, "rows": [{"n": 1, "true": 1}, {"n": 2, "done": {"yet": True}}]}
    assert templates.Site("content", str, text).value({"inputs": inputs}) == value


def test_other_users_of_jmespath_keep_its_own_precedence():
    assert parse("!one.two").evaluate({"one": {"two": False}}) is True
    assert jmespath.search("!one.two", {"one": {"two": False}}) is None


@pytest.mark.parametrize("depth", [66, 900, 100_000])
def test_from_json_refuses_deep_nesting(depth):
    with pytest.raises(BadExpression, match="over 64 levels"):
        parse("from_json(item)").evaluate({"item": "[" * depth + "]" * depth})


def test_a_result_that_only_running_shows_to_be_text_gets_the_same_remedy():
    with pytest.raises(BadExpression, match=r"write from_json\(previous.stdout\)"):
        parse("previous.json.k").require({"previous": {"stdout": "{}"}})


def test_a_string_cannot_grow_without_limit(monkeypatch):
    monkeypatch.setattr(templates, "MAX_DOCUMENT_BYTES", 100)
    with pytest.raises(BadExpression, match="gives over 100 characters"):
        templates.Site("content", str, "${{ item }}" * 11).value({"item": "0123456789"})


@pytest.mark.parametrize(
    ("its_node", "path", "remedy"),
    [
        (node("a", "${{ inputs.name }}"), "request", "must be written out"),
        (node("a", request("${{ inputs.name }}")), "request.operation", "must be written out"),
        (
            node("a", request({"kind": "system", "action": "${{ inputs.name }}"})),
            "request.operation.action",
            "must be written out",
        ),
        (typed("a", "human_input", prompt="?", choices=["${{ run.id }}"]), "choices[0]", "no ${{"),
        (typed("a", "checkpoint", when="${{ inputs.name }} == 'a'"), "when", "one expression"),
        (typed("a", "checkpoint", when="run.id == '${{ inputs.name }}'"), "when", "one expression"),
        (typed("a", "sleep", durationMs="${{ inputs.count }}000"), "durationMs", "takes no text"),
        (typed("a", "sleep", until="tomorrow"), "until", "must be a time"),
        (typed("a", "for_each", items=["a"], body=[info()]), "items", "an input's default"),
        (node("a", command("${{ run.id }}", requestKey="k")), "request.requestKey", "--id"),
        (typed("a", "for_each", items="[item]", body=[info()]), "items", "only in the body"),
    ],
)
def test_a_misplaced_expression_or_value_is_one_problem(its_node, path, remedy):
    found = problems(definition(its_node, inputs=INPUTS))
    assert list(found) == [f"nodes[0].{path}"]
    assert remedy in found[f"nodes[0].{path}"]


def each_item(text, items="`[1]`"):
    ask = typed("ask", "human_input", prompt="?", choices=["yes", "no"])
    each = typed("each", "for_each", items=items, body=[write(text)])
    return definition(node("a", command("ls")), ask, each, inputs=INPUTS)


@pytest.mark.parametrize(
    ("spoiled", "remedy"),
    [
        (each_item("${{ nodes.a.result.json.k }}"), "write from_json(nodes.a.result.stdout)"),
        (each_item("x", items="nodes.a.result.stdout"), "write from_json(nodes.a.result.stdout)"),
        (each_item("${{ nodes.ask.result.value == 'y' }}"), "Use one of: 'yes', 'no'"),
        (each_item("conf/{{item}}.env"), "write ${{ item }}"),
        (each_item("${{ index }} {{ inputs.name }}"), "write ${{ inputs.name }}"),
        (each_item("{{ nodes.a.status }}"), "write ${{ nodes.a.status }}"),
    ],
)
def test_what_would_go_wrong_only_after_a_change_is_a_plan_error(spoiled, remedy):
    (message,) = problems(spoiled).values()
    assert remedy in message


@pytest.mark.parametrize(
    "text",
    [
        "{{ user.name }} {{ inputs.other }} {{ nodes.other.status }} {{ previous }} {{ a b }}",
        "$${{ item }} ${{ '{{' }} item }}",
        "${{ nodes.ask.result.value == 'no' }}",
    ],
)
def test_another_tools_template_and_an_escaped_one_stay_text(text):
    assert compiled(each_item(text))[1] == []


def test_a_file_may_be_written_with_a_template_that_looks_like_an_expression():
    playbook = write("site.yaml", "apt: name={{ item }} # {{ run.id }}")
    assert compiled(definition(typed("a", "for_each", items="['x']", body=[playbook])))[1] == []


def test_naming_a_node_depends_on_it_unless_it_is_in_after():
    reader = {**node("c", write("${{ nodes.a.status }}", "${{ nodes.b.status }}")), "after": ["b"]}
    result, _ = compiled(definition(reader, node("a", info()), node("b", info())))
    assert (result.plans[0].depends_on, result.terms["c"].after) == (("a",), ("b",))


def test_a_cycle_through_an_expression_points_at_the_expression():
    nodes = node("a", info(), "b"), node("b", write("out", "${{ nodes.a.status }}"))
    assert "a -> b -> a" in problems(definition(*nodes))[CONTENT]


def test_a_cycle_through_after_points_at_after():
    assert list(problems(definition(typed("a", "checkpoint", after=["a"])))) == ["nodes[0].after"]


@pytest.mark.parametrize(
    ("text", "item", "value"),
    [
        ("trim(item)", "\ufeff a b\r\n", "a b"),
        ("split(item, ', ')", "a, , b,c", ["a", "", "b,c"]),
        ("split(item, ',')", "", []),
        ("split(item, '')", "ab", ["a", "b"]),
        ("lines(item)", "\ufeffa\r\n\r\n b\u2028c\rd\n", ["a", " b\u2028c", "d"]),
        ("lines(item)", "", []),
    ],
)
def test_text_is_trimmed_and_split(text, item, value):
    assert parse(text).evaluate({"item": item}) == value
