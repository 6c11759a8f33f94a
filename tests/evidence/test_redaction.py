import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from melra.evidence.redaction import HIDDEN, redact, scrub
from tests.support.documents import EXIT_0, command, file, write

SECRET = "Zq7xK2mP9vR4tW8y"


@pytest.mark.parametrize(
    "text",
    [
        *(f"{lead}@@" for lead in ("ghp_", "github_pat_", "glpat-", "npm_", "xoxb-", "hf_")),
        *(f"{lead}@@" for lead in ("sk-", "sk-ant-api03-", "sk_live_", "pypi-", "AIza@@")),
        "eyJhbGciOiJIUzI1NiJ9.@@.@@",
        "Authorization: Bearer @@",
        "Authorization: Basic @@",
        "token: Bearer @@",
        "DB_PASSWORD=@@",
        "AWS_SECRET_ACCESS_KEY=@@",
        'password="two @@"',
        '{"api_key": "@@"}',
        "postgres://me:@@@db.example/x",
        "redis://:@@@db.example",
        "https://me:p@x@@@example.com/",
        "https://example.com/a?sig=@@",
        "HTTPS://example.com/a?@@",
        "https://me:pw@example.com/a?@@",
        "https://example.com/@scope/a?@@",
        "https://example.com/to/https://example.org/a?@@",
        "-----BEGIN RSA PRIVATE KEY-----\n@@\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_a_common_token_is_hidden_and_the_words_around_it_stay(text):
    scrubbed = scrub(f"before {text.replace('@@', SECRET)} after")
    assert SECRET not in scrubbed
    assert HIDDEN in scrubbed
    assert (scrubbed.split()[0], scrubbed.split()[-1]) == ("before", "after")


def test_an_access_key_id_and_a_private_key_without_its_end_are_hidden():
    assert scrub("AKIA" + "A1" * 8) == HIDDEN
    assert scrub(f"-----BEGIN PRIVATE KEY-----\n{SECRET}") == HIDDEN


@pytest.mark.parametrize(
    "text",
    [
        "Rotate the token and the password. Is it done?",
        "src/task-runner-for-the-long-jobs/sk-learn-example-notes.md",
        "https://example.com:8080/docs/page",
        "git@example.com:me/repo.git",
        "0123456789abcdef" * 4,
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert scrub(text) == text


@pytest.mark.parametrize(
    "piece",
    ["@a?", "@a", "eyJ-", "eyJaaaaaaaa.a-", "http://", "://a:", "sk-", "token ", 'token="', " "],
)
def test_a_long_repetitive_text_is_scrubbed_to_its_end(piece):
    # Quadratic work on this much would take many minutes, and so meet the suite's timeout.
    assert scrub(piece * (600_000 // len(piece)) + f" . ghp_{SECRET}").endswith(f" . {HIDDEN}")


marked = st.builds(lambda a, b: a + SECRET + b, st.text(max_size=5), st.text(max_size=5))
nested = st.recursive(
    marked,
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["path", "id", "type"]) | marked, inner, max_size=2)
    ),
    max_leaves=4,
)


@given(marked, nested)
def test_content_never_shows_whatever_it_looks_like(text, value):
    predicate = {"type": "result_equals", "path": "json", "value": value}
    documents = [
        write("a", text),
        command("git", text, fields={"env": {text: text}, "input": text}, requestKey=text),
        file("read", "a", predicate),
        {"stdout": text, "stderr": text, "content": text, "entries": value, "newField": value},
    ]
    for document in documents:
        assert SECRET not in json.dumps(redact(document))


def test_what_identifies_an_operation_stays_and_what_was_hidden_is_named():
    pin = {"type": "result_equals", "path": "json.pin", "value": 1234}
    shown, hidden = redact(command("git", "push", evidence=[EXIT_0, pin], goal=f"ghp_{SECRET}"))
    assert shown == {
        "goal": HIDDEN,
        "operation": {"kind": "terminal", "action": "run", "command": "git", "args": HIDDEN},
        "requiredEvidence": [EXIT_0, {**pin, "value": HIDDEN}],
    }
    assert hidden == ["goal", "args", "value"]


def test_only_the_caller_and_reveal_see_the_output_and_the_disk_never_does(machine):
    done = machine.task(command("echo", SECRET, goal=f"use password={SECRET}"))
    assert done.pop("output")["stdout"] == f"{SECRET}\n"
    assert "stdout" in done["receipt"]["redactions"]
    task_id = done["task"]["id"]
    shown = [done, machine.melra("inspect", task_id), machine.melra("tasks")]
    assert SECRET not in json.dumps(shown)
    assert (
        machine.melra("inspect", task_id, "--reveal")["task"]["result"]["stdout"].strip() == SECRET
    )
    stored = b"".join(path.read_bytes() for path in machine.home.rglob("*") if path.is_file())
    assert SECRET.encode() not in stored


def test_why_a_field_is_inexact_is_shown_though_the_field_is_not():
    why = {"stdout": "it is not UTF-8"}
    assert redact({"stdout": "x", "inexact": why}) == (
        {"stdout": HIDDEN, "inexact": why},
        ["stdout"],
    )
