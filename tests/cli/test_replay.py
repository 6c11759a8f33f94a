import hashlib
import json
import shlex
import sys

import pytest

from melra.log.home import HOST_FILE
from tests.support.documents import info, node
from tests.support.machine import Machine

HEAD = """
import asyncio, sys
import melra

def mark(word):
    with open("ledger", "a") as ledger:
        ledger.write(f"{word}\\n")

@melra.mutation
def charge(n: int = 0) -> int:
    mark("charge"); return n

@melra.mutation
async def pay(n: int) -> None: mark("pay")

@melra.mutation
async def screen() -> None: mark("screen")

@melra.read
async def peek() -> None: mark("peek")

@melra.read
def look() -> None: mark("look")
"""
FLOWS = """
@melra.workflow
def plain(token: str) -> None:
    melra.emit("phase", "begun")
    pass  # plain
    charge(1)
    melra.ask("Go?", name="go")

@melra.workflow
async def gathered() -> None:
    await asyncio.sleep(0.001)
    pass  # gathered
    await asyncio.gather(pay(1), pay(2))
    await asyncio.wait_for(melra.receive("go"), 9999)

@melra.workflow
def mapped() -> None:
    charge.map([1, 2, 3])
    melra.sleep(9999)

@melra.workflow
async def item(n: int) -> None:
    await pay(n)
    await melra.ask("Go?", name="go")

@melra.workflow
async def crowded() -> None:
    await item.map([1, 2, 3], concurrency=1)

@melra.workflow
def effectful() -> None:
    melra.effect({"goal": "look", "operation": {"kind": "system", "action": "info"}})
    melra.spawn(later, 1).result()

@melra.workflow
def later(n: int) -> None:
    melra.receive("go")

class Till:
    @melra.workflow
    def close(self) -> None:
        charge(7)
        melra.ask("Go?", name="go")

till = Till()
"""
BEGIN = """
import app, melra
with melra.Engine() as engine:
    engine.run(app.plain, "hunter2-hunter2", run_id="plain")
    engine.run(app.plain, "other", run_id="paused"); engine.pause("paused")
    engine.run(app.gathered, run_id="gathered")
    engine.run(app.crowded, run_id="crowded")
    engine.enqueue(app.crowded, run_id="unbegun")
    engine.run(app.effectful, run_id="effectful")
    engine.run(app.till.close, run_id="method")
    engine.enqueue(app.later, 5, run_id="queued")
    engine.enqueue("app:later", 5, run_id="named")
    engine.enqueue("elsewhere:job", run_id="foreign")
"""
OURS = 11


def release(machine, folder, *changes, name="app.py"):
    source = HEAD + FLOWS
    for old, new in changes:
        assert old in source
        source = source.replace(old, new)
    (path := machine.work / folder / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(source)
    return str(path)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    machine = Machine(tmp_path_factory.mktemp("shop"))
    release(machine, "releases/1")
    (begin := machine.work / "releases/1/begin.py").write_text(BEGIN)
    done = machine.call(program=[sys.executable, str(begin)])
    assert done.returncode == 0, done.stderr
    machine.melra("workflow", "run", "releases/1/app.py:mapped", "--id", "mapped", "--no-wait")
    machine.plan(node("a", info()))
    yield machine
    machine.close()


def replay(shop, app, *flags, exit=0):
    before = shop.ledger
    report = shop.melra("workflow", "replay", "--app", app, *flags, exit=exit)
    assert shop.ledger == before
    return report


def found(report):
    return {run["id"]: (run["outcome"], run["reason"]) for run in report["workflows"]}


def files(*folders):
    paths = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in paths}


def test_unchanged_code_passes_and_nothing_is_written(shop):
    app = release(shop, "releases/2")
    shop.env.pop("PYTHONDONTWRITEBYTECODE", None)
    before = files(shop.home, shop.work)
    report = replay(shop, app)
    assert files(shop.home, shop.work) == before
    assert (report["passed"], report["workflows"]) == (OURS, [])
    assert report["otherApps"] == [{"source": "elsewhere:job", "runs": 1}]
    old, new = (str(shop.work / "releases" / each) for each in "12")
    assert [shlex.split(each["command"])[2:] for each in report["next"]] == [["move", old, new]]


def test_each_way_to_break_a_run_is_found_and_stops_no_other(shop):
    app = release(
        shop,
        "releases/3",
        ("pass  # plain", "print('noise'); raise ValueError(token + ' is bad')"),
        ("pass  # gathered", "await screen()"),
        ("charge.map([1, 2, 3])", "charge.map([1, 3, 2])"),
        ("await pay(n)", "sys.exit(0)"),
        ("def later(n: int)", "def later(n: int, added: str)"),
        ("def effectful", "def renamed"),
        ("charge(7)", "charge(8)"),
    )
    report = replay(shop, app, exit=2)
    reasons = {name: why for name, (outcome, why) in found(report).items() if outcome == "failed"}
    assert "hunter2" not in json.dumps(report)
    for name, words in {
        "plain": "[redacted] is bad",
        "paused": "other is bad",
        "gathered": "screen#1 is a new mutation",
        "mapped": "a different argument `n`",
        "crowded": "SystemExit",
        "queued": "added",
        "named": "added",
        "effectful": "no workflow named 'effectful'",
        "method": "a different argument `n`",
    }.items():
        assert words in reasons[name], name
    assert set(found(replay(shop, app, "--name", "plain", exit=2))) == {"plain", "paused"}
    assert set(found(replay(shop, app, "mapped", "foreign", exit=2))) == {"mapped", "foreign"}


def test_what_cannot_be_checked_is_told_and_is_no_failure(shop):
    reads = ("pass  # plain", "look()"), ("pass  # gathered", "await peek()")
    report = found(replay(shop, release(shop, "releases/4", *reads, ("till = Till()", ""))))
    assert {outcome for outcome, _ in report.values()} == {"unchecked"}
    assert "is a method" in report.pop("method")[1]
    assert set(report) == {"plain", "paused", "gathered"}
    for _, why in report.values():
        assert "could not be checked beyond" in why
        assert "#1 was recorded, and not reached" in why


def test_another_apps_runs_are_skipped_and_an_emptied_apps_fail(shop):
    report = replay(shop, release(shop, "blog", name="posts.py"))
    assert (report["skipped"], report["passed"], report["failed"]) == (OURS + 1, 0, 0)
    # Nothing but the other runs of its file shows that this one is the app's.
    renamed = release(shop, "next", ("def crowded", "def renamed"))
    assert set(found(replay(shop, renamed, exit=2))) == {"crowded", "unbegun"}
    emptied = release(shop, "releases/5", (HEAD + FLOWS, ""))
    assert replay(shop, emptied, exit=2)["failed"] == OURS


@pytest.mark.both_stores
def test_a_suspended_run_fails_until_its_bug_is_mended_and_stays_suspended(tmp_path, database):
    machine = Machine(tmp_path, database)
    app = release(machine, ".", ("pass  # plain", "typo"))
    machine.error("workflow", "run", "app.py:plain", "--set", "token=t", "--id", "bug")
    (run,) = replay(machine, app, exit=2)["workflows"]
    assert (run["status"], run["code"]) == ("suspended", "workflow_bug")
    report = replay(machine, release(machine, "."))
    assert (report["passed"], report["next"]) == (1, [])
    assert machine.inspect("bug")["status"] == "suspended"
    if database:  # A build machine has the key, and must not become one of the store's hosts.
        (machine.home / HOST_FILE).unlink()
        assert replay(machine, release(machine, "elsewhere"))["passed"] == 1
        assert not (machine.home / HOST_FILE).exists()


def test_it_makes_no_home_and_needs_an_app(cli):
    (cli.work / "nothing_to_replay.py").write_text("")
    assert cli.melra("workflow", "replay", "--app", "nothing_to_replay.py")["passed"] == 0
    assert not cli.home.exists()
    assert "--app FILE" in cli.error("workflow", "replay")
    assert "no run is 'x'" in cli.error("workflow", "replay", "x", "--app", "nothing_to_replay.py")
