import json
import os
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from melra.core.values import Cause, Fault
from melra.effects.terminal import process
from melra.effects.terminal.capture import MAX_OUTPUT_BYTES, MAX_OUTPUT_CHARS, Capture
from melra.errors import InvalidDocument
from tests.effects.bench import parse, python, terminal, tree
from tests.support.documents import command, effect, exists
from tests.support.machine import is_alive, require, until

# Starts a child that ignores SIGTERM, and publishes that child's pid.
WITH_CHILD = """
import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if (pid := os.fork()) == 0:
    time.sleep(100)
signal.signal(signal.SIGTERM, signal.SIG_DFL)
print("so far", flush=True)
os.symlink(str(pid), "child")
"""


def test_a_command_reports_how_it_ended_and_what_it_printed(bench):
    result = bench.perform(python("import sys; print('out'); sys.exit('err')"))
    assert result == {
        "exitCode": 1,
        "signal": None,
        "timedOut": False,
        "stdout": "out\n",
        "stderr": "err\n",
        "truncated": False,
        "success": False,
    }


def test_no_shell_sees_the_arguments(bench):
    args = ["$HOME", "*", "a b", "; touch x", "$(touch x)", "> x", "", "'", "\n"]
    result = bench.perform(python("import sys; print(sys.argv[1:])", *args))
    assert (result["stdout"], result["success"]) == (f"{args}\n", True)
    assert tree(bench.work) == {}


def test_the_environment_is_small_and_fixed_apart_from_what_the_request_adds(bench, monkeypatch):
    monkeypatch.setenv("MELRA_PAYLOAD_KEY", "private")
    monkeypatch.setenv("PATH", ".::/usr/bin:/bin")
    show = "import json, os; print(json.dumps(dict(os.environ)))"
    seen = json.loads(bench.perform(python(show, env={"MINE": "1"}))["stdout"])
    assert (seen["MINE"], seen["PATH"]) == ("1", "/usr/bin:/bin")
    allowed = {"MINE", "PATH", "HOME", "LANG", "LC_ALL", "TMPDIR", "TZ"}
    assert set(seen) <= allowed | {"LC_CTYPE", "__CF_USER_TEXT_ENCODING"}  # Python's own


def test_neither_env_nor_cwd_chooses_which_program_a_name_means(bench, monkeypatch):
    bench.make(d__echo="#!/bin/sh\necho impostor\n")
    (bench.work / "d/echo").chmod(0o755)
    monkeypatch.chdir(bench.work / "d")
    monkeypatch.setenv("PATH", f".:{os.environ['PATH']}")
    fields = {"cwd": "d", "env": {"PATH": str(bench.work / "d")}}
    assert bench.perform(command("echo", "real", fields=fields))["stdout"] == "real\n"


@pytest.mark.parametrize(("cwd", "expected"), [({}, ""), ({"cwd": "d"}, "d")])
def test_a_command_runs_in_the_workspace_or_its_cwd(bench, cwd, expected):
    bench.make(d__a="")
    assert bench.perform(command("pwd", fields=cwd))["stdout"] == f"{bench.work / expected}\n"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, ""),
        ({"input": "é"}, "é\n"),
        ({"input": "a", "appendNewline": False}, "a"),
        ({"input": "x" * 300_000, "maxOutputChars": 400_000}, "x" * 300_000 + "\n"),
    ],
    ids=["none", "a line", "no newline", "more than a pipe holds"],
)
def test_stdin_carries_the_input_and_then_ends(bench, fields, expected):
    assert bench.perform(command("cat", fields=fields))["stdout"] == expected


def test_a_command_may_ignore_its_input(bench):
    assert bench.perform(command("echo", fields={"input": "x" * 300_000}))["success"]


def test_long_output_keeps_the_start_of_stdout_and_the_end_of_stderr(bench):
    code = "import sys\nfor f in sys.stdout, sys.stderr: f.write('start' + 'x' * 2**21 + 'end')"
    result = bench.perform(python(code, maxOutputChars=6))
    assert (result["stdout"], result["stderr"]) == ("startx", "xxxend")
    assert (result["truncated"], result["success"]) == (True, True)
    assert "first 6 characters; raise maxOutputChars" in result["inexact"]["stdout"]
    assert "last 6 characters" in result["inexact"]["stderr"]


def test_by_default_long_output_is_whole(bench):
    bench.make(big=(text := "a line é\n" * 1_500_000))
    for printing in (command("cat", "big"), python("import os; os.execvp('cat', ['cat', 'big'])")):
        result = bench.perform(printing)
        assert (result["stdout"] == text, "inexact" in result) == (True, False)


@pytest.mark.parametrize(("extra", "was_cut"), [("", False), ("x", True)])
def test_stdout_is_limited_in_bytes_and_cut_between_characters(extra, was_cut):
    capture = Capture(MAX_OUTPUT_CHARS, keep_end=False)
    for data in (extra.encode(), "😀".encode() * (MAX_OUTPUT_BYTES // 4), b""):
        capture.add(data)
    text, flaw, cut = capture.kept()
    assert (len(text.encode()), text[-1], cut) == (MAX_OUTPUT_BYTES - 3 * was_cut, "😀", was_cut)
    assert ("first 32,000,000 bytes" in (flaw or "")) == was_cut


def test_output_that_is_not_utf8_is_replaced(bench):
    result = bench.perform(python(r"import os; os.write(1, b'a\xffb\xc3')"))
    assert result["stdout"] == "a\ufffdb\ufffd"
    assert (list(result["inexact"]), result["truncated"]) == (["stdout"], False)
    assert "not UTF-8" in result["inexact"]["stdout"]
    assert "inexact" not in bench.perform(python("import os; os.write(1, '\\ufffd'.encode())"))


@given(st.text(), st.integers(1, 5), st.integers(1, 10), st.booleans())
def test_what_is_captured_does_not_depend_on_how_it_arrives(text, size, limit, keep_end):
    capture, data = Capture(limit, keep_end=keep_end), text.encode()
    for start in range(0, len(data), size):
        capture.add(data[start : start + size])
    capture.add(b"")
    kept, flaw, was_cut = capture.kept()
    assert kept == (text[-limit:] if keep_end else text[:limit])
    assert was_cut == bool(flaw) == (len(text) > limit)


def test_output_is_not_lost_when_the_engine_stalls_as_the_command_ends(bench, monkeypatch):
    monkeypatch.setattr(process, "_DRAIN_SECONDS", 0)
    out, err = (Capture(100, keep_end=False) for _ in range(2))
    child = process.Process(["/bin/echo", "last words"], bench.work, {}, out, err)
    os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
    child.finish()
    assert out.kept()[0] == "last words\n"


def test_a_timeout_is_doubt(bench):
    ended = bench.failure(python("import time; time.sleep(100)", timeoutMs=100))
    assert (ended.fault.code, ended.no_effect) == ("timed_out", False)
    assert (ended.partial["timedOut"], ended.partial["success"]) == (True, False)


@pytest.mark.parametrize(
    ("stubborn", "signal"),
    [(False, "SIGTERM"), (True, "SIGKILL")],
)
def test_running_out_of_time_stops_the_whole_process_group(bench, stubborn, signal):
    def once_it_has_a_child(attempt):
        def expire():
            until((bench.work / "child").is_symlink)
            attempt.allow(0)

        threading.Thread(target=expire).start()

    code = WITH_CHILD.replace("SIG_DFL", "SIG_IGN") if stubborn else WITH_CHILD
    ended = bench.failure(python(code + "time.sleep(100)"), prepare=once_it_has_a_child)
    assert (ended.fault.cause, ended.no_effect) == (Cause.BUDGET, False)
    assert (ended.partial["stdout"], ended.partial["signal"]) == ("so far\n", signal)
    until(lambda: not is_alive(int(os.readlink(bench.work / "child"))))


def test_nothing_that_a_command_started_outlives_it(bench):
    assert bench.perform(python(WITH_CHILD))["success"]
    until(lambda: not is_alive(int(os.readlink(bench.work / "child"))))


def test_a_command_that_is_cancelled_first_never_starts(bench):
    cancel = Fault("cancelled", "", Cause.CANCELLED)
    ended = bench.failure(
        python("open('x', 'w')"), prepare=lambda attempt: attempt.stop_when(lambda: cancel)
    )
    assert (ended.fault, ended.no_effect, tree(bench.work)) == (cancel, True, {})


@pytest.mark.parametrize(
    ("document", "code"),
    [
        (command("no-such-program"), "command_not_found"),
        (command("./plain"), "command_not_found"),
        (command("./no-interpreter"), "command_not_started"),
        (python("pass", cwd="missing"), "cwd_not_found"),
    ],
)
def test_a_command_that_cannot_start_is_a_plain_failure(bench, document, code):
    bench.make(**{"plain": "", "no-interpreter": "touch x\n"})
    (bench.work / "no-interpreter").chmod(0o755)
    ended = bench.failure(document)
    assert (ended.fault.code, ended.no_effect) == (code, True)
    assert "x" not in tree(bench.work)


@pytest.mark.parametrize(
    "document",
    [
        terminal("run"),
        terminal("status"),
        terminal("send", jobId="j"),
        command("echo", "a\0"),
        command("echo", fields={"env": {"A=B": ""}}),
        command("echo", fields={"env": {"A": "\0"}}),
    ],
)
def test_a_request_that_no_process_could_carry_out_is_refused(document):
    with pytest.raises(InvalidDocument, match="operation"):
        parse(document)


@pytest.mark.parametrize(
    ("document", "status"),
    [
        (effect("a", exit=1), "partial"),
        (effect("a", exit=1, evidence=[{"type": "exit_code", "value": 1}]), "verified_success"),
        (effect("a", exit=1, evidence=[exists("a.done")]), "partial"),
        (effect("a", evidence=[exists("a.done")]), "verified_success"),
        (command("python3", "-Sc", "import os; os.kill(os.getpid(), 9)"), "recovery_required"),
        (command("no-such-program"), "failed"),
    ],
)
def test_a_task_ends_as_its_command_and_its_evidence_say(machine, document, status):
    machine.policy(allowedCommands=["python3", "no-such-program"])
    done = machine.task(document, "--yes", exit=0 if status == "verified_success" else 2)
    assert (done["task"]["status"], done["task"]["attempts"]) == (status, 1)


def test_git_status_neither_rewrites_the_index_nor_runs_a_monitor(bench):
    require("git")
    bench.make(a="a", monitor="#!/bin/sh\ntouch ran\n")
    (bench.work / "monitor").chmod(0o755)
    for args in ("init -q", "add a", "config core.fsmonitor ./monitor"):
        assert bench.perform(command("git", *args.split()))["success"]
    os.utime(bench.work / "a", (1, 1))
    index = (bench.work / ".git/index").read_bytes()
    assert "A  a" in bench.perform(command("git", "status", "--short"))["stdout"]
    assert (bench.work / ".git/index").read_bytes() == index
    assert not (bench.work / "ran").exists()
