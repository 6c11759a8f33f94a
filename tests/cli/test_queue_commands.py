"""Enqueuing from the command line, and what is shown of a run that has yet to begin."""

import json
import shlex

import pytest

from tests.engine.harness import DONE
from tests.support.documents import definition, effect, info, node, typed
from tests.support.machine import until

APP = """\
import melra

@melra.mutation
def note_order(order: str) -> None:
    with open("ledger", "a") as ledger:
        print(order, file=ledger)

@melra.workflow(name="shipping")
def ship(order: str) -> None:
    note_order(order)
"""
ONE_AT_A_TIME = {"name": "door", "concurrency": 1, "key": "hidden-key"}
ASKING = definition(typed("go", "human_input", prompt="Go on?"), limit=ONE_AT_A_TIME)
LOOKING = definition(node("look", info()))


def enqueue(cli, document, run_id, *flags):
    return cli.melra("workflow", "enqueue", cli.save(document), "--id", run_id, *flags)


def listed(cli, *flags):
    return {run["id"]: run for run in cli.melra("workflow", "list", *flags)["workflows"]}


def commands(view):
    return [each["command"] for each in view["next"]]


def reaches(cli, run_id, status=DONE):
    until(lambda: cli.sql("SELECT status FROM streams WHERE id = ?", run_id) == [(status,)])


@pytest.fixture
def backlog(cli):
    """A run that holds a limit, and one that waits for each thing that it can."""
    (cli.work / "shop.py").write_text(APP)
    cli.melra("workflow", "run", cli.save(ASKING), "--id", "holder", exit=4)
    enqueue(cli, ASKING, "limit")
    enqueue(cli, LOOKING, "delay", "--delay", "1h")
    enqueue(cli, LOOKING, "worker", "--priority", "-2", "--timeout", "90", "--label", "a=b=c")
    with cli.open_engine(workspace=cli.work) as engine:
        engine.enqueue("shop.py:ship", "o-1", run_id="code")


@pytest.mark.both_stores
def test_a_worker_drives_what_was_enqueued_once_and_by_priority(machine):
    (machine.work / "shop.py").write_text(APP)
    machine.policy(preapproved=[{"capability": "terminal.run"}])
    enqueue(machine, definition(node("low", effect("low"))), "low")
    for _ in range(2):
        flags = ("--id", "high", "--set", "order=high", "--priority", "5")
        machine.melra("workflow", "enqueue", "shop.py:ship", *flags)
    assert machine.ledger == []

    machine.spawn("worker", "--app", "shop.py", "--concurrency", "1")

    reaches(machine, "low")
    assert machine.ledger == ["high", "low"]
    run = machine.inspect("low")
    assert run["createdAt"] < run["startedAt"] <= run["endedAt"]
    assert "waitsFor" not in run


@pytest.mark.both_stores
def test_each_view_says_what_a_run_waits_for(cli, backlog):
    rows = listed(cli)
    for kind in ("limit", "delay", "worker", "code"):
        assert rows[kind]["waitsFor"] == cli.inspect(kind)["waitsFor"]
        assert rows[kind]["waitsFor"]["kind"] == kind
    assert (delayed := cli.inspect("delay"))["wakeAt"] == delayed["waitsFor"]["until"]
    options = [rows["worker"][key] for key in ("priority", "timeoutMs", "labels")]
    assert options == [-2, 90_000, {"a": "b=c"}]
    assert commands(cli.inspect("limit"))[:2] == ["melra limits door", "melra worker"]
    assert cli.melra("status")["queued"] == 2
    assert "hidden-key" not in json.dumps([rows, cli.melra("workflow", "events", "limit")])
    assert cli.inspect("limit", "--reveal")["waitsFor"]["key"] == "hidden-key"

    paused = cli.melra("workflow", "pause", "worker")
    assert "waitsFor" not in paused
    assert commands(paused) == ["melra workflow resume worker"]


def test_the_hint_for_a_run_enqueued_by_name_works_once_its_file_is_put_in(cli, backlog):
    _, *resume = shlex.split(commands(cli.inspect("code"))[-1])
    assert "FILE is only a placeholder" in cli.error(*resume)

    assert cli.spawn(*resume[:-1], "shop.py").wait() == 0

    assert cli.ledger == ["o-1"]
    assert listed(cli, "--name", "shipping")["code"]["name"] == "shipping"


@pytest.mark.both_stores
def test_limits_shows_holders_and_waiters_and_writes_nothing(cli, backlog):
    enqueue(cli, ASKING, "urgent", "--priority", "9")
    before = cli.event_count

    head = {"name": "door", "concurrency": 1, "held": 1, "started": 0, "waiting": 2}
    assert cli.melra("limits") == {"limits": [head], "truncated": False}
    door = cli.melra("limits", "door")
    assert [each["workflowId"] for each in door["holders"]] == ["holder"]
    assert [each["workflowId"] for each in door["waiters"]] == ["urgent", "limit"]
    assert "hidden-key" not in json.dumps(door)
    assert not door["truncated"]
    revealed = cli.melra("limits", "door", "--reveal", "--limit", "1")
    assert [each["key"] for each in revealed["waiters"]] == ["hidden-key"]
    assert revealed["truncated"]
    assert "limit_not_found" in cli.error("limits", "dor")
    assert cli.event_count == before


def test_the_pages_say_it_in_words(cli, backlog, terminal):
    pages = [terminal("workflow", "list", columns=120), terminal("limits", "door", "--reveal")]
    waiting = terminal("workflow", "resume", "limit")
    page = pages[0].finish()
    for words in ("the limit door", "delayed until", "that has shop.py:ship", "timeout 90s  a=b=c"):
        assert words in page
    assert "key hidden-key" in pages[1].finish()
    waiting.expect_frame("waits for the limit door")


@pytest.mark.both_stores
def test_list_finds_runs_by_name_label_and_age(cli):
    enqueue(cli, LOOKING | {"name": "other"}, "old", "--label", "shop=paris")
    until(lambda: cli.melra("workflow", "list", "--since", "0.002s")["workflows"] == [])
    both = enqueue(cli, LOOKING, "both", "--label", "shop=paris", "--label", "tier=1")
    enqueue(cli, LOOKING, "bare")
    # As in format 1, where the store knows no run's name.
    cli.sql("UPDATE streams SET name = NULL")

    assert list(listed(cli, "--label", "shop=paris")) == ["both", "old"]
    assert list(listed(cli, "--label", "shop=paris", "--label", "tier=1")) == ["both"]
    assert list(listed(cli, "--since", both["createdAt"])) == ["bare", "both"]
    found = cli.melra("workflow", "list", "--name", "other", "--limit", "1")
    assert ([run["id"] for run in found["workflows"]], found["truncated"]) == (["old"], False)


def test_run_waits_out_its_delay_or_leaves_it_to_a_worker_and_times_out(cli):
    run = ("workflow", "run", cli.save(LOOKING), "--delay")
    assert cli.melra(*run, "0.05")["status"] == DONE
    left = cli.melra(*run, "1h", "--no-wait")
    assert (left["waitsFor"]["kind"], commands(left)[0]) == ("delay", "melra worker")

    sleeping = cli.save(definition(typed("nap", "sleep", durationMs=600_000)))
    late = cli.melra("workflow", "run", sleeping, "--timeout", "0.05s", exit=2)
    assert "workflow_timed_out" in late["error"]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("--delay", "soon"), "as in 5m"),
        (("--timeout", "0"), "more than 0"),
        (("--priority", "9" * 20), "whole number within"),
        (("--label", "a="), "printable characters"),
        (("--label", "a=1", "--label", "a=2"), "each name once"),
    ],
)
def test_a_bad_flag_is_refused_and_nothing_is_stored(cli, flags, said):
    assert said in cli.error("workflow", "enqueue", cli.save(LOOKING), *flags)
    assert not cli.home.exists()


def test_upkeep_keeps_the_queue_and_the_lines(cli, backlog, cluster):
    def shown():
        return [run.get("waitsFor") for run in listed(cli).values()], cli.melra("limits", "door")

    before = shown()
    assert cli.melra("log", "prune", "--older-than", "0s")["workflows"] == 0
    assert cli.melra("log", "rebuild")["ok"]
    assert cli.melra("log", "backup", cli.root / "copy", "--without-key")["pausedWorkflows"] == 5
    (moved := cli.root / "moved").mkdir()
    (moved / "shop.py").write_text(APP)
    assert len(cli.melra("workflow", "move", cli.work, moved)["moved"]) == 5
    assert cli.melra("log", "verify")["ok"]
    cli.database = cluster.new_database()
    assert cli.melra("log", "copy", "--to", cli.database.url())["ok"]
    cli.env["MELRA_DATABASE_URL"] = cli.database.url()
    assert shown() == before

    cli.spawn("worker", "--app", str(moved / "shop.py"))
    cli.melra("workflow", "cancel", "holder")

    reaches(cli, "limit", "awaiting_input")
    reaches(cli, "worker")
    reaches(cli, "code")
    assert cli.ledger == ["o-1"]
    assert cli.melra("log", "verify")["ok"]


def test_on_sqlite_the_only_host_is_listed_with_its_worker(cli):
    assert (cli.melra("hosts")["hosts"], cli.home.exists()) == ([], False)
    worker = cli.spawn("worker")
    (host,) = until(lambda: cli.melra("hosts")["hosts"])
    assert (host["name"], host["alive"], host["isThisHost"]) == ("first", True, True)
    worker.kill()
    until(lambda: not cli.melra("hosts")["hosts"][0]["alive"])
    assert "is this host" in cli.error("hosts", "retire", "first", "--yes")


def test_a_worker_that_was_started_too_soon_does_not_keep_a_store_from_moving(cli, cluster):
    enqueue(cli, LOOKING, "run")
    cli.env["MELRA_DATABASE_URL"] = url = cluster.new_database().url()
    worker = cli.spawn("worker")
    until(lambda: cli.melra("hosts")["hosts"])
    worker.kill()
    del cli.env["MELRA_DATABASE_URL"]
    assert cli.melra("log", "copy", "--to", url)["ok"]
