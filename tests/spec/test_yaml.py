import io
import json
import math

import pytest
import yaml

from melra.errors import InvalidDocument
from melra.spec.source import limits
from tests.spec.samples import DEFINITION, compiled, load


def read(text, name="f.yaml"):
    return load(io.BytesIO(text if isinstance(text, bytes) else text.encode()), name)


def refusal(text, name="f.yaml"):
    with pytest.raises(InvalidDocument) as caught:
        read(text, name)
    (problem,) = caught.value.problems
    return problem


@pytest.mark.parametrize(
    "word", ["yes", "no", "on", "Off", "y", "1:30", "2030-01-01", "1_000", "0b1", "tRue", "=", "٣"]
)
def test_what_yaml_1_1_would_convert_is_a_word(word):
    assert read(f"a: {word}") == {"a": word}


def test_scalars_follow_the_core_schema():
    text = (
        "[~, Null, True, FALSE, 010, 0o10, 0x1F, +1, 1e3, .5, '1', !!str 1, !!int '2', !!float 3]"
    )
    expected = [None, None, True, False, 10, 8, 31, 1, 1000.0, 0.5, "1", "1", 2, 3.0]
    assert json.dumps(read(text)) == json.dumps(expected)
    assert read("a: -.inf\nb:") == {"a": -math.inf, "b": None}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("- &my:name hello\n- *my:name", ["hello", "hello"]),
        ("{?A: b}", {"?A": "b"}),
        ("a: |\n  \tQ1\tQ2\n  north\t1\n", {"a": "\tQ1\tQ2\nnorth\t1\n"}),
        ("a: g\n\t\nb:\t1", {"a": "g", "b": 1}),
        ("[push, :old]", ["push", ":old"]),
        ('{\n\t"a": [\n\t\t1\n\t]\n}', {"a": [1]}),
        (r'"\ud83c\udf89"', "🎉"),
        ("[&a [&a 1], *a, !<tag:yaml.org,2002:str> 2]", [[1], 1, "2"]),
        ("~: a\n? \n: b", {"~": "a", "": "b"}),
        ("!!map {a: !!seq [], b: !!null ~, c: !!bool true}", {"a": [], "b": None, "c": True}),
    ],
)
def test_the_syntax_is_that_of_yaml_1_2(text, value):
    assert read(text) == value


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("é: [-, -f, '[-]', a -, {b: -}, -]", {"é": ["-", "-f", "[-]", "a -", {"b": "-"}, "-"]}),
        ('a: "x"#why\nb: [y]#why\nc: |#why\n  z#\n', {"a": "x", "b": ["y"], "c": "z#\n"}),
        ("a:\n  b: 'one\n  two\n\nthree\n\tfour'", {"a": {"b": "one two\nthree four"}}),
        ("a: {\n  b: [\n  1,\n  ]\n}", {"a": {"b": [1]}}),
    ],
)
def test_habits_that_yaml_1_2_forbids_are_read_as_meant(text, value):
    assert read(text) == value


@pytest.mark.parametrize("header", ["|", "|+", "|-", ">"])
def test_a_text_gains_no_line_break_that_the_file_lacks(header):
    assert read(f"a: |\n  x\nb: {header}\n  y \t") == {"a": "x\n", "b": "y \t"}
    assert read("a: |\n  # x\n# x") == {"a": "# x\n"}


def test_much_may_be_commented_out_below_a_key():
    comments = "  # é🎉\n\n" * 200
    text = f"a: # why\n{comments}  - 1\nb: |+\n{comments}c:\n{comments}  d: [-]\n"
    assert read(text) == {"a": [1], "b": "# é🎉\n\n" * 200, "c": {"d": ["-"]}}
    assert refusal(text + "a: 2").line == 1206


def test_a_long_file_is_read_again_only_so_often(monkeypatch):
    monkeypatch.setattr("melra.spec.source.yaml_events._MAX_REREAD_CHARS", 1000)
    dashes = refusal("- a: [-]\n" * 200)
    assert (dashes.line, dashes.path) == (2, "[1].a")
    assert "in quotes" in dashes.message
    quote = refusal("a: 1\nb: 'x\n" + "c: 1\n" * 100)
    assert (quote.line, quote.path) == (3, "b")
    assert "never closed" in quote.message


def test_no_character_is_lost_between_the_parsers_reads():
    assert read("a: " + "é🎉x" * 40_000) == {"a": "é🎉x" * 40_000}


def test_expressions_need_no_quotes_outside_brackets():
    text = """
inputs: {version: {}, api: {}}
run: git tag v${{ inputs.version }}
post: ${{ inputs.api }}/users
headers: {Authorization: "Bearer ${{ secrets.T }}"}
rate: 5/s
"""
    assert read(text) == {
        "inputs": {"version": {}, "api": {}},
        "run": "git tag v${{ inputs.version }}",
        "post": "${{ inputs.api }}/users",
        "headers": {"Authorization": "Bearer ${{ secrets.T }}"},
        "rate": "5/s",
    }


def test_keys_are_text_as_written():
    assert list(read("{1: a, 1.10: b, True: c, null: d, '<<': e}")) == [
        *("1", "1.10", "True", "null", "<<")
    ]


def test_a_merge_yields_to_the_objects_own_keys_and_to_earlier_merges():
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 0, <<: [*a, *b]}\nd: *a"
    assert read(text)["c"] == {"x": 0, "y": 1, "z": 2}
    assert read(text)["d"] == {"x": 1, "y": 1}


def test_a_definition_compiles_as_it_does_from_json():
    text = "x-shared: &shared [1]\n" + yaml.safe_dump(DEFINITION, sort_keys=False)
    assert compiled(read(text)) == (compiled(DEFINITION)[0], [])


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_file_reads_the_same_however_an_editor_saved_it(encoding, newline):
    text = "# é\na: |\n  one 🎉\n\n  two\nb: >-\n  one\n  two\nc: 'one\n  two'\n"
    expected = {"a": "one 🎉\n\ntwo\n", "b": "one two", "c": "one two"}
    assert read(text.replace("\n", newline).encode(encoding), "stdin") == expected


@pytest.mark.parametrize("name", ["f.yml", "F.YAML", "f.Yml"])
def test_the_extension_decides_in_any_case(name):
    assert read('{"a": b,} # why', name) == {"a": "b"}
    assert refusal("a: b", "F.JSON").code == "json_invalid"


@pytest.mark.parametrize("text", ["a: 1", "---\na: 1", "# why\na: 1", "{a: 1}", ' {"a": 1}'])
def test_without_a_known_extension_the_content_decides(text):
    assert read(text, "stdin") == read(text, "flow.txt") == {"a": 1}


@pytest.mark.parametrize("text", ['{"a": 1,}', '// why\n{"a": 1}', '{\n// why\n"a": 1}'])
def test_json_with_a_slip_is_not_taken_for_yaml(text):
    assert refusal(text, "stdin").code == "json_invalid"


@pytest.mark.parametrize(
    ("text", "line", "path", "remedy"),
    [
        ("# nothing\n", 1, "", "empty"),
        ("a:\n  b: 1\n  b: 2", 3, "a.b", "twice"),
        ("1: a\n'1': b", 2, "1", "twice"),
        ("a: &a {}\n<<: *a\n<<: *a", 3, "", "<<: [*one, *other]"),
        ("a:\n  <<: 1", 2, "a", "takes an object"),
        ("a: 1\n---\na: 2", 2, "", "second document"),
        ("a: !!python/name:os.getcwd", 1, "a", "tag !!python/name:os.getcwd is not supported"),
        ("a: !!binary aGk=", 1, "a", "tag !!binary"),
        ("when: !inputs.skip", 1, "when", "in quotes"),
        ("when: ! inputs.skip", 1, "when", "in quotes"),
        ("a: !!int x", 1, "a", "does not fit its tag !!int"),
        ("a: !!int true", 1, "a", "does not fit its tag !!int"),
        ("a: !!float true", 1, "a", "does not fit its tag !!float"),
        ("a: !!str []", 1, "a", "does not fit its tag !!str"),
        ("a:\n\tb: 1", 2, "a", "replace the tab"),
        ("a:\n  b: c\n\td: 1", 3, "a.b", "replace the tab"),
        ("a:\n\xa0\xa0b: 1", 2, "", "no-break"),
        ("a:\xa0b\nc: 1", 1, "", "no-break"),
        ("a: 1\nb:\xa02\nc: 1", 2, "", "no-break"),
        ("é: 1\nargs: [x, ${{ y }}]", 2, "args", '"${{ x }}"'),
        ("env: {A: ${{ y }}}", 1, "env", '"${{ x }}"'),
        ("env: {A: Bearer ${{ y }}}", 1, "env", '"${{ x }}"'),
        ("args: [${{ y }}/z]", 1, "args", '"${{ x }}"'),
        ("a: ${{ {b: c} }}", 1, "", '"${{ x }}"'),
        ("a:\n  - ${{ {b: c} }}", 2, "a[0]", '"${{ x }}"'),
        ("a: {{ b }}", 1, "a", '"${{ x }}"'),
        ("goal: Note: this", 1, "", "in quotes"),
        ("a: *.txt", 1, "a", "in quotes"),
        ("a: @me", 1, "a", "in quotes"),
        ("a: &base 1\nb: *bsae", 2, "b", "Did you mean *base?"),
        ("a: &a [*a]", 1, "a[0]", "inside its own anchor"),
        ("a: &a {<<: *a}", 1, "a.<<", "inside its own anchor"),
        ("a: &a []\n*a : 1", 2, "", "must be text"),
        ('a: "C:\\work"', 1, "a", "single quotes"),
        ('a: "C:\\users"', 1, "a", "single quotes"),
        ('a: "é\nb: 1\nc: 2\n', 1, "a", "never closed"),
        ("a: [1,\n  2\n", 1, "a", "close each ["),
        ("a: 1\nb:2\nc: 3", 2, "", "a colon and a space"),
        ("a:\n  b: 1\n c: 2", 3, "", "line this up"),
        ("```yaml\na: 1\n```", 1, "", "Markdown fence"),
        ("a: 1\n// why\nb: 2", 2, "", "begins with #"),
        ("a: [1,, 2]\nb: 1\nc: 2", 1, "a", "commas"),
        ("a: \ufeffb", 1, "a", "U+FEFF"),
        ("a: 1\nb: \x1b", 2, "", "U+001B"),
        ("# hidden\u2028a: 1", 1, "", "U+2028"),
    ],
)
def test_a_slip_is_named_with_its_line_path_and_remedy(text, line, path, remedy):
    problem = refusal(text)
    assert (problem.code, problem.line, problem.path) == ("yaml_invalid", line, path)
    assert remedy in problem.message


def test_a_tag_that_is_not_text_is_refused():
    assert "tag" in refusal("a: !%ED%A0%80 1").message


def test_nesting_up_to_the_limit_is_accepted():
    text = "[" * limits.MAX_DEPTH + "]" * limits.MAX_DEPTH
    assert json.dumps(read(text)) == text


@pytest.mark.parametrize("depth", [limits.MAX_DEPTH + 1, 200_000])
@pytest.mark.parametrize(
    ("opening", "end"), [("[", "]"), ("{a: ", "}"), ("- ", ""), ("{<<: ", "}")]
)
def test_deeper_nesting_is_refused(opening, end, depth):
    assert "levels deep" in refusal(opening * depth + end * depth).message


def test_nesting_by_indentation_or_through_aliases_is_refused():
    assert "levels deep" in refusal("".join(f"{' ' * n}a:\n" for n in range(500))).message
    chain = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(500))
    problem = refusal(chain)
    assert (problem.line, problem.message) == (limits.MAX_DEPTH, limits.TOO_DEEP)


@pytest.mark.parametrize(
    ("first", "form", "unit"),
    [
        ("lol", "[%s]", "values"),
        ("{k: v}", "{<<: {k: [%s]}}", "values"),
        ("x" * 99_999, "[%s]", "characters"),
        ("1" * 99_999, "[%s]", "characters"),
        ("{? %s}" % ("x" * 99_999), "[%s]", "characters"),
    ],
    ids=["lists", "merges", "text", "digits", "keys"],
)
def test_a_billion_laughs_are_refused(first, form, unit):
    levels = (f"a{n + 1}: &a{n + 1} " + form % ", ".join([f"*a{n}"] * 10) for n in range(9))
    message = refusal("\n".join([f"a0: &a0 {first}", *levels])).message
    assert message.startswith("aliases expand to over")
    assert unit in message


def test_merges_that_only_repeat_the_same_keys_do_not_grow():
    levels = (f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n}, ' * 10}]}}" for n in range(30))
    assert read("\n".join(["a0: &a0 {k: v}", *levels]))["a30"] == {"k": "v"}


def test_every_node_of_the_largest_definition_may_share_one_request():
    text = f"x-r: &r {list(range(40))}\nnodes:\n" + "- *r\n" * 100_000
    assert len(read(text)["nodes"]) == 100_000
