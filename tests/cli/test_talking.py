import json

import pytest

from tests.support.machine import Machine

APP = """
from decimal import Decimal
from pathlib import Path
import pydantic
import melra

@melra.mutation
def note(word: str) -> str:
    with open("ledger", "a") as ledger:
        ledger.write(f"{word}\\n")
    return word

@melra.read
def say(history: list[str]) -> None:
    for token in ("Hel", "lo \\x1b[2J", "there\\nNext"):
        melra.emit("token", token)

@melra.workflow
def chat() -> list:
    melra.emit("login", {"password": pydantic.SecretStr("hunter2-hunter2")})
    say(["a long history"] * 500)
    price = melra.receive("price", returns=Decimal).value
    return [str(price), *(melra.receive("say", "bye").value for _ in range(3))]

@melra.mutation(approval=True)
def pay() -> None:
    note.fn("pay")

@melra.workflow
def clerk() -> str:
    word = melra.receive("word").value
    pay()
    return word

@melra.workflow
def middle() -> str:
    return melra.spawn(clerk).result()

@melra.workflow
def boss() -> None:
    melra.spawn(middle).result()

@melra.workflow
def payer() -> None:
    pay()
    melra.ask("Happy?", name="happy")

@melra.workflow
def employer() -> None:
    melra.spawn(payer).result()

@melra.read
def rate() -> str:
    return Path("rate").read_text()

@melra.workflow
def order() -> None:
    melra.ask("Code?", name="code")
    note("first"); note(rate()); note("last")

@melra.mutation(limit=melra.Limit("ticks", concurrency=1))
def tick(n: int) -> None: ...

@melra.workflow
def forever(n: int = 0) -> None:
    tick(n)
    if n >= 2:
        melra.receive("tick")
    melra.continue_as_new(n + 1)
"""


@pytest.fixture
def app(cli):
    """In processes of their own, so that no test meets another's workflows."""
    (cli.work / "app.py").write_text(APP)

    def melra(*args, exit=0):
        done = Machine.call(cli, "workflow", *args, "--app", "app.py")
        assert done.returncode == exit, done.stdout + done.stderr
        return json.loads(done.stdout) if done.stdout else done.stderr

    return melra


def commands(view):
    return [each["command"].partition(" --app")[0] for each in view["next"]]


def test_messages_are_sent_once_shown_only_if_revealed_and_read_by_their_type(cli, app):
    run = app("run", "app.py:chat", "--id", "c", exit=4)
    assert run["waitsFor"] == {"kind": "message", "topics": ["price"]}
    assert commands(run) == ["melra workflow send c price VALUE", "melra workflow resume c"]
    send = ("workflow", "send", "c")
    assert "placeholder" in cli.error(*send, "price", "VALUE")
    assert "VALUE is not JSON" in cli.error(*send, "say", "{oops", "--as-json")
    assert "the topic of send" in cli.error(*send, "", "x")
    assert cli.melra(*send, "say", "12345678", "--key", "k")["delivered"]
    again = cli.call(*send, "say", "other", "--key", "k")
    assert (again.returncode, json.loads(again.stdout)["delivered"]) == (0, False)
    assert "delivered before" in again.stderr
    cli.melra(*send, "say", '{"$": "set", "v": [1]}', "--as-json")
    cli.melra(*send, "bye")
    assert cli.inspect("c")["inbox"] == {"unreceived": 3, "topics": {"say": 2, "bye": 1}}
    assert cli.inspect("c", "--reveal")["inbox"]["messages"][0]["value"] == "12345678"
    assert commands(cli.melra(*send, "price", "1.10")) == ["melra workflow resume c"]
    result = app("resume", "c")["outputs"]["result"]
    assert result == ["1.10", "12345678", {"$": "set", "v": [1]}, None]
    assert "12345678" not in json.dumps([cli.inspect("c"), cli.melra("workflow", "events", "c")])
    nodes = cli.inspect("c", "--reveal")["nodes"]
    assert nodes["melra.receive#2"]["result"] == {"topic": "say", "value": "12345678"}
    assert nodes["say#1"]["request"]["operation"]["kwargs"]["history"]["$"] == "digest"
    assert "takes no more messages" in cli.error(*send, "say", "late")


def test_following_reads_as_text_masks_secrets_and_ends_with_the_run(cli, app, terminal):
    app("run", "app.py:chat", "--id", "c", exit=4)
    shown = terminal("workflow", "follow", "c")
    shown.expect("token  say#1\n  │ Hello \\x1b[2Jthere\n  │ Next")
    cli.melra("workflow", "cancel", "c")
    assert "Run c has ended: cancelled" in shown.finish()
    piped = cli.call("workflow", "follow", "c").stdout
    assert "hunter2" not in piped + shown.text
    assert [json.loads(line)["offset"] for line in piped.splitlines()] == [1, 2, 3, 4]
    last = cli.melra("workflow", "follow", "c", "--after", 3, "--topic", "token")
    assert last == {
        "offset": 4,
        "topic": "token",
        "nodeId": "say#1",
        "attempt": 1,
        "value": "there\nNext",
    }
    assert not cli.call("workflow", "follow", "c", "--topic", "none").stdout
    assert "no run is 'x'" in cli.error("workflow", "follow", "x")


def test_a_parent_gives_the_code_and_the_commands_of_the_child_that_it_waits_for(cli, app):
    run = app("run", "app.py:boss", "--id", "b", exit=4)
    (middle,) = run["children"]
    assert (run["status"], run["waitsFor"]["childId"]) == ("running", middle["id"])
    clerk = run["next"][0]["workflowId"]
    assert commands(run) == [f"melra workflow send {clerk} word VALUE", "melra workflow resume b"]
    assert cli.inspect(clerk)["parentId"] == middle["id"]
    cli.melra("workflow", "send", clerk, "word", "open-sesame")
    run = app("resume", "b", exit=3)
    cli.melra("workflow", "pause", clerk)
    assert commands(app("resume", "b", exit=5))[0] == f"melra workflow resume {clerk}"
    cli.follow(run, "melra approve")
    app("resume", clerk)
    assert "open-sesame" not in json.dumps(app("resume", "b"))
    assert cli.ledger == ["pay"]
    revealed = cli.inspect("b", "--reveal")["nodes"]["middle.result#1"]
    assert revealed["result"] == {"value": "open-sesame"}
    assert f"run {middle['id'][:8]}" in cli.call("workflow", "graph", "b").stdout


def test_a_childs_approval_and_question_are_asked_at_its_parents_terminal(cli, app, terminal):
    shown = terminal("workflow", "run", "app.py:employer")
    assert "In the child payer" in shown.answer("Approve?", "y")
    shown.answer("Answer (", "yes")
    assert "employer  verified_complete" in shown.finish()
    assert cli.ledger == ["pay"]


def test_a_fork_says_what_it_inherits_and_how_to_repeat_a_change(cli, app):
    (cli.work / "rate").write_text("old")
    app("run", "app.py:order", "--id", "a", "--input", "code=open-sesame")
    (cli.work / "rate").write_text("new")
    assert "It has: code, note#1" in cli.error("workflow", "fork", "a", "--at", "x")
    fork = cli.melra("workflow", "fork", "a", "--at", "rate#1", "--id", "b")
    assert (fork["status"], commands(fork)) == ("planned", ["melra workflow resume b"])
    assert fork["fork"] == {
        "inherited": ["code", "note#1"],
        "inheritedIfSame": ["note#2", "note#3"],
        "needsRepeat": [],
        "repeated": [],
        "runsAgain": ["rate#1"],
    }
    assert fork["nodes"]["note#1"]["inheritedFrom"] == "a"
    assert cli.inspect("a")["forkedAs"] == ["b"]
    assert "open-sesame" not in json.dumps(cli.melra("workflow", "events", "b"))
    stopped = app("resume", "b", exit=5)
    cli.follow(stopped, "cancel")
    again = cli.follow(stopped, "--repeat")
    assert again["forkedFrom"] == {"id": "a", "at": "rate#1", "repeat": ["note#2"]}
    app("resume", again["id"])
    assert cli.ledger == ["first", "old", "last", "new"]


def test_a_run_that_has_continued_as_new_can_be_looked_at_in_every_way(cli, app, terminal):
    app("plan", "app.py:forever", "--id", "f")
    waves = [app("advance", "f") for _ in range(2)]
    first = waves[0]["tasks"][0]["id"]
    assert app("resume", "f", exit=4)["history"] == 2
    earlier = cli.melra("inspect", first, "--reveal")
    assert (len(earlier["receipts"]), earlier["task"]["next"]) == (1, [])
    events = cli.melra("workflow", "events", "f")["events"]
    assert [each["type"] for each in events].count("workflow.continued") == 2
    assert cli.melra("limits", "ticks", "--reveal")["held"] == 0
    page = terminal("workflow", "resume", "f", "--app", "app.py").finish(exit=4)
    assert "continued as new 2 times" in page
    assert "waits for a message on tick" in page
