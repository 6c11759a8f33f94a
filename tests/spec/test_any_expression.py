"""Whatever is written between the braces, and wherever, gives a value or a message."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from melra.spec import resolving, stored, templates
from melra.spec.compiler import compile_definition
from melra.spec.expressions import BadExpression, parse
from melra.spec.functions import SIGNATURES
from melra.spec.inputs import Given
from tests.spec.samples import DEFINITION, changed, places
from tests.spec.test_any_input import JSON, check
from tests.support.documents import command, request, typed

# JMESPath warns of a literal that is not JSON, and reads it as text.
pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")

ATOMS = ["inputs.x", "inputs.x.a", "inputs", "nodes.look.result", "item", "previous", "run.id", "@"]
ATOMS += ["`1`", "`-1e308`", "`null`", "`[]`", "`[[1]]`", "`{}`", "'a'", "''", "'nan'", "'[1'"]
FORMS = ["{}.a", "{}[0]", "{}[]", "{}[*]", "{}.*", "{}[::-1]", "!{}", "&{}", "({})", "{{a: {}}}"]
FORMS += ["[{}, {}]", "{} | {}", "{} || {}", "{} < {}", "{} == {}", "{}[?{}]"]
FORMS += [f"{name}({', '.join(['{}'] * len(wanted))})" for name, wanted in SIGNATURES.items()]
FORMS += ["merge({}, {})", "sort_by({}, &{})", "min_by({}, &{})", "map(&{}, {})"]
EXPRESSIONS = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner),
    max_leaves=6,
)
SCRAPS = st.sampled_from(["${{", "$${{", "}}", "\\ud800", *"{}$'\"`\\ .[]()&!:,-1é\0", *ATOMS])
TEMPLATES = st.lists(SCRAPS, max_size=10).map("".join) | EXPRESSIONS.map("${{{{ {} }}}}".format)

CALL = {"kind": "http", "action": "request", "method": "PUT", "url": "http://a.test/", "json": [1]}
RUN = command("echo", "a", fields={"env": {"A": "a"}, "timeoutMs": 1})
FULL = {
    **DEFINITION,
    "inputs": {"x": {"type": "array"}},
    "outputs": {"x": "inputs.x"},
    "nodes": [
        *DEFINITION["nodes"],
        typed("each", "for_each", items="inputs.x", body=[RUN, request(CALL)], concurrency=1),
        typed("nap", "sleep", durationMs=1, when="true", after=["each"], onFailure="fail"),
        typed("alarm", "sleep", until="2030-01-01T00:00:00Z"),
    ],
}


def context_of(value):
    return {
        "inputs": {"x": value},
        "nodes": {"look": {"result": value}},
        "run": {"id": "r"},
        "item": value,
        "previous": value,
    }


@settings(max_examples=600)
@given(EXPRESSIONS, JSON)
def test_an_expression_gives_json_or_a_message(text, value):
    with suppress(BadExpression):
        json.loads(templates.as_text([parse(text).require(context_of(value))]))


@settings(max_examples=400)
@given(TEMPLATES)
def test_any_text_is_scanned_or_refused(text):
    with suppress(BadExpression):
        templates.Site("content", str, text).value(context_of(1)).encode()


@given(st.lists(SCRAPS).map("".join))
def test_escaped_text_and_values_come_through_unchanged(text):
    escaped = text.replace("${{", "$${{")
    site = templates.Site("content", str, escaped + "-${{ item }}" + escaped)
    assert site.value({"item": text}) == f"{text}-{text}{text}"


def compile_and_resolve(raw, value):
    result, found = compile_definition(raw, lambda part, path: [], Given({"x": [value]}))
    check(result, found)
    for plan in result.plans if result else ():
        requests = (each for lane in (*plan.lanes, getattr(plan, "body", ())) for each in lane)
        for template in filter(stored.is_template, requests):
            with suppress(resolving.Unresolvable):
                resolving.resolve_request(template, lambda _: context_of(value))
        if plan.id in result.terms and (own := result.terms[plan.id].expressions):
            with suppress(resolving.Unresolvable):
                expressions = stored.decode_expressions(own)
                resolving.is_wanted(expressions.when, lambda _: context_of(value))
                if expressions.items or expressions.table:
                    resolving.resolve_items(expressions, lambda _: context_of(value))
                resolving.resolve_plan(plan, expressions, lambda _: context_of(value))
    return result


@pytest.mark.parametrize("text", ["${{ inputs.x[0] }}", "${{ nodes.look.result }}", "$${{"])
def test_an_expression_in_each_position_compiles_and_resolves_or_gives_problems(text):
    results = [compile_and_resolve(changed(FULL, keys, text), "a") for keys in places(FULL)]
    assert any(results)
    assert not all(results)


@settings(max_examples=300)
@given(st.sampled_from(list(places(FULL))), TEMPLATES, JSON)
def test_any_template_in_any_position_compiles_and_resolves_or_gives_problems(keys, text, value):
    compile_and_resolve(changed(FULL, keys, text), value)


@pytest.mark.parametrize("unit", ["${{", "${{'\\'", "${{ {", "$", "$${{", "${{@}}", "${{ '}}' }}"])
def test_a_megabyte_of_one_hostile_pattern_is_scanned_or_refused(unit):
    """A scanner that was quadratic would not end."""
    text = unit * (2**20 // len(unit))
    try:
        assert templates.scan(text)
    except BadExpression as refusal:
        assert "is not closed" in str(refusal)  # noqa: PT017
