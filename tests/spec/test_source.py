import codecs
import io
import json

import pytest

from melra.errors import InvalidDocument
from melra.spec import source
from melra.spec.source import limits
from tests.spec.samples import load

DOCUMENT = {"name": "naïve 日本 🎉", "nodes": [1, 2.5, None, True]}
TEXT = json.dumps(DOCUMENT, ensure_ascii=False, indent=2)


def refusal(data, code="json_invalid"):
    with pytest.raises(InvalidDocument) as caught:
        source.parse(data, "f.json")
    assert caught.value.code == code
    assert caught.value.message.startswith("f.json")
    return caught.value


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_a_file_reads_the_same_however_an_editor_saved_it(encoding, newline):
    assert source.parse(TEXT.replace("\n", newline).encode(encoding), "f") == DOCUMENT


def test_big_endian_utf_16_is_known_by_its_mark():
    assert source.parse(codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"), "f") == DOCUMENT


def test_a_legacy_encoding_is_refused_and_not_guessed():
    (problem,) = refusal('{\r\n"a": "café"}'.encode("cp1252"), "encoding_invalid").problems
    assert problem.line == 2
    assert "save it as UTF-8" in problem.message


@pytest.mark.parametrize(
    ("text", "line", "remedy"),
    [
        ("", 1, "empty"),
        (" \n", 2, "empty"),
        ('{\n// why\n"a": 1}', 2, "no comments"),
        ('{"a": 1,\n /* why */ "b": 2}', 2, "no comments"),
        ('# why\n{"a": 1}', 1, "no comments"),
        ('{"a": 1}\n// why', 2, "no comments"),
        ('{\r\n"a": 1,}', 2, "no comma before a closing bracket"),
        ("[\n1, ]", 2, "no comma before a closing bracket"),
        ("{'a': 1}", 1, "straight double quotes"),
        ("{\u201ca\u201d: 1}", 1, "straight double quotes"),
        ('{"a": True}', 1, "true, false and null"),
        ('{"a": "C:\\work"}', 1, "backslash"),
        ('{"a": "C:\\users"}', 1, "backslash"),
        ('{"a": "one\ntwo"}', 1, "line break"),
        ('{"a":\u00a01}', 1, "U+00A0"),
        ('{"a": [1,\n2', 2, "ends too soon"),
        ('{"a": "on', 1, "ends too soon"),
        ("```json\n{}\n```", 1, "Markdown fence"),
        ('{"a": 1\r"b": 2}', 2, "a comma is missing"),
        ("name: release", 1, "not JSON"),
    ],
)
def test_a_slip_in_the_syntax_is_named_with_its_line(text, line, remedy):
    (problem,) = refusal(text.encode()).problems
    assert problem.line == line
    assert remedy in problem.message


def test_every_value_that_could_be_misread_is_reported_with_its_path():
    text = r"""{"nodes": [
        {"id": "a", "id": "b"},
        {"n": NaN, "i": -Infinity, "e": 1e999, "big": 9223372036854775808},
        {"half": "\ud800"},
        {"\udc00": NaN}
    ]}"""
    found = {problem.path: problem.message for problem in refusal(text).problems}
    assert list(found) == [
        *("nodes[0].id", "nodes[1].n", "nodes[1].i", "nodes[1].e", "nodes[1].big"),
        *("nodes[2].half", "nodes[3]"),
    ]
    assert "twice" in found["nodes[0].id"]
    assert "surrogate" in found["nodes[2].half"]


@pytest.mark.parametrize(
    ("text", "path", "line"),
    [
        ('{"a": [{}, {"b": 1,\n"c": True}]}', "a[1].c", 2),
        ('{"a": {"b": [1]\n\n"c": 1}}', "a", 3),
        ('{"a": {"b": "C:\\work"}}', "a.b", 1),
        ('{"a": {"b": 1,\n"b": 2}}', "a.b", 2),
        ("[\n" * 5000, "", 65),
    ],
    ids=range(5),
)
def test_a_slip_has_its_path(text, path, line):
    (problem,) = refusal(text).problems
    assert (problem.path, problem.line) == (path, line)


def test_a_whole_surrogate_pair_and_the_largest_integer_are_kept():
    assert source.parse(r'["\ud83c\udf89", 9223372036854775807]', "f") == ["🎉", 2**63 - 1]


def test_a_number_with_thousands_of_digits_is_refused():
    assert "too long" in refusal("9" * 5000).message


def test_nesting_up_to_the_limit_is_accepted():
    text = "[" * limits.MAX_DEPTH + "]" * limits.MAX_DEPTH
    assert json.dumps(source.parse(text, "f")) == text


@pytest.mark.parametrize("depth", [limits.MAX_DEPTH + 1, 200_000])
def test_deeper_nesting_is_refused(depth):
    assert "levels deep" in refusal("[" * depth + "]" * depth).message


def test_a_file_over_the_size_limit_is_refused_without_being_read_to_its_end(tmp_path):
    with (tmp_path / "huge").open("wb+") as file:
        file.truncate(limits.MAX_DOCUMENT_BYTES * 2)
        with pytest.raises(InvalidDocument) as caught:
            load(file, "huge")
        assert file.tell() == limits.MAX_DOCUMENT_BYTES + 1
    assert caught.value.code == "document_too_large"


def test_a_stream_is_read_like_a_file():
    assert load(io.BytesIO(TEXT.encode()), "stdin") == DOCUMENT


@pytest.mark.parametrize("name", ["absent.json", "."])
def test_a_path_that_cannot_be_read_is_named(tmp_path, name):
    with pytest.raises(InvalidDocument) as caught:
        source.load_file(tmp_path / name)
    assert caught.value.code == "file_unreadable"
    assert str(tmp_path) in caught.value.message
