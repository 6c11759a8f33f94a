import json
import re
import signal
import subprocess

import pytest
from rich.cells import cell_len

from melra.api.lookup import open_run
from melra.api.views.progress import ProgressWatcher
from melra.cli.footer import ERASE
from melra.cli.render.progress import duration
from melra.engine.runtime import Runtime
from melra.engine.settings import Settings
from tests.cli.test_prompts import APPROVE, HOSTILE
from tests.support.documents import effect, info, node, typed

PROGRAM = """\
import logging, os, subprocess, sys, time, melra
logging.basicConfig(format="%(message)s")

def wait_for(name):
    while not os.path.exists(name + ".go"):
        time.sleep(0.005)

@melra.read
def talk() -> None:
    wait_for("print")
    print("[red]printed")
    wait_for("log")
    logging.warning("logged")
    subprocess.run(["echo", "captured"], capture_output=True)
    wait_for("child")
    subprocess.run(["echo", "from a child"])
    time.sleep(0.6)  # long enough for two drawings, if there were any
    print("step over")

@melra.read
def linger() -> None:
    wait_for("never")

@melra.workflow
def flow() -> None:
    talk()
    linger()
"""


def fan(count, body, **fields):
    return typed("fan", "for_each", items=f"`{list(range(count))}`", body=[body], **fields)


def assert_nothing_is_written_over_progress(screen):
    assert not re.search(f"<progress>(?!<progress>|{re.escape(ERASE)})", screen.marked)


def test_progress_shows_what_runs_and_sleeps_and_leaves_only_the_summary(cli, terminal):
    run_id = cli.plan(
        node("quick", info()),
        fan(3, effect("i${{ item }}", hold=True, goal="Build ${{ item }}"), concurrency=2),
        typed("nap", "sleep", durationMs=7_200_000),
        node("later", info(), "nap"),
    )
    cli.release("i0")
    screen = terminal("workflow", "resume", run_id, "--yes", "-v")
    frame = screen.expect_frame("1 of 3 done", "fan[item 2]", "1 done, 2 running, 1 pending")
    assert re.search(r"fan\[item 1\] +\d+s  Build 1\n", frame)
    assert re.search(r"nap +sleeping, (2h 00m|1h 59m) left", frame)
    screen.process.send_signal(signal.SIGINT)
    screen.expect("melra: stopping.")
    screen.expect("and are then stopped, which leaves them in doubt")
    cli.release("i1", "i2")
    assert "3 of 3 items done" in screen.finish(exit=130)
    assert_nothing_is_written_over_progress(screen)


def test_progress_is_off_while_a_question_is_put_and_comes_back(cli, terminal):
    cli.policy(preapproved=[{"capability": "terminal.run"}])
    run_id = cli.plan(
        node("a", effect("a", hold=True)),
        typed("gate", "approval", "a", forNodeId="b"),
        node("b", effect("b", hold=True), "gate"),
    )
    screen = terminal("workflow", "resume", run_id)
    screen.expect_frame("  a  ")
    cli.release("a")
    screen.answer(APPROVE, "y")
    screen.expect_frame("  b  ")
    cli.release("b")
    screen.finish()
    assert f"{APPROVE}y\n" in screen.marked
    assert_nothing_is_written_over_progress(screen)


def test_progress_fits_the_screen_keeps_text_as_text_and_stays_off_stdout(cli, terminal):
    naps = [typed(f"nap{number}", "sleep", durationMs=10**7) for number in range(40)]
    run_id = cli.plan(*naps, name=f"{HOSTILE}{'日本' * 30}")
    screen = terminal("workflow", "resume", run_id, columns=60, stdout=subprocess.PIPE)
    lines = screen.expect_frame("40 running").split("\n")
    assert len(lines) <= 14
    assert max(map(cell_len, lines)) < 60
    assert all(line.isprintable() for line in lines)
    assert r"[bold]a[/bold] :smile: \x1b[2J" in lines[0]
    assert lines[-1] == f"  and {40 - (len(lines) - 3)} more"
    screen.process.terminate()
    screen.finish(exit=130)
    assert json.loads(screen.process.communicate()[0])["id"] == run_id


def test_what_a_step_and_its_children_write_is_left_whole(cli, terminal):
    (cli.work / "flow.py").write_text(PROGRAM)
    screen = terminal("workflow", "run", "flow.py:flow")
    for name, line in [("print", "[red]printed"), ("log", "logged"), ("child", "step over")]:
        screen.expect_frame("talk#1")
        cli.release(name)
        screen.expect(f"{line}\n")
    screen.expect_frame("linger#1", "1 done")
    screen.process.send_signal(signal.SIGINT)
    screen.expect("melra: stopping")
    screen.expect_frame("linger#1")
    screen.process.send_signal(signal.SIGINT)
    assert screen.finish(-signal.SIGINT).startswith("[red]printed\nlogged\nfrom a child\n")
    assert "<progress>" not in screen.marked.partition("from a child")[2].partition("step over")[0]
    assert_nothing_is_written_over_progress(screen)


@pytest.mark.parametrize("why", ["piped", "dumb"])
def test_no_progress_goes_where_it_could_not_be_erased(cli, terminal, why):
    run_id = cli.plan(typed("nap", "sleep", durationMs=600))
    cli.env["TERM"] = "dumb" if why == "dumb" else "xterm"
    streams = {"stderr": subprocess.PIPE} if why == "piped" else {}
    screen = terminal("workflow", "resume", run_id, **streams)
    screen.finish()
    assert b"\x1b[J" not in screen.raw
    assert not screen.process.communicate()[1]


class Unscannable(dict):
    def __iter__(self):
        raise AssertionError("it was scanned")

    keys = values = items = __iter__


def test_a_glance_scans_neither_nodes_nor_tasks_nor_lanes(cli):
    run_id = cli.plan(fan(30, effect("i${{ item }}", hold=True), concurrency=2))
    cli.start(run_id, "i0", "i1")
    with Runtime(Settings.from_environment(cli.env)) as runtime:
        state = open_run(runtime, run_id).state
    cli.melra("workflow", "pause", run_id)
    state.nodes["fan"].lanes = Unscannable(state.nodes["fan"].lanes)
    state.nodes, state.tasks = Unscannable(state.nodes), Unscannable(state.tasks)
    progress = ProgressWatcher().glance(state)
    assert progress.fans == [("fan", 0, 0, 30)]
    assert [each.lane for each in progress.activities] == ["item 0", "item 1"]


def test_durations_have_two_units_at_most():
    seconds = (-1, 59, 60, 3_599, 3_660, 90_000)
    shown = ["0s", "59s", "1m 00s", "59m 59s", "1h 01m", "1d 01h"]
    assert [duration(each * 1000) for each in seconds] == shown
