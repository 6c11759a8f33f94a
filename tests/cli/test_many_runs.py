"""`resume`, `retry` and `cancel` with filters."""

import json
import signal
import sys

import pytest

from melra.api import batch, finding, selecting
from melra.log.journal import Journal
from tests.support.documents import definition, effect, file, info, node, typed, undo, write
from tests.support.machine import until

ASK = typed("ask", "human_input", prompt="Go?")
NEEDS_A_FILE = node("read", file("read", "needed"))
APP = """
import os, melra

@melra.mutation
def note(name: str) -> None:
    with open("ledger", "a") as ledger:
        ledger.write(name + "\\n")

@melra.workflow(name="test")
def noting(name: str) -> None:
    if name == "bug":
        None + 1
    if name == "exit":
        raise SystemExit(0)
    print("noise")
    note(name)

@melra.read
def needed() -> str:
    if not os.path.exists("needed"):
        raise melra.Fail("it is missing")
    return ""

@melra.workflow(limit=melra.Limit("one", concurrency=1))
def gated(name: str) -> None:
    needed()
    melra.sleep(0.01)
    note(name)
"""


def add(cli, how, run_id, *nodes, flags=(), exit=0, **more):
    path = cli.save(definition(*nodes, **more))
    return cli.melra("workflow", how, path, "--id", run_id, *flags, exit=exit)


def fates(view):
    return {
        run["id"]: run["trouble"]["code"] if "trouble" in run else run["status"]
        for run in view["workflows"]
    }


def statuses(cli):
    return fates(cli.melra("workflow", "list"))


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["cancel"], "Name a RUN, or choose many"),
        (["cancel", "--dry-run"], "Name a RUN, or choose many"),
        (["cancel", "a", "--name", "test"], "not both"),
        (["cancel", "", "--name", "test"], "not both"),
        (["cancel", "a", "--dry-run"], "--dry-run is for filters"),
        (["cancel", "--name", "", "--status", "planned"], "it is empty"),
        (["cancel", "--name", "test", "--approval", "a:b"], "--approval is for one run"),
        (["resume", "--name", "test", "--input", "a=b"], "--input is for one run"),
        (["retry", "--name", "test", "--repeat", "a"], "--repeat is for one run"),
        (["resume", "--status", "failed"], "'failed' is not one of"),
    ],
)
def test_misuse_is_refused(cli, words, said):
    assert said in cli.error("workflow", *words)


def test_no_match_is_no_error_and_makes_no_store(cli):
    assert cli.melra("workflow", "retry", "--name", "test")["matched"] == 0
    assert not cli.home.exists()


@pytest.mark.both_stores
def test_resume_leaves_ended_runs_and_the_queue_alone(cli):
    add(cli, "run", "ended", NEEDS_A_FILE, exit=2)
    add(cli, "plan", "other", node("a", info()), name="other")
    for name, how in (("queued", "enqueue"), ("held", "enqueue"), ("paused", "plan")):
        add(cli, how, name, node("a", info()))
    for name in ("held", "paused"):
        cli.melra("workflow", "pause", name)
    before = cli.event_count
    listed = cli.melra("workflow", "resume", "--name", "test", "--dry-run")
    assert (fates(listed), cli.event_count) == ({"held": "paused", "paused": "paused"}, before)

    done = cli.call("workflow", "resume", "--name", "test")
    assert "2 runs to resume: 2 paused. Left alone: 1 in the queue" in done.stderr
    assert fates(json.loads(done.stdout)) == {"held": "planned", "paused": "verified_complete"}
    assert cli.inspect("held")["waitsFor"] == {"kind": "worker"}
    assert statuses(cli)["queued"] == statuses(cli)["other"] == "planned"


def test_retry_takes_what_can_be_retried_and_has_the_label(cli):
    for name, build in (("a", 1), ("b", 1), ("c", 2)):
        add(
            cli,
            "run",
            name,
            node("read", file("read", name)),
            flags=["--label", f"build={build}"],
            exit=2,
        )
    undone = node("w", write("w")), undo("w", write("u")), {**NEEDS_A_FILE, "dependsOn": ["w"]}
    add(cli, "run", "undone", *undone, flags=["--label", "build=1", "--yes"], exit=2)
    again = "workflow", "retry", "--label", "build=1"
    assert cli.melra(*again, exit=2)["statuses"] == {"failed": 2}
    for name in "ab":
        (cli.work / name).touch()
    view = cli.melra(*again)
    assert (fates(view), view["passedOver"]) == (dict.fromkeys("ab", "verified_complete"), 1)


def test_a_long_sleep_holds_nothing_up_and_a_short_one_is_seen_through(cli, monkeypatch):
    monkeypatch.setattr(batch, "RUNS_AT_ONCE", 1)
    add(cli, "plan", "days", typed("nap", "sleep", durationMs=200_000_000))
    add(cli, "plan", "moment", typed("nap", "sleep", durationMs=100))
    add(cli, "plan", "asks", ASK)
    view = cli.melra("workflow", "resume", "--status", "planned", exit=4)
    assert [*fates(view).values()] == ["running", "verified_complete", "awaiting_input"]
    assert "wakeAt" in view["workflows"][0]


def test_one_runs_trouble_never_stops_the_rest(machine):
    (machine.work / "app.py").write_text(APP)
    (machine.work / "gone.py").write_text(APP.replace('name="test"', 'name="gone"'))
    for app, name in (("app", "bug"), ("app", "exit"), ("gone", "gone"), ("app", "good")):
        words = f"{app}.py:noting", "--id", name, "--set", f"name={name}"
        machine.melra("workflow", "plan", *words)
    add(machine, "plan", "damaged", ASK)
    machine.sql("update events set hash = zeroblob(32) where stream = ?", "damaged")
    add(machine, "plan", "owned", node("a", effect("owned", hold=True)))
    machine.start("owned", "owned")
    done = machine.call("workflow", "resume", "--since", "1h", "--app", "app.py", "--yes")
    assert fates(json.loads(done.stdout)) == {
        "bug": "workflow_bug",
        "exit": "step_exited",
        "gone": "code_not_loaded",
        "good": "verified_complete",
        "damaged": "log_damaged",
        "owned": "workflow_lease_held",
    }
    assert (done.returncode, machine.ledger) == (1, ["owned", "good"])
    assert "batch_incomplete: 5 of 6 runs" in done.stderr


def test_runs_that_share_a_limit_all_get_their_turn(machine):
    (machine.work / "app.py").write_text(APP)
    for name in "abc":
        machine.melra("workflow", "run", "app.py:gated", "--set", f"name={name}", exit=2)
    (machine.work / "needed").touch()
    view = machine.melra("workflow", "retry", "--name", "gated", "--app", "app.py", "--yes")
    assert (view["statuses"], sorted(machine.ledger)) == ({"verified_complete": 3}, [*"abc"])


def test_every_page_is_taken_and_each_run_is_loaded_twice(cli, monkeypatch):
    for number in range(7):
        add(cli, "enqueue", f"run-{number}", ASK)
    loads, load = [], Journal.stream
    monkeypatch.setattr(selecting, "find_rows", lambda *given: finding.find_rows(*given, 2))
    monkeypatch.setattr(
        Journal, "stream", lambda self, name: loads.append(name) or load(self, name)
    )
    view = cli.melra("workflow", "cancel", "--since", "1h")
    assert [*fates(view).items()] == [(f"run-{number}", "cancelled") for number in range(7)]
    assert len(loads) == 14


def test_a_cancel_that_is_left_waiting_exits_1(cli):
    add(cli, "run", "a", node("w", write("w")), undo("w"), ASK, flags=["--yes"], exit=4)
    said = cli.error("workflow", "cancel", "--name", "test", "--compensate")
    assert "workflow_not_cancelled: the cancels are recorded, but 1 of 1 run" in said


def test_a_terminal_asks_despite_yes_and_checks_each_run_again(cli, terminal):
    for name in ("ends", "halts", "stays"):
        add(cli, "plan", name, node("a", write(name)))
    before = cli.event_count
    screen = terminal("workflow", "resume", "--name", "test", "--yes")
    assert "3 runs to resume: 3 planned." in screen.answer("Resume 3 runs? [y/N]", "")
    assert "nothing was changed" in screen.finish(exit=1)
    assert cli.event_count == before

    screen = terminal("workflow", "resume", "--name", "test", "--yes")
    screen.expect("[y/N]")
    cli.melra("workflow", "cancel", "ends")
    cli.melra("workflow", "pause", "halts")
    add(cli, "plan", "late", ASK)
    screen.type("y\n")
    assert "3 runs: 1 verified_complete, 2 skipped." in screen.finish()
    assert [statuses(cli)[name] for name in ("halts", "late")] == ["paused", "planned"]


def test_a_terminal_offers_once_to_undo(cli, terminal):
    for name in "ab":
        nodes = node(name, write(name)), undo(name), ASK
        add(cli, "run", name, *nodes, flags=["--yes"], exit=4)
    screen = terminal("workflow", "cancel", "--status", "awaiting_input", "--yes")
    screen.answer("Undo that work too?", "y")
    screen.answer("Cancel 2 runs, and undo what has completed?", "y")
    assert "2 runs: 2 cancelled." in screen.finish()
    assert sorted(cli.ledger) == ["undo-a", "undo-b"]


def test_several_are_driven_at_once_and_ctrl_c_says_how_far_it_came(cli):
    names = [f"run{number}" for number in range(4)]
    for name in names:
        add(cli, "plan", name, node("a", effect(name, hold=True)), node("b", info(), "a"))
    two_at_once = "import melra.api.batch as b, melra.cli as c; b.RUNS_AT_ONCE = 2; c.main()"
    words = "workflow", "resume", "--name", "test", "--yes"
    process = cli.spawn(*words, program=[sys.executable, "-c", two_at_once])
    until(lambda: len(cli.ledger) == 2)
    process.send_signal(signal.SIGINT)
    until(lambda: "stopping" in process.stderr.readline())
    cli.release(*names)
    view, said = json.loads(process.stdout.read()), process.stderr.read()
    assert (process.wait(), view["outcomes"]["interrupted"], view["notReached"]) == (130, 2, 2)
    assert "it came to 2 of 4 runs" in said
    assert cli.melra(*words)["statuses"] == {"verified_complete": 4}
    assert sorted(cli.ledger) == names
