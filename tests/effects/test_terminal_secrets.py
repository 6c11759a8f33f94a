"""Secrets are masked where a command's output is first read, and attempts are kept apart."""

import json
from base64 import b64encode
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from melra.effects.attempt import Attempt, Tenant
from melra.effects.masking import Mask, PipeMask
from melra.effects.terminal import outcome, spools
from melra.effects.terminal.launch import prepare
from melra.evidence.inexact import MASKED
from melra.evidence.redaction import HIDDEN
from melra.workspace import Openings
from tests.effects.bench import parse, python
from tests.support.documents import command
from tests.support.machine import require, until

TOKEN = "pä55 wörd/😀-0f9e"
KEY_FILE = "{\n  first-line-of-it\n  last-line-of-it\n}\n"


def hiding(*secrets):
    def prepare(attempt):
        attempt.secrets, attempt.tenant = secrets, Tenant("run")

    return prepare


def through_a_pipe(secrets, chunks):
    mask = PipeMask()
    mask.hide(secrets)
    return [mask.apply(chunk) for chunk in (*chunks, b"")]


@pytest.mark.parametrize("secret", [TOKEN, KEY_FILE])
@pytest.mark.parametrize(
    "spell", [str, quote, lambda s: json.dumps(s)[1:-1], lambda s: repr(s.encode())[2:-1]]
)
def test_each_spelling_is_masked(secret, spell):
    assert Mask([secret]).apply(f"<{spell(secret.strip())}>") == f"<{HIDDEN}>"


def test_base64_is_masked_to_its_last_digits():
    assert Mask([TOKEN]).apply(b64encode(f"{TOKEN}xyz".encode()).decode()).index(HIDDEN) == 0
    assert len(Mask([TOKEN]).apply(b64encode(TOKEN.encode()).decode())) <= len(HIDDEN) + 3


@pytest.mark.parametrize(("newline", "width"), [("\n", 76), ("\r\n", 64), ("\\n", 60)])
@pytest.mark.parametrize("secret", [TOKEN, TOKEN * 6])
def test_base64_is_masked_wherever_it_is_wrapped(secret, newline, width):
    for before in range(60):
        digits = b64encode(bytes(before) + secret.encode() + bytes(900)).decode()
        text = newline.join(digits[at : at + width] for at in range(0, len(digits), width))
        masked = Mask([secret]).apply(text)
        # Zero bytes are all "A", and a digit at each end is shared with the secret.
        assert len(masked.replace(HIDDEN, "").replace(newline, "").replace("A", "").strip("=")) <= 2
        size = 1 + before % 7
        chunks = [text[at : at + size].encode() for at in range(0, len(text), size)]
        assert b"".join(through_a_pipe([secret], chunks)).decode() == masked


@given(
    st.lists(st.sampled_from([TOKEN, KEY_FILE, "{\n", "pä", "\n", "x" * 900])), st.integers(1, 50)
)
def test_the_masking_does_not_depend_on_how_the_bytes_arrive(parts, size):
    data, secrets = "".join(parts).encode(), (TOKEN, KEY_FILE, "")
    chunks = [data[start : start + size] for start in range(0, len(data), size)]
    masked = b"".join(through_a_pipe(secrets, chunks)).decode()
    assert masked == Mask(secrets).apply("".join(parts))
    assert masked.count(HIDDEN) == parts.count(TOKEN) + parts.count(KEY_FILE)


def test_lines_pass_at_once_and_each_line_of_a_secret_is_masked():
    chunks = [b"plain \xff\n", b"1: first-line-of-it\n", b"2: last-line", b"-of-it\n"]
    assert through_a_pipe([KEY_FILE], chunks) == [
        *(b"plain \xff\n", b"1: [redacted]\n", b"", b"2: [redacted]\n", b"")
    ]


@pytest.mark.parametrize("is_read", [False, True])
def test_neither_the_result_nor_the_spool_has_one(bench, is_read):
    bench.make(file=f"a {TOKEN} b")
    printing = command("cat", "file") if is_read else python("print(open('file').read(), end='')")
    tails = []
    with spools.watching(lambda spool: tails.append(spool.tail())):
        result = bench.perform(printing, hiding(TOKEN))
    assert (result["stdout"], result["inexact"]) == (f"a {HIDDEN} b", {"stdout": MASKED})
    assert b"".join(data for _, _, data in tails[0].read()).decode() == result["stdout"]
    tails[0].close()
    assert not list(bench.home.glob("artifacts/*"))


def test_a_limit_does_not_cut_one_in_two(bench):
    code = "import sys; said = input(); print(said); print(said, end='', file=sys.stderr)"
    result = bench.perform(python(code, input=TOKEN, maxOutputChars=5), hiding(TOKEN))
    assert (result["stdout"], result["stderr"]) == (HIDDEN[:5], HIDDEN[-5:])


def test_a_job_masks_what_it_is_sent_later(bench):
    starting = python("print(input())", action="start", interactive=True)
    job = {"kind": "terminal", "jobId": bench.perform(starting)["jobId"]}
    bench.perform(starting | {"operation": job | {"action": "send", "input": TOKEN}}, hiding(TOKEN))
    looking = starting | {"operation": job | {"action": "output"}}
    assert until(lambda: bench.perform(looking)["stdout"]) == f"{HIDDEN}\n"


def test_the_sandbox_is_not_given_one_as_an_argument(bench):
    require("bwrap", "bubblewrap")
    secret, attempt = "/tmp/hunter2-hunter2", Attempt("task", is_change=True)
    workspace, attempt.secrets = replace(bench.workspace, sandbox=Openings()), (secret,)
    launch = prepare(parse(command("cat", secret, "/tmp/plain")).operation, workspace, attempt)
    assert launch.bounds.named & {Path(secret), Path("/tmp/plain")} == {Path("/tmp/plain")}


def test_an_earlier_attempts_outcome_is_never_taken_for_a_later_ones(bench):
    adapter = bench.adapters["terminal"]
    first, second = (parse(python(f"print('{said}')")).operation for said in ("long " * 99, "two"))

    def attempt_of(opening, number):
        (attempt := opening("task")).number = number
        return attempt

    def collected(number):
        found = adapter.collect(first, bench.workspace, attempt_of(bench.traces.follow, number))
        return found and found["stdout"][:3]

    adapter.perform(first, bench.workspace, attempt := attempt_of(bench.traces.open, 1))
    attempt.close()
    with open(attempt.outcome_path, "r+b") as file:
        # As release 1.0.0 would read it.
        assert outcome.read(file.fileno(), bench.keys.digest("command's outcome", "task"))
        outcome.ask_to_stop(file.fileno())
    assert (collected(1), collected(2)) == ("lon", None)

    result = adapter.perform(second, bench.workspace, attempt := attempt_of(bench.traces.open, 2))
    attempt.close()
    assert (result["success"], collected(1), collected(2)) == (True, None, "two")


def test_a_command_runs_though_its_spool_cannot_be_made(bench):
    (bench.home / "artifacts").touch()
    assert bench.perform(python("print('still')"), hiding())["stdout"] == "still\n"


def test_a_command_does_not_inherit_its_spool(bench):
    code = "import os; print([n for n in range(3, 200) if os.path.exists(f'/dev/fd/{n}')])"
    assert len(json.loads(bench.perform(python(code), hiding())["stdout"])) <= 1  # its trace
