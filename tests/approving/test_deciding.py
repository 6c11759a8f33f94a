"""What is listed and shown, and what a decision records."""

import getpass
import json
from concurrent.futures import ThreadPoolExecutor
from operator import itemgetter

import pytest

from melra.api import approval_queue
from melra.engine.runtime import Runtime
from melra.engine.settings import Settings
from tests.approving.console import ask, ask_through_a_link, drive, start, status
from tests.support.documents import effect, file, node, request, write
from tests.support.machine import last_task, require

OPERATOR = f"cli:{getpass.getuser()}"


def waiting_run(machine, *nodes):
    return machine.melra("workflow", "resume", machine.plan(*nodes), exit=3)


def texts(shown):
    return {each["name"]: [item["text"] for item in each["items"]] for each in shown["operation"]}


def show(queue, task_id):
    return queue.show_all([task_id])[0]


@pytest.fixture
def open_approval_queue(machine):
    with Runtime(Settings.from_environment(machine.env)) as runtime:
        yield approval_queue.ApprovalQueue(runtime, OPERATOR)


def code_of(outcome):
    return outcome.get("error", {}).get("code")


def test_an_approval_is_an_operators_and_executes_nothing(console):
    machine = console.machine
    task_id = ask(machine, effect("a"))
    outcome = console.verdict(console.sheet(task_id), "approve", reason=" fine ")
    assert outcome["summary"] == f"approved by {OPERATOR}: fine"
    assert (status(machine, task_id), machine.ledger, console.waiting()) == ("planned", [], [])

    driver = console.get(f"tasks/{task_id}/outcome")["driver"]
    _, *words = driver["next"][0]["command"].split()
    approval = machine.melra(*words)["receipt"]["approval"]
    assert (approval["via"], approval["by"], machine.ledger) == ("operator", OPERATOR, ["a"])
    assert driver["kind"] == "by_hand"


def test_a_rejection_fails_its_node_and_keeps_no_secret_of_the_reason(console):
    machine, secret = console.machine, "ghp_" + "a1" * 18
    run = waiting_run(machine, node("a", effect("a")))
    shown = console.sheet(last_task(run, "a"))
    assert (shown["run"], shown["node"]) == (run["id"], "a")
    summary = console.verdict(shown, "reject", reason=f"it has {secret}")["summary"]
    assert summary.startswith(f"rejected by {OPERATOR}: it has ")
    assert secret not in summary
    assert (machine.resume(run["id"], exit=2)["status"], machine.ledger) == ("failed", [])
    listed, alone = console.get("tasks", limit=1)["tasks"][0], console.get(f"tasks/{shown['id']}")
    assert listed["standing"] == alone["standing"] == "rejected"


def test_of_decisions_made_at_once_only_one_is_recorded(console):
    shown = console.sheet(ask(console.machine, effect("a")))
    before = len(console.machine.events())
    with ThreadPoolExecutor() as pool:
        outcomes = pool.map(lambda each: console.verdict(shown, each), ["approve", "reject"] * 3)
    assert [*filter(None, map(code_of, outcomes))] == ["task_not_awaiting_approval"] * 5
    assert len(console.machine.events()) == before + 1


@pytest.mark.parametrize("verdict", ["approve", "reject"])
def test_a_decision_is_bound_to_the_task_as_it_was_shown(console, verdict):
    task_id, change = ask_through_a_link(console.machine)
    shown = console.sheet(task_id)
    other = console.sheet(ask(console.machine, write("link/out")))
    mixed = console.verdict(shown | {"version": other["version"]}, verdict)
    change()
    assert code_of(mixed) == code_of(console.verdict(shown, verdict)) == "approval_id_mismatch"
    again = console.sheet(task_id)
    assert (shown["targets"], again["targets"]) == (["first/out"], ["second/out"])
    assert "error" not in console.verdict(again, verdict)


def test_of_many_each_is_bound_to_its_own_version(console):
    changing, change = ask_through_a_link(console.machine)
    ids = [ask(console.machine, write("a")), changing, ask(console.machine, write("b"))]
    sheets = console.post("approvals/sheets", tasks=ids)["sheets"]
    change()
    versions = {each["id"]: each["version"] for each in sheets} | {"none": "00"}
    outcomes = console.post("approvals/decide", verdict="approve", versions=versions)["outcomes"]
    assert [*map(code_of, outcomes.values())] == [
        None,
        "approval_id_mismatch",
        None,
        "task_not_found",
    ]
    assert console.waiting() == [changing]


def test_a_maps_rows_differ_show_arguments_on_request_and_end_with_their_outcomes(console):
    run_id = start(console.machine, "refunds", exit=3)
    rows = console.post("approvals/list")["tasks"]
    assert sorted(each["node"] for each in rows) == [f"refund#1[{n}]" for n in range(3)]
    assert "A-0" not in json.dumps(rows)
    rows = sorted(
        console.post("approvals/list", withArguments=True)["tasks"], key=itemgetter("node")
    )
    assert [each["gist"] for each in rows] == [f'order="A-{n}" cents=1250' for n in range(3)]
    for row, verdict in zip(rows, ("approve", "approve", "reject"), strict=True):
        console.verdict(row, verdict)
    drive(console.machine, run_id, exit=2)
    finished = console.post("approvals/list")["finished"]
    assert finished[rows[2]["id"]] == {"status": "cancelled", "standing": "rejected"}
    assert [finished[row["id"]]["status"] for row in rows[:2]] == [
        "verified_success",
        "recovery_required",
    ]


def test_losing_its_sandbox_is_a_change_though_the_digest_stays(machine, open_approval_queue):
    require("bwrap", "bubblewrap")
    task_id = ask(machine, effect("a"))
    version = show(open_approval_queue, task_id)["version"]
    machine.policy(sandbox="off", version="2")
    machine.melra("run", "--task", task_id, exit=3)
    outcome = open_approval_queue.decide_all({task_id: version}, "approve", "")[task_id]
    assert "has changed since it was shown" in outcome["error"]["message"]
    assert show(open_approval_queue, task_id)["sandbox"] == "none"


def test_a_decision_made_elsewhere_at_the_last_moment_stands(
    machine, open_approval_queue, monkeypatch
):
    task_id, opened = ask(machine, effect("a")), approval_queue.open_task
    version = show(open_approval_queue, task_id)["version"]

    def open_and_be_overtaken(*arguments, **more):
        stream = opened(*arguments, **more)
        machine.melra("approve", task_id)
        return stream

    monkeypatch.setattr(approval_queue, "open_task", open_and_be_overtaken)
    outcome = open_approval_queue.decide_all({task_id: version}, "reject", "")[task_id]
    assert "no longer awaits approval" in outcome["error"]["message"]
    assert status(machine, task_id) == "planned"


def test_looking_changes_nothing_and_gives_neither_phrase_nor_digest(console):
    task = console.machine.task(effect("a"), exit=3)["task"]
    before = console.machine.events()
    said = json.dumps(
        [
            console.post("approvals/list"),
            console.sheet(task["id"]),
            console.get(f"tasks/{task['id']}"),
        ]
    )
    assert task["id"] in said
    assert task["approval"]["actionDigest"][:12] not in said
    assert console.machine.events() == before


def test_the_list_has_every_workspace_and_mode_but_no_run_that_has_ended(
    machine, open_approval_queue
):
    assert (open_approval_queue.waiting()["tasks"], machine.home.exists()) == ([], False)
    ask(machine, write("a"))
    ended = waiting_run(machine, node("a", write("a")))
    machine.melra("workflow", "abandon", ended["id"], "--reason", "no use")
    (other := machine.root / "other").mkdir()
    machine.env |= {"MELRA_WORKSPACE": str(other), "MELRA_MODE": "enforced"}
    waiting_run(machine, node("a", write("a")))
    listed = [(each["workspace"], each["mode"]) for each in open_approval_queue.waiting()["tasks"]]
    assert listed == [(str(machine.work), "developer"), (str(other), "enforced")]
    assert [each["mode"] for each in open_approval_queue.waiting(str(other))["tasks"]] == [
        "enforced"
    ]
    assert show(open_approval_queue, last_task(ended, "a"))["outcome"]["verdict"] == "withdrawn"


def test_a_long_list_says_that_it_is_cut(machine, open_approval_queue, monkeypatch):
    monkeypatch.setattr(approval_queue, "MAX_LISTED", 2)
    ids = [ask(machine, write(name)) for name in "abc"]
    listing = open_approval_queue.waiting()
    assert ([each["id"] for each in listing["tasks"]], listing["truncated"]) == (ids[1:], True)
    machine.melra("reject", ids[2])
    listing = open_approval_queue.waiting()
    assert ([each["id"] for each in listing["tasks"]], listing["truncated"]) == (ids[:2], False)


def test_a_damaged_task_hides_no_other(machine, open_approval_queue):
    damaged, sound = ask(machine, write("a")), ask(machine, write("b"))
    machine.sql("UPDATE events SET payload = x'00' WHERE stream = ?", damaged)
    first, second = open_approval_queue.waiting()["tasks"]
    assert "is not what was written" in first["error"]
    assert (second["id"], second["targets"]) == (sound, ["b"])


@pytest.mark.parametrize(
    ("asked", "wanted"),
    [
        (file("delete", "a"), {"path": ["a"]}),
        (file("delete", "a", recursive=True), {"path": ["a"], "recursive": ["true"]}),
        (
            file("write", "a", content="aGk=", encoding="base64"),
            {
                "path": ["a"],
                "content": ["aGk="],
                "encoding": ["base64"],
                "content, decoded": ["hi"],
            },
        ),
        (
            file("write", "a", content="/w==", encoding="base64"),
            {"path": ["a"], "content": ["/w=="], "encoding": ["base64"]},
        ),
        (
            request({"kind": "memory", "action": "put", "key": "k", "value": "", "sequence": 0}),
            {"key": ["k"], "value": [""], "sequence": ["0"]},
        ),
        (
            request({"kind": "computer", "action": "click", "target": {"name": "Pay"}}),
            {"target": ['{"name": "Pay"}']},
        ),
    ],
)
def test_only_what_is_at_its_default_is_left_out(machine, open_approval_queue, asked, wanted):
    assert texts(show(open_approval_queue, ask(machine, asked))) == wanted


def test_every_argument_of_a_step_is_shown_with_its_type(machine, open_approval_queue):
    (app := machine.work / "shop.py").write_text(
        "import melra\n"
        "@melra.mutation(approval=True)\n"
        "def pay(count: int, code: str, note: str | None) -> None: ...\n"
    )
    call = {"kind": "python", "action": "call", "function": "pay"}
    asked = request({**call, "kwargs": {"count": 1, "code": "1", "note": None}})
    # In a process of its own, so that the step is not left registered in this one.
    planned = machine.melra("run", "--app", app, exit=3, input=json.dumps(asked))
    task_id = planned["task"]["id"]
    shown = {
        each["name"]: each["items"] for each in show(open_approval_queue, task_id)["operation"]
    }
    assert [shown[f"argument {name}"] for name in ("count", "code", "note")] == [
        [{"text": "1", "isJson": True}],
        [{"text": "1", "isJson": False}],
        [{"text": "null", "isJson": True}],
    ]


def test_the_sheet_says_that_a_move_would_replace_a_file(console):
    (console.machine.work / "b").touch()
    shown = console.sheet(ask(console.machine, file("move", "a", destination="b")))
    assert (shown["effect"], shown["traits"]) == ("destructive", ["replaces-existing-file"])
