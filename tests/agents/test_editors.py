"""An edit adds what it must, and leaves every other byte as it was."""

import json
import tomllib

import json5
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from melra.agents.apps import Format
from melra.agents.config import Config
from melra.agents.files import LeftAlone
from melra.agents.formats.editor import with_value
from tests.agents.readers import yaml

READ = {
    Format.JSON: json.loads,
    Format.JSONC: json5.loads,
    Format.JSON5: json5.loads,
    Format.TOML: tomllib.loads,
    Format.YAML: yaml,
}

# « and » mark what must be added, and ⟦ and ⟧ what must go. The edit sets s.m to {"c": "x"}.
EDITS = {
    Format.JSON: [
        '«{\n  "s": {\n    "m": {\n      "c": "x"\n    }\n  }\n}\n»',
        '{«\n  "s": {\n    "m": {\n      "c": "x"\n    }\n  }\n»}',
        '{"a":1«, "s": {"m": {"c": "x"}}»}',
        '{"s":{«"m": {"c": "x"}»}}',
        '{\n\t"s": {\n\t\t"o": 1«,\n\t\t"m": {\n\t\t\t"c": "x"\n\t\t}»\n\t},\n\t"z": 1.50\n}\n',
        '{\n    "s": {«\n        "m": {\n            "c": "x"\n        }\n    »}\n}',
        '{\n "s": ⟦null⟧«{\n  "m": {\n   "c": "x"\n  }\n }»\n}',
        '{"s": {"m": {"k": 1e999, "c": ⟦{"path": "old"}⟧«"x"»}}}',
        '{"s": {"m": 1}, "\\u0073": {"m": {"c": ⟦"old"⟧«"x"»}}}',
        '\ufeff{\r\n  "s": {\r\n    "m": {\r\n      "k": "é"«,\r\n      "c": "x"»\r\n}}}\r\n',
        '{\r\n  "s": {\n    "m": {\n      "k": 1«,»\r\n«      "c": "x"\n»    }\r\n}}',
    ],
    Format.JSONC: [
        '// only this«\n{\n  "s": {\n    "m": {\n      "c": "x"\n    }\n  }\n}\n»',
        '{"s": {"m": {\n  "u": "http://a/*"«,» // why, \n  // more\n«  "c": "x"\n»}}}',
        '{"s": {"m": {\n  "k": [1,] /* a */ ,\n«  "c": "x",\n»\n}}}',
        '{\n  "s": {\n    "m": { // none yet\n«      "c": "x"\n»    },\n  },\n}',
        '{"s": {"m": {"k": 1«, "c": "x"», /* } */}}}',
    ],
    Format.JSON5: [
        "{s: {m: {\n  $k: 'it\\'s \\\n\\x41\\ud83d\\ude00', h: -0xFF, f: .5, p: +1., i: Infinity"
        '«, "c": "x"»,\n}}}',
        "{'s': {m: {c: ⟦'old'⟧«\"x\"», // ours\n}}}",
    ],
    Format.TOML: [
        '«[s.m]\nc = "x"\n»',
        '# top\na = 1 # why\n«\n[s.m]\nc = "x"\n»',
        '[s.o]\nk = 1\n\n# about z\n[z]\nd = 1979-05-27\n«\n[s.m]\nc = "x"\n»',
        '[s.o]\n\n[z]\n\n[s.m]\nc = ⟦"old"⟧«"x"»\n\n[s.m.e]\nk = 1\n',
        '[s.m]\nk = 1\n«c = "x"\n»\n[z]\n\n[s.m.e]\nk = 1\n',
        '[s.m]\r\nc = ⟦\'old\'⟧«"x"»  # ours\r\nk = """\r\na\r\n"""\r\n',
        's = {o = 1, p = 2«, m = {c = "x"}»}\n',
        's.o.k = 1\nz = 2\n«\n[s.m]\nc = "x"\n»',
    ],
    Format.YAML: [
        "«s:\n  m:\n    c: x\n»",
        "# only this«\ns:\n  m:\n    c: x\n»",
        "---\n«s:\n  m:\n    c: x\n»",
        "⟦{}⟧«s:\n  m:\n    c: x\n»\n",
        "a:\n    b:   'on'   # why\n\n# last\n«s:\n    m:\n        c: x\n»...\n",
        "s:\n  o:\n   - 1\n  # off: 2\n«  m:\n    c: x\n»\n# next\nz: 2001-01-01\n",
        "s:⟦ {}⟧  # none yet\n«  m:\n    c: x\n»z: 1\n",
        "s:\n«  m:\n    c: x\n»z: 1",
        "s:⟦ ~⟧\n«  m:\n    c: x\n»",
        "s:\r  o: 1\r«  m:\r    c: x\r»",
        "s: {o: 1«, m: {c: x}»}\n",
        "{s: {m: ⟦{}⟧«{c: x}»}}\n",
        "s:\n  o: |+\n    text\n\n«  m:\n    c: x\n»z: 1\n",
        "s:\n  m:\n    c: ⟦>\n      old⟧«x»\n    k: 1\n",
        "b: &b\n  k: 1\ns:\n  o: *b\n«  m:\n    c: x\n»z:\n  <<: *b\n",
        "\ufeffs:\r\n  m:\r\n    k: 😀\r\n    c: ⟦old⟧«x» # ours\r\n",
    ],
}


def side(marked, *, drop, keep):
    parts = marked.replace(drop[1], drop[0]).split(drop[0])
    return "".join(parts[::2]).replace(keep[0], "").replace(keep[1], "")


def edit(folder, format, text, keys=("s", "m", "c"), value="x"):
    (path := folder / "config").write_bytes(text.encode())
    config = Config(path, format)
    return config.edited(with_value(config.data, keys, value)).decode()


@pytest.mark.parametrize(
    ("format", "marked"), [(format, each) for format in EDITS for each in EDITS[format]]
)
def test_an_edit_is_exactly_this(tmp_path, format, marked):
    before, after = side(marked, drop="«»", keep="⟦⟧"), side(marked, drop="⟦⟧", keep="«»")
    assert edit(tmp_path, format, before) == after
    assert READ[format](after.lstrip("\ufeff"))["s"]["m"]["c"] == "x"
    assert edit(tmp_path, format, after) == after


@pytest.mark.parametrize(
    ("format", "marked"),
    [
        (Format.YAML, "s:\n  l:\n  - a # why\n«  - b\n»z: 1\n"),
        (Format.YAML, "s:\n  l:\n    -   a\n«    - b\n»"),
        (Format.YAML, "s:\n  l: [a«, b»] # why\n"),
        (Format.YAML, "s:\n  l:⟦ []⟧\n«    - a\n    - b\n»"),
        (Format.JSON5, "{s: {l: [\n  'a', // why\n«  \"b\",\n»]}}"),
        (Format.TOML, '[s]\nl = [\n  "a", # why\n«  "b",\n»]\n'),
    ],
)
def test_a_list_grows_in_its_own_style(tmp_path, format, marked):
    before, after = side(marked, drop="«»", keep="⟦⟧"), side(marked, drop="⟦⟧", keep="«»")
    assert edit(tmp_path, format, before, ("s", "l"), ["a", "b"]) == after


@pytest.mark.parametrize(
    ("format", "odd"),
    [
        (Format.YAML, "a: !secret {name: key}\nb: .nan\nc: 2001-13-45\nd: =\n"),
        (Format.TOML, "a = nan\n"),
        (Format.JSON5, "{a: NaN"),
    ],
)
def test_values_that_are_hard_to_compare_are_no_obstacle(tmp_path, format, odd):
    assert edit(tmp_path, format, odd + "}" * (format is Format.JSON5)).startswith(odd)


@pytest.mark.parametrize(
    "text",
    [
        "b: &b {o: 1}\ns: *b\n",
        "s: &b\n  o: 1\nz: *b\n",
        "b: &b\n  m: {c: old}\ns:\n  <<: *b\n",
    ],
)
def test_an_edit_that_would_reach_through_an_anchor_is_refused(tmp_path, text):
    with pytest.raises(LeftAlone, match=r"line \d: .* without changing something else"):
        edit(tmp_path, Format.YAML, text)


@pytest.mark.parametrize("format", Format)
@settings(max_examples=40)
@given(text=st.text() | st.sampled_from(["1", "no", "1:30", "0o7", "1e3", "~", "- a", "a: b"]))
def test_any_text_reads_back_as_itself(tmp_path_factory, format, text):
    value = {"a": text, "l": [text]}
    edited = edit(tmp_path_factory.getbasetemp(), format, "", ("s",), value)
    assert READ[format](edited) == {"s": value}


@pytest.mark.parametrize("format", Format)
def test_a_file_with_any_one_character_lost_is_edited_or_refused(tmp_path, format):
    whole = {
        Format.TOML: 'a = [1, "b"] # c\n[s.m]\nk = {d = 1}\n',
        Format.YAML: "a: &a [1, 'b'] # c\ns:\n  m:\n    k: 1\n    l:\n    - *a\n",
    }.get(format, '{"a": [-1.5e3, "b\\n"],\n "s": {"m": {"k": true}}}')
    outcomes = set()
    for at in range(len(whole)):
        try:
            (path := tmp_path / "config").write_text(whole[:at] + whole[at + 1 :])
            Config(path, format).get(("s", "m"), dict)
            edited = edit(tmp_path, format, path.read_text())
        except LeftAlone:
            outcomes.add("refused")
        else:
            outcomes.add(READ[format](edited)["s"]["m"]["c"])
    assert outcomes == {"refused", "x"}
