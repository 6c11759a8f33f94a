"""Whatever bytes a file holds, it gives values or problems, and never another exception."""

import io
import json

import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from melra.errors import InvalidDocument
from melra.spec.request import read_request
from melra.spec.source import loaded
from tests.spec.samples import REQUEST, load
from tests.spec.test_any_input import JSON

PIECES = st.sampled_from(
    [
        *("\n", "\n  ", "\r", "\t", " ", "- ", ": ", "? ", ",", "[", "]", "{", "}", '"', "'", "#"),
        *("&a ", "*a ", "&b ", "*b ", "<<: ", "!", "!!int ", "!!float ", "!!map ", "!!str ", "\\"),
        *("|", ">-", "---", "...", "%YAML 1.2", "%TAG ! ", "${{", "}}", "\\ud800", "\ufeff", "é"),
        *("goal", "goal: ", '"a":', '""', "1", "0x", "1e999", ".nan", "True", "~", "%80", "\xa0"),
    ]
)
NOISE = st.lists(PIECES | PIECES | st.text(max_size=2), max_size=12).map("".join)
WHOLE = st.sampled_from(["", yaml.safe_dump(REQUEST), json.dumps(REQUEST, indent=1)])
NAMES = st.sampled_from(["f.yaml", "f.json", "stdin"])


def check(data, name):
    try:
        with loaded(io.BytesIO(data), name) as raw:
            read_request(raw, name)
    except InvalidDocument as refusal:
        problems, message = refusal.problems, refusal.message
    else:
        return
    assert message.encode().startswith(name.encode())
    lines = data.count(b"\n") + data.count(b"\r") + 2
    assert all(1 <= (problem.line or 0) <= lines for problem in problems)


@settings(max_examples=600)
@given(WHOLE, st.integers(0, 1000), st.integers(0, 9), NOISE, NAMES)
def test_damaged_text_gives_a_request_or_located_problems(whole, start, length, noise, name):
    check((whole[:start] + noise + whole[start + length :]).encode(), name)


@settings(max_examples=200)
@given(st.binary(max_size=30), NAMES)
def test_arbitrary_bytes_give_located_problems(data, name):
    check(data, name)


@settings(max_examples=200)
@given(JSON, st.booleans(), st.sampled_from(["utf-8", "utf-16"]), st.sampled_from(["\r\n", "\r"]))
def test_what_a_yaml_library_writes_is_read_back(value, flow, encoding, newline):
    # Quoted and tagged throughout, since the library would leave `1e3` bare, as YAML 1.1 may.
    text = yaml.safe_dump(value, default_flow_style=flow, default_style='"', sort_keys=False)
    found = load(io.BytesIO(text.replace("\n", newline).encode(encoding)), "f.yaml")
    assert json.dumps(found) == json.dumps(value)
