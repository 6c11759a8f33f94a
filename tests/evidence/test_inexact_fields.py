"""Every way to an inexact field is shut: in expressions, in evidence, and in Python."""

import json
from contextlib import suppress

import pytest

from melra.effects.cutting import clip, first, marked
from melra.evidence import custom
from melra.evidence.inexact import InexactField, guarded
from melra.evidence.verifiers import verify
from melra.spec.expressions import BadExpression, parse
from tests.effects import bench as benches
from tests.support.documents import info

RESULT = {"exitCode": 0, "stdout": "[1]", "stderr": "", "inexact": {"stdout": "was cut; mend it"}}
PAGE = {"url": "http://a.test/", "text": "top", "inexact": {"url": "is cut", "text": "is cut"}}


def value_of(text, result=RESULT):
    return parse(text).evaluate({"r": guarded(result), "all": [guarded(result), guarded(result)]})


@pytest.mark.parametrize(
    "text",
    [
        *("r.stdout", "r", "all", "[r]", "{a: {b: r}}", "r.*", "all[*].*", "all[].stdout"),
        *("r.stdout || 'x'", "!r.stdout", "r.stdout == 'x'", "r.stdout < 'x'", "r.stdout[0]"),
        *("all[?stdout].exitCode", "all[0] == all[1]", "contains(all, r)", "r | stdout"),
        *("to_string(r)", "to_string([all])", "values(r)", "merge(`{}`, r).stdout", "type(r)"),
        *("map(&stdout, all)", "sort_by(all, &stdout)[0].exitCode", "not_null(r)", "to_array(r)"),
        *("length(r.stdout)", "from_json(r.stdout)"),
    ],
)
def test_an_expression_cannot_reach_it(text):
    with pytest.raises(BadExpression, match="`stdout` was cut; mend it"):
        value_of(text)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("r.exitCode", 0),
        ("r && r.exitCode", 0),
        ("r == `null`", False),
        ("r.stderr && r.stdout", ""),
        ("r.inexact.stdout", "was cut; mend it"),
        ("not_null(r).exitCode", 0),
        ("length(all[?exitCode == `0`])", 2),
        ("max_by(all, &exitCode).stderr", ""),
    ],
)
def test_an_expression_reads_around_it(text, value):
    assert value_of(text) == value


def test_a_null_beside_it_is_reported_as_any_other():
    with pytest.raises(BadExpression, match="is null"):
        parse("`null` && r.stdout").require({"r": guarded(RESULT)})


@pytest.mark.parametrize(
    "read", [dict, lambda r: {**r}, lambda r: r.get("stdout", ""), lambda r: list(r.items())]
)
def test_python_cannot_reach_it(read):
    with pytest.raises(InexactField, match="result_inexact: `stdout` was cut"):
        read(guarded(RESULT))
    assert "[1]" not in repr(guarded(RESULT))


@pytest.mark.parametrize(
    ("stored", "cut"),
    [
        ({"stdout": "long", "stderr": "", "exitCode": 0, "truncated": True}, ["stdout"]),
        ({"stdout": "", "stderr": "long", "truncated": True}, ["stderr"]),
        ({"stdout": "long", "stderr": "", "truncated": False}, []),
        ({"content": "", "status": 200, "truncated": True}, ["content"]),
        ({"entries": [], "path": ".", "truncated": True}, ["entries"]),
        ({"text": "", "elements": [], "truncated": True}, ["text", "elements"]),
        ({"text": "", "elements": [], "truncated": True, "elementsTruncated": False}, ["text"]),
        ({"text": "", "elements": [], "truncated": False, "elementsTruncated": True}, ["elements"]),
    ],
)
def test_a_result_of_format_1_is_judged_by_its_truncated(stored, cut):
    readable = []
    for name in stored:
        with suppress(InexactField):
            guarded(stored)[name]
            readable.append(name)
    assert [name for name in stored if name not in readable] == cut


def test_what_is_cut_further_in_leaves_its_neighbours_readable():
    rows = [{"id": 1, "note": clip("long", 2)}, {"id": 2, "note": clip("ok", 2)}]
    result = marked({"rows": rows, "tags": [clip("\ud800", 9)], "few": first([1, 2], 1)})
    assert list(result["inexact"]) == ["rows.0.note", "tags", "few"]
    assert value_of("[r.rows[*].id, r.rows[1].note]", result) == [[1, 2], "ok"]
    for text in ("r.rows[*].note", "r.rows", "r", "r.tags[0]", "length(r.few)"):
        with pytest.raises(BadExpression, match="not exact"):
            value_of(text, result)


def verdict_on(predicate, result, reply=None):
    [parsed] = benches.parse(info(requiredEvidence=[predicate])).required_evidence
    found = verify(parsed, result, None, lambda *request: reply)
    return "inconclusive" if found.inconclusive and not found.passed else found.passed


PROBE = {"type": "http_resource_matches", "url": "http://a.test/", "path": "json.0", "value": 1}


@pytest.mark.parametrize(
    ("predicate", "result", "verdict"),
    [
        ({"type": "result_equals", "path": "stdout", "value": "[1]"}, RESULT, "inconclusive"),
        ({"type": "result_contains", "path": "stdout", "value": "2"}, RESULT, "inconclusive"),
        ({"type": "result_equals", "path": "json.0", "value": 1}, RESULT, "inconclusive"),
        (PROBE | {"url": "http://a.test/{{json.0}}"}, RESULT, "inconclusive"),
        ({"type": "url_matches", "pattern": "*"}, PAGE, "inconclusive"),
        ({"type": "page_contains", "text": "bottom"}, PAGE, "inconclusive"),
        ({"type": "page_contains", "text": "top"}, PAGE, True),
        ({"type": "exit_code", "value": 0}, RESULT, True),
        ({"type": "result_equals", "path": "stderr", "value": "x"}, RESULT, False),
    ],
)
def test_evidence_that_reads_it_is_inconclusive(predicate, result, verdict):
    assert verdict_on(predicate, result) == verdict


def test_a_probe_whose_reply_is_inexact_is_inconclusive():
    reply = {"status": 200, "content": "[1]", "headers": {}, "truncated": False}
    assert verdict_on(PROBE, None, reply) is True
    assert (
        verdict_on(PROBE, None, reply | {"inexact": {"content": "is not UTF-8"}}) == "inconclusive"
    )


def careful(result, params):
    try:
        return json.loads(result["stdout"]) == [1]
    except Exception:
        return False


@pytest.mark.parametrize(
    ("function", "verdict"),
    [
        (lambda result, params: "1" in result["stdout"], "inconclusive"),
        (careful, "inconclusive"),
        (lambda result, params: result["exitCode"] == 0, True),
    ],
)
def test_a_verifier_that_reads_it_is_inconclusive_whatever_it_says(monkeypatch, function, verdict):
    monkeypatch.setitem(custom._VERIFIERS, "mine", function)
    assert verdict_on({"type": "custom", "verifier": "mine"}, RESULT) == verdict
