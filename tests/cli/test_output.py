"""Commands' output: live while a run is driven, and through `workflow logs`."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from melra.api.output.lines import Lines, Source
from melra.effects.terminal.spool import STDOUT
from tests.support.documents import command, definition, node, typed
from tests.support.machine import Machine, until

# It says each word on a line. `!word` goes to stderr, and `?name` waits for that file.
SAY = """\
import fcntl, os, sys, termios, time
for word in sys.argv[1:]:
    while word[0] == "?" and not os.path.exists(word[1:]):
        time.sleep(0.005)
    if word[0] != "?":
        os.write(pipe := 1 + (word[0] == "!"), word.lstrip("!").encode() + b"\\n")
        # Nothing orders what lies unread in two pipes.
        while sys.platform == "linux" and any(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4))):
            time.sleep(0.001)
"""


def python(code, *args, **more):
    return command("python3", "-S", "-c", code, *args, **more)


def say(*words):
    return python(SAY, *words)


def run(cli, *nodes, flags=(), exit=0):
    path = cli.save(definition(*nodes))
    done = cli.call("workflow", "run", path, "--yes", "--id", "r", *flags)
    assert (done.returncode, json.loads(done.stdout)["id"]) == (exit, "r"), done.stderr
    return done.stderr.splitlines()


def logs(cli, *args):
    done = cli.call("workflow", "logs", *args)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def kept(cli):
    return sorted(path.name for path in cli.home.glob("artifacts/*/*") if path.is_file())


@given(st.lists(st.integers(1, 9)))
def test_lines_do_not_depend_on_how_the_bytes_arrive(sizes):
    data, pieces = "é\r\n\r\n\r1%\r2%\r\r\nx\n\nlast".encode() + b"\xc3", []
    for size in (*sizes, len(data)):
        pieces, data = [*pieces, (0, STDOUT, data[:size])], data[size:]
    lines = Lines(Source("task", 1, "node"))
    text = "\n".join(each.text for each in [*lines.add(pieces), *lines.end()])
    assert text.split("\n") == ["é", "", "1%", "2%", "x", "", "last\ufffd"]


@pytest.mark.both_stores
def test_it_is_shown_as_the_run_is_driven_and_later_in_the_same_order(cli):
    (cli.work / "notes").write_text("read\nunended")
    live = run(cli, node("a", say("one", "!two", "three")), node("b", command("cat", "notes"), "a"))
    assert live == ["a | one", "a | two", "a | three", "b | read", "b | unended"]
    assert logs(cli, "r") == logs(cli, "r", "--follow") == live
    assert logs(cli, "r", "b") == live[3:]
    second = json.loads(logs(cli, "r", "--json")[1])
    assert (second["nodeId"], second["stream"], second["text"]) == ("a", "stderr", "two")
    assert "has no node c; it has a, b" in cli.error("workflow", "logs", "r", "c")

    assert kept(cli) == ["order.1"]
    cli.melra("log", "prune", "--older-than", "0s")
    assert not list(cli.home.glob("artifacts/*"))
    assert "pruned" in cli.error("workflow", "logs", "r")


def test_quiet_shows_none_but_it_is_kept(cli):
    assert run(cli, node("a", say("one")), flags=["--quiet"]) == []
    assert logs(cli, "r") == ["a | one"]


def test_what_looks_like_a_token_is_masked_unless_it_is_asked_for(cli):
    live = run(cli, node("a", say("password=hunter2")))
    assert live == logs(cli, "r") == ["a | password=[redacted]"]
    assert logs(cli, "r", "--reveal") == ["a | password=hunter2"]


def test_items_are_named_and_controls_are_harmless(cli):
    body = [say("${{ item }}")]
    words = "`" + json.dumps(["\x1b[31mred\x1b[0m", "\x1b]0;title\x07\u202e"]) + "`"
    live = run(cli, typed("each", "for_each", items=words, body=body, concurrency=1))
    assert live == ["each[item 0] | red", r"each[item 1] | \x1b]0;title\x07\u202e"]
    assert (logs(cli, "r", "each"), logs(cli, "r", "each[item 1]")) == (live, live[1:])


def test_a_flood_is_thinned_and_its_end_is_shown(cli):
    code = (
        "import os; [os.write(1, (b'x' * 999 + b'\\n') * 1000) for _ in range(200)]; print('end')"
    )
    live = run(cli, node("a", python(code, fields={"maxOutputChars": 10})))
    assert live[-1] == "a | end"
    assert any(line.endswith("bytes of its output are left out here") for line in live)
    later = cli.call("workflow", "logs", "r")
    assert (later.stdout, kept(cli)) == (f"a | {'x' * 10}\n", [])
    assert "its stdout was cut to its first 10 characters" in later.stderr


def test_each_attempt_is_shown(cli):
    code = "import os, sys; n = len(os.listdir()); open(str(n), 'w'); print(n); sys.exit(n < 2)"
    live = run(cli, node("a", python(code, repeatable=True)))
    assert live == logs(cli, "r") == ["a | 1", "a (attempt 2) | 2"]
    assert kept(cli) == ["output.1"]


def test_it_is_followed_after_the_engine_is_killed(cli):
    run_id = cli.plan(node("a", say("before", "?go", "!after")), node("b", say("next"), "a"))
    engine = cli.spawn("workflow", "resume", run_id, "--yes")
    assert engine.stderr.readline() == "a | before\n"
    engine.kill()
    engine.communicate()
    assert logs(cli, run_id) == ["a | before"]
    assert not any(b"before" in path.read_bytes() for path in cli.home.glob("artifacts/*/output.1"))

    follower = cli.spawn("workflow", "logs", run_id, "--follow")
    assert follower.stdout.readline() == "a | before\n"
    (cli.work / "go").touch()
    assert follower.communicate() == ("a | after\n", "melra: no process is driving the run\n")

    live = cli.call("workflow", "resume", run_id, "--yes").stderr.splitlines()
    assert live == logs(cli, run_id) == ["a | before", "a | after", "b | next"]
    assert kept(cli) == []


def test_a_follower_sees_each_line_once_and_ends_when_the_run_waits(cli):
    asking = typed("ask", "human_input", "b", prompt="Go on?")
    run_id = cli.plan(node("a", say("one", "?go", "two")), node("b", say("three"), "a"), asking)
    follower = cli.spawn("workflow", "logs", run_id, "--follow")
    engine = cli.spawn("workflow", "resume", run_id, "--yes", "--quiet")
    assert follower.stdout.readline() == "a | one\n"
    (cli.work / "go").touch()
    assert follower.communicate() == ("a | two\nb | three\n", "melra: the run is awaiting_input\n")
    assert engine.wait() == 4


def test_a_stderr_that_nobody_reads_holds_up_no_task(cli):
    run_id = cli.plan(node("a", python("print('x' * 500_000)")), node("b", say("last"), "a"))
    engine = cli.spawn("workflow", "resume", run_id, "--yes")
    until(lambda: cli.inspect(run_id)["status"] == "verified_complete")
    assert engine.communicate()[1].endswith("x\nb | last\n")


def test_on_a_terminal_it_goes_above_the_progress(cli, terminal):
    run_id = cli.plan(node("a", say("first", "?one", "second", "?two")))
    screen = terminal("workflow", "resume", run_id, "--yes")
    screen.expect("a | first")
    screen.expect_frame("running")
    (cli.work / "one").touch()
    screen.expect("a | second")
    (cli.work / "two").touch()
    screen.finish()
    assert "a | first\na | second\n" in screen.text.replace("\r", "")


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_another_host_shows_it_once_the_log_has_it(cli, tmp_path):
    (root := tmp_path / "elsewhere").mkdir()
    other = Machine(root, cli.database)
    run_id = cli.plan(node("a", say("one", "?go")))
    engine = cli.spawn("workflow", "resume", run_id, "--yes")
    assert engine.stderr.readline() == "a | one\n"
    try:
        follower = other.spawn("workflow", "logs", run_id, "--follow")
        assert "has its output, until the log has it" in follower.stderr.readline()
        (cli.work / "go").touch()
        assert follower.communicate() == ("a | one\n", "")
    finally:
        other.close()
