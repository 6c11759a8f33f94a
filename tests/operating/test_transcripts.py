"""What each attempt logged, and its traceback: kept, sealed, bounded and masked."""

import asyncio
import contextvars
import json
import logging
import threading

import pytest

import melra
from melra.effects import transcript
from melra.errors import StoreError
from melra.log.projections import transcripts_of
from melra.log.sqlite.writes import Queries
from tests.cli.terminal import Terminal
from tests.pipeline.world import RUN, Declined, World
from tests.support.machine import last_task, until

CARD = "4242-4242-4242-4242"
log = logging.getLogger("tests.shop")
log.setLevel(logging.INFO)

APP = """\
import logging, os, time
import melra

log = logging.getLogger("shop")

@melra.mutation
def hang(card: str) -> None:
    logging.info("on the root")
    log.debug("not kept")
    log.info("sending %s", card)
    log.warning("slow\\n\\x1b[2Jvery")
    logging.getLogger("httpx").info("POST https://hooks.example/T000/B000")
    if os.fork() == 0:
        log.info("in a child")
        os._exit(0)
    os.wait()
    log.info("sent")
    time.sleep(100)

@melra.workflow
def hanging(card: str) -> None:
    hang(card)

@melra.read
def use(token: str) -> None:
    log.info("using %s", token)
    raise ValueError(token)
"""


def logs(machine, *args, run=RUN):
    done = machine.call("workflow", "logs", run, *args, "--json")
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def said(machine, *args, **options):
    lines = logs(machine, *args, **options)
    return [(x["nodeId"], x["attempt"], x["text"]) for x in lines if x["stream"] == "log"]


def attempts(machine, node, *flags):
    return machine.melra("inspect", last_task(machine.inspect(RUN), node), *flags)["attempts"]


@pytest.mark.both_stores
@pytest.mark.parametrize("is_async", [False, True])
def test_each_attempt_keeps_its_own_lines_and_traceback(world, machine, is_async):
    def fetch(card):
        log.info("try %d for %s", melra.current().attempt, card)
        try:
            {}["missing"]
        except KeyError as cause:
            raise Declined(f"{card} was refused") from cause

    async def fetch_async(card):
        await asyncio.to_thread(fetch, card)

    step = melra.read(name="fetch", retries=1, backoff=0.001)(fetch_async if is_async else fetch)

    async def body(card):
        await step(card)

    world.failure(body if is_async else lambda card: step(card), CARD)

    first, second = attempts(machine, "fetch#1")
    for number, attempt in enumerate((first, second), 1):
        ((line,), traceback) = attempt["log"], attempt["traceback"]
        assert (attempt["attempt"], line["level"], line["logger"]) == (number, "INFO", log.name)
        assert line["message"] == f"try {number} for [redacted]"
        assert '{}["missing"]' in traceback
        assert "the direct cause" in traceback
        assert traceback.endswith("Declined: [redacted] was refused")
        assert "/melra/" not in traceback
    assert machine.inspect(RUN)["nodes"]["fetch#1"]["traceback"] == second["traceback"]
    assert CARD not in json.dumps([machine.inspect(RUN), logs(machine)])
    assert said(machine, "--reveal") == [("fetch#1", n, f"try {n} for {CARD}") for n in (1, 2)]
    assert attempts(machine, "fetch#1", "--reveal")[0]["traceback"].endswith(f"{CARD} was refused")
    assert all(b"refused" not in row for (row,) in machine.sql("SELECT payload FROM events"))


def test_a_result_and_an_earlier_historys_values_are_masked(world, machine):
    @melra.read
    def issue(number):
        log.info("issued ticket-number-%d", number)
        return f"ticket-number-{number}"

    @melra.workflow
    def issuing(number):
        issue(number)
        if number < 4:
            melra.continue_as_new(number + 1)

    world.run(issuing, 1)
    assert said(machine) == [("issue#1", 1, "issued [redacted]")] * 4
    assert said(machine, "--reveal")[0][2] == "issued ticket-number-1"


def test_large_arguments_and_values_of_several_lines_in_groups_are_masked(world, machine):
    @melra.read
    def look(order):
        log.info("for %s", order["email"])

    @melra.read(retries=0)
    def send(address):
        raise ExceptionGroup("sending", [Declined(address)])

    def body():
        look({"email": "jane.roe@example.com", "notes": "n" * 5000})
        send("Jane Roe\n1 High Street")

    world.failure(body)
    assert said(machine) == [("look#1", 1, "for [redacted]")]
    assert "Street" not in json.dumps(logs(machine, "send#1"))
    assert "Street" in json.dumps(logs(machine, "send#1", "--reveal"))


def test_what_a_step_has_left_behind_is_not_heard(world, machine, caplog):
    left = []
    step = melra.read(name="leave")(lambda: left.append(contextvars.copy_context()))

    def body():
        step()
        left[0].run(log.info, "for another run")
        step()

    world.run(body)
    assert (said(machine), caplog.records[-1].melra_run_id) == ([], None)


def test_a_check_that_is_asked_again_keeps_little(world, machine):
    def find(item):
        for _ in range(200):
            log.info("x" * 100)
        return melra.Unknown("down")

    pay = world.step("pay", check=find, raises={"pay": Declined("lost")})
    world.parked(lambda: pay())
    assert len(said(machine)) == 200
    world.parked(lambda: pay())
    assert 200 < len(said(machine)) < 250


@pytest.mark.parametrize("is_flushed", [False, True])
def test_lines_that_find_no_room_cost_no_outcome_and_no_later_mask(
    world, machine, monkeypatch, is_flushed
):
    refused, append = [], Queries.append

    def append_unless_long(writer, rows):
        if any(len(row.payload) > 10_000 for row in rows):
            refused.append(rows)
            raise StoreError("store_full", "the disk is full")
        append(writer, rows)

    @melra.mutation
    def pay(card):
        log.info("x" * 15_000)
        if is_flushed:
            until(lambda: refused)
            world.engine.get(RUN)  # It waits for that commit to be over.
            log.info("paid with %s", card)
        return world.do("pay")

    monkeypatch.setattr(Queries, "append", append_unless_long)
    assert world.run(lambda card: pay(card), CARD).result == "pay"
    assert (world.effects, len(refused)) == (["pay"], 1)
    assert said(machine) == [("pay#1", 1, "paid with [redacted]")] * is_flushed


def test_a_fault_in_keeping_them_costs_no_outcome(world, monkeypatch):
    monkeypatch.setattr(transcript.Transcript, "finish", lambda *_: {}["a bug"])
    pay = melra.mutation(name="pay")(lambda: log.info("paying") or world.do("pay"))
    assert (world.run(lambda: pay()).result, world.effects) == ("pay", ["pay"])


def test_a_replay_keeps_nothing_twice_and_a_bodys_lines_are_only_labelled(world, machine, caplog):
    step = melra.mutation(name="ship")(lambda: log.info("shipping"))

    def body():
        log.info("in the body")
        step()
        melra.ask("Go on?")

    assert world.run(body).status == "awaiting_input"
    world.answer()
    world.run(body)
    log.info("outside")

    assert said(machine) == [("ship#1", 1, "shipping")]
    ours = [each for each in caplog.records if each.name == log.name]
    assert [(r.melra_run_id, r.melra_node_id, r.melra_attempt) for r in ours] == [
        (RUN, None, None),
        (RUN, "ship#1", 1),
        (RUN, None, None),
        (None, None, None),
    ]


def test_the_items_of_a_map_keep_their_lines_apart(world, machine):
    together = threading.Barrier(8)

    @melra.read
    def work(item):
        together.wait()
        log.info("item %d", item)

    world.run(lambda: work.map(range(8), concurrency=8))
    nodes = [name for name in machine.inspect(RUN)["nodes"] if "work" in name]
    assert len(nodes) == 8
    for name in nodes:
        item = machine.inspect(RUN, "--reveal")["nodes"][name]["request"]["operation"]["kwargs"]
        assert said(machine, name) == [(name, 1, f"item {item['item']}")]


def test_doubt_keeps_the_steps_traceback_and_its_checks(world, machine):
    def find(item):
        log.info("looking")
        raise OSError("the provider is down")

    world.parked(lambda: world.step("pay", check=find, raises={"pay": Declined("lost")})())
    step, check = attempts(machine, "pay#1")
    assert step["traceback"].endswith("Declined: lost")
    assert (check["isCheck"], check["log"][0]["message"]) == (True, "looking")
    assert check["traceback"].endswith("OSError: the provider is down")
    assert machine.inspect(RUN)["nodes"]["pay#1"]["traceback"] == step["traceback"]


def test_a_timeout_says_where_the_step_was_and_its_late_lines_are_kept(world, machine):
    go = threading.Event()

    @melra.mutation(timeout=0.2)
    def stuck():
        go.wait()
        log.info("landed after all")

    @melra.read(timeout=0.2, retries=0)
    async def waiting():
        await asyncio.Event().wait()

    async def body():
        with pytest.raises(melra.TimedOut):
            await waiting()
        stuck()

    world.parked(body)
    assert "await asyncio.Event().wait()" in attempts(machine, "waiting#1")[0]["traceback"]
    assert "go.wait()" in attempts(machine, "stuck#1")[0]["traceback"]
    go.set()
    assert until(lambda: said(machine)) == [("stuck#1", 1, "landed after all")]


def test_a_bug_in_a_body_keeps_its_traceback_until_it_is_mended(world, machine):
    world.raises(KeyError, lambda card: {}[card], CARD)
    assert machine.inspect(RUN)["traceback"].endswith("KeyError: '[redacted]'")
    assert {(x["nodeId"], x["stream"]) for x in logs(machine)} == {(None, "traceback")}
    world.run(lambda card: None, CARD)
    assert "traceback" not in machine.inspect(RUN)


def test_a_flood_keeps_its_beginning_its_end_and_its_traceback(world, machine, monkeypatch):
    monkeypatch.setattr(transcript, "KEPT_CHARS", 20_000)

    def recurse(depth):
        return other(depth - 1) if depth else int("x" * 100_000)

    def other(depth):
        return recurse(depth)

    @melra.read(retries=0)
    def flood():
        for number in range(1000):
            log.info("%03d", number)
        log.info("y" * 100_000)
        recurse(300)

    world.failure(lambda: flood())
    (attempt,) = attempts(machine, "flood#1")
    *lines, long = (line["message"] for line in attempt["log"])
    (at,) = (n for n, line in enumerate(attempt["log"]) if line["level"] == "note")
    head, tail = lines[:at], lines[at + 1 :]
    assert (head[0], tail[-1], len(long)) == ("000", "999", transcript.MAX_PART_CHARS + 3)
    assert lines[at] == f"{1000 - len(head) - len(tail)} of its lines are left out here"
    assert len(lines) < 400
    assert attempt["traceback"].startswith("...\n")
    assert attempt["traceback"].count("File") < transcript.MAX_PARTS
    assert "ValueError: invalid literal" in attempt["traceback"]


def test_a_line_that_cannot_be_formatted_or_stored_fails_nothing(world, machine, monkeypatch):
    monkeypatch.setattr(log, "propagate", False)

    class Hostile(Exception):
        def __getattr__(self, name):
            raise KeyError(name)

    @melra.read
    def odd():
        log.info("%d", "not a number")
        log.info("half \udc80 a pair", extra={"run_id": "the caller's own"})
        log.info("failed", exc_info=Hostile())
        return "done"

    assert world.run(lambda: odd()).result == "done"
    assert [text for *_, text in said(machine)][:2] == ["half \\udc80 a pair", "failed"]


@pytest.mark.both_stores
def test_lines_outlive_a_kill_and_go_with_their_run(machine):
    (machine.work / "shop.py").write_text(APP)
    process = machine.spawn(
        "workflow", "run", "shop.py:hanging", "--id", RUN, "--set", f"card={CARD}"
    )
    lead, escaped = process.stderr.readline(), process.stderr.readline()
    assert lead.endswith(f"Z {RUN} hang#1 attempt 1 WARNING shop: slow\n")
    assert escaped.endswith(" WARNING shop: \\x1b[2Jvery\n")
    until(lambda: ("hang#1", 1, "sent") in said(machine))
    process.kill()
    process.communicate()

    texts = [text for *_, text in said(machine)]
    assert texts == ["on the root", "sending [redacted]", "slow", "\x1b[2Jvery", "sent"]
    assert "\x1b" not in machine.call("workflow", "logs", RUN).stdout
    machine.melra("workflow", "abandon", RUN, "--reason", "gone")
    assert machine.melra("log", "verify")["ok"]


@pytest.mark.both_stores
def test_a_prune_takes_them_too(world, machine):
    world.run(lambda: melra.read(name="say")(lambda: log.info("hello"))())
    count = "SELECT count(*) FROM events WHERE stream = ?", transcripts_of(RUN)
    assert machine.sql(*count) != [(0,)]
    machine.melra("log", "prune", "--older-than", "0s")
    assert machine.sql(*count) == [(0,)]


def test_damage_to_them_is_said_and_holds_nothing_up(machine):
    with machine.engine() as engine:
        world = World(engine)
        step = melra.read(name="say")(lambda: log.info("hello"))

        def body():
            step()
            melra.ask("Go on?")
            step()

        assert world.run(body).status == "awaiting_input"
    machine.sql("UPDATE events SET payload = x'0200' WHERE stream = ?", transcripts_of(RUN))
    with machine.engine() as engine:
        (world := World(engine)).answer()
        assert world.run(body).status == "verified_complete"
    assert "the rest of its log is damaged" in machine.call("workflow", "logs", RUN).stderr


def test_a_definitions_secret_is_not_stored_and_its_step_is_shown_in_a_terminal(machine):
    (machine.work / "shop.py").write_text(APP)
    (machine.work / "flow.yaml").write_text(
        "name: using\nsecrets: [TOKEN]\nsteps:\n"
        "  - {id: first, run: echo printed}\n"
        "  - {id: used, call: use, with: {token: '${{ secrets.TOKEN }}'}}\n"
    )
    machine.env["TOKEN"] = "horse-battery"
    process = machine.spawn(
        "workflow", "run", "flow.yaml", "--id", RUN, "--app", "shop.py", "--yes"
    )
    assert process.wait() == 2, process.communicate()
    del machine.env["TOKEN"]

    texts = [line["text"] for line in logs(machine, "--reveal")]
    assert texts[:2] == ["printed", "using [redacted]"]
    assert texts[-1] == "ValueError: [redacted]"
    for command in (
        ["workflow", "inspect", RUN],
        ["inspect", last_task(machine.inspect(RUN), "used")],
    ):
        terminal = Terminal(machine, command, 100)
        terminal.expect("│     raise ValueError(token)")
        terminal.close()
