import os
from hashlib import sha256

import pytest

from melra.evidence.predicates import PageContains, UrlMatches
from melra.evidence.verifiers import verify, verify_result
from tests.effects.bench import parse
from tests.support.documents import exists, file, info

DIGEST = sha256(b"text").hexdigest()
RESULT = {
    "exitCode": 1,
    "success": False,
    "signal": None,
    "stdout": '{"items": [{"id": 7, "ok": true}], "note": "private words"}',
    "names": ["alpha", "beta"],
    "ids": [17, True, None],
}


def check(bench, predicate, result=RESULT):
    [parsed] = parse(info(requiredEvidence=[predicate])).required_evidence
    return verify(parsed, result, bench.workspace, probe=None)


@pytest.mark.parametrize(
    ("kind", "path", "value", "passed"),
    [
        ("equals", "exitCode", 1, True),
        ("equals", "exitCode", 1.0, True),
        ("equals", "exitCode", "1", False),
        ("equals", "exitCode", True, False),
        ("equals", "success", 0, False),
        ("equals", "signal", None, True),
        ("equals", "missing", None, False),
        ("equals", "names.1", "beta", True),
        ("equals", "names.2", "beta", False),
        ("equals", "names.-1", "beta", False),
        ("equals", "names", ["alpha"], False),
        ("equals", "json.items.0.id", 7, True),
        ("equals", "json.items", [{"ok": True, "id": 7}], True),
        ("equals", "json.items", [{"ok": 1, "id": 7}], False),
        ("equals", "json.items.0", {"id": 7}, False),
        ("equals", "json.note", "other words", False),
        ("contains", "stdout", "private words", True),
        ("contains", "stdout", "PRIVATE WORDS", False),
        ("contains", "names", "beta", True),
        ("contains", "names", "bet", False),
        ("contains", "ids", "17", True),
        ("contains", "ids", "true", True),
        ("contains", "ids", "1", False),
        ("contains", "exitCode", "1", False),
        ("contains", "json.items.0", "id", False),
    ],
)
def test_a_result_is_compared_as_json_and_never_quoted(bench, kind, path, value, passed):
    item = check(bench, {"type": f"result_{kind}", "path": path, "value": value})
    assert (item.passed, item.strength, item.inconclusive) == (passed, "execution", False)
    assert "words" not in item.summary.lower()


@pytest.mark.parametrize("body", ["", "not json", "[" * 100_000, "9" * 5000, None], ids=range(5))
def test_a_body_that_cannot_be_parsed_does_not_pass(bench, body):
    predicate = {"type": "result_equals", "path": "json", "value": None}
    assert not check(bench, predicate, {"content": body}).passed


@pytest.mark.parametrize(
    ("result", "passed"),
    [({"exitCode": 0}, True), ({"exitCode": 1}, False), ({"exitCode": None}, False), ({}, False)],
)
def test_an_exit_code_must_be_there_and_be_the_one_named(bench, result, passed):
    assert check(bench, {"type": "exit_code", "value": 0}, result).passed is passed


def test_a_predicate_that_needs_a_lost_result_is_inconclusive(bench):
    item = check(bench, {"type": "exit_code", "value": 0}, None)
    assert (item.passed, item.inconclusive) == (False, True)


@pytest.mark.parametrize(
    ("path", "holding"),
    [
        ("a", {"file_exists", "file_hash"}),
        ("link", {"file_exists", "file_hash"}),
        ("d/other", {"file_exists"}),
        ("d", {"file_exists"}),
        ("pipe", {"file_exists"}),
        ("missing", {"file_absent"}),
        ("a/under", {"file_absent"}),
        ("dangling", set()),
        ("loop", set()),
    ],
)
def test_file_predicates_give_a_firm_answer_about_every_kind_of_entry(bench, path, holding):
    bench.make(a="text", d__other="other")
    os.mkfifo(bench.work / "pipe")
    for name, target in {"link": "a", "dangling": "missing", "loop": "loop"}.items():
        (bench.work / name).symlink_to(target)
    predicates = [
        exists(path),
        {"type": "file_absent", "path": path},
        {"type": "file_hash", "path": path, "sha256": DIGEST.upper()},
    ]
    items = [check(bench, predicate, None) for predicate in predicates]
    assert {item.type for item in items if item.passed} == holding
    assert {(item.strength, item.source, item.inconclusive) for item in items} == {
        ("state", path, False)
    }


def test_a_hash_that_differs_is_recorded(bench):
    bench.make(a="text")
    assert check(bench, {"type": "file_hash", "path": "a", "sha256": "0" * 64}).digest == DIGEST


@pytest.mark.parametrize("kind", ["file_exists", "file_absent"])
@pytest.mark.parametrize("path", ["../outside/secret", "x" * 300], ids=["outside", "too long"])
def test_a_file_that_cannot_be_examined_is_inconclusive(bench, kind, path):
    item = check(bench, {"type": kind, "path": path})
    assert (item.passed, item.inconclusive) == (False, True)


def test_a_file_change_is_checked_by_the_engine_as_well_as_by_its_evidence(machine):
    done = machine.task(file("write", "a", exists("b"), content="text"), "--yes", exit=2)
    assert done["task"]["status"] == "partial"
    verdicts = {item["type"]: item["passed"] for item in done["receipt"]["evidence"]}
    assert verdicts == {"file_exists": False, "file_hash": True}


@pytest.mark.parametrize(
    ("predicate", "holds"),
    [
        (UrlMatches(type="url_matches", pattern="http://shop/*/done?id=*"), True),
        (UrlMatches(type="url_matches", pattern="http://shop/"), False),
        (UrlMatches(type="url_matches", pattern="http://sho?/*"), False),
        (PageContains(type="page_contains", text="Order  placed"), True),
        (PageContains(type="page_contains", text="order placed"), False),
    ],
)
def test_a_page_is_judged_by_its_whole_url_and_by_its_text(predicate, holds):
    page = {"url": "http://shop/cart/done?id=7", "text": "Thanks.\nOrder\nplaced"}
    assert verify_result(predicate, page).passed is holds
    assert not verify_result(predicate, {}).passed


def test_a_value_of_another_type_is_told_apart_without_being_quoted(bench):
    item = check(bench, {"type": "result_equals", "path": "exitCode", "value": "1"})
    assert item.summary.endswith("the expected value: it is a number, not a string")
