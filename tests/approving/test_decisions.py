"""Every decision but an approval: what it records, and when it is refused."""

import getpass
import json
from contextlib import closing
from functools import partial

import pytest

import melra
from melra.api import desk
from melra.engine.runtime import Runtime
from melra.engine.settings import Settings
from tests.approving.console import Console, drive, refusal, run_anew, start, status
from tests.engine.harness import QuickMachine
from tests.support.documents import (
    command,
    definition,
    effect,
    file,
    info,
    node,
    typed,
    undo,
    write,
)
from tests.support.machine import last_task, until
from tests.support.postgres import PASSWORD

OPERATOR = f"cli:{getpass.getuser()}"
QUESTION = typed("q", "human_input", prompt="Go on?", choices=["yes", "no"])
OUTDATED, CLOSED = (409, "decision_outdated"), (409, "decision_closed")


def events_since(console, run_id, after):
    events = console.get(f"workflows/{run_id}/events", after=after)["events"]
    return [(each["type"], each["data"]) for each in events]


@pytest.mark.parametrize(
    ("kind", "subject", "given", "words"),
    [
        ("pause", {}, {}, ["pause"]),
        ("cancel", {}, {}, ["cancel"]),
        ("answer", {"node": "q"}, {"answer": "yes"}, ["resume", "--input", "q=yes"]),
    ],
)
def test_it_records_what_the_command_does(console, kind, subject, given, words):
    machine, recorded = console.machine, []
    for is_by_command in (False, True):
        run = run_anew(machine, QUESTION, node("a", effect("a"), "q"), exit=4)
        if is_by_command:
            machine.call("workflow", words[0], run["id"], *words[1:])
        else:
            console.decide(kind, given, run=run["id"], **subject)
        events = events_since(console, run["id"], run["stateVersion"])
        recorded.append([each for each in events if not each[0].startswith("owner.")])
    ours, its = recorded
    assert (ours[0][1]["by"], ours, machine.ledger) == (OPERATOR, its[: len(ours)], [])


def test_doubt_is_shown_whole_resolved_once_and_left_to_a_driver(console):
    machine = console.machine
    run_id = start(machine, "checkout", exit=2)
    task_id = last_task(machine.inspect(run_id), "charge#1")
    assert (
        console.offers(run=run_id, node="charge#1") == console.offers(task=task_id) == ["resolve"]
    )
    assert "lovelace" not in json.dumps([console.get(f"tasks/{task_id}"), console.get("waits")])
    shown, resolve = console.look_at("resolve", task=task_id)
    assert "'ada lovelace'" in json.dumps(shown["operation"])
    assert shown["stepKey"] == machine.melra("inspect", task_id)["task"]["stepKey"]
    assert shown["attempts"][0]["log"][0]["message"] == "calling the gateway"
    assert (shown["driver"]["kind"], shown["driver"]["code"]) == (
        "no_worker",
        [f"{machine.work}/shop.py"],
    )

    assert resolve(resolution="applied", result="{").status_code == 400
    assert refusal(resolve(resolution="failed", result="1")) == (400, "request_invalid")
    assert resolve(resolution="applied", result='"ch_1"', reason="seen").is_success
    assert refusal(resolve(resolution="applied", result='"ch_2"')) == CLOSED
    assert machine.melra("inspect", task_id)["receipts"][-1]["resolvedBy"] == OPERATOR
    assert (drive(machine, run_id)["outputs"], machine.ledger) == ({"result": "ch_1"}, ["charge"])
    assert str(console.process.pid) not in (machine.work / "imports").read_text().split()


def test_an_answer_that_did_not_fit_is_not_complete_and_can_be_given_again(console):
    machine = console.machine
    run_id = start(machine, "restock", exit=4)
    _, answer = console.look_at("answer", run=run_id, node="cups")
    assert answer(answer="a dozen").is_success
    machine.error("workflow", "resume", run_id, "--app", "shop.py", input="")
    (wait,) = [it for it in console.get("waits")["waits"] if it.get("workflowId") == run_id]
    assert (wait["kind"], wait["standing"]) == ("question", "answer_unfit")
    assert refusal(answer(answer="12")) == OUTDATED
    console.decide("answer", {"answer": "12"}, run=run_id, node="cups")
    assert machine.inspect(run_id)["status"] == "running"
    assert drive(machine, run_id)["outputs"] == {"result": 12}
    (result,) = console.get(f"workflows/{run_id}/revealed")["result"]
    assert result["items"] == [{"text": "12", "isJson": True}]


def test_a_message_is_delivered_once_to_the_node_that_was_shown_waiting(console):
    run_id = start(console.machine, "chat", exit=4)
    (node_id,) = console.machine.inspect(run_id)["nodes"]
    shown, send = console.look_at("send", run=run_id, node=node_id)
    assert shown["topics"] == ["say"]
    assert "is not JSON" in send(topic="say", value="{", isJson=True).json()["error"]["message"]
    assert send(topic="say", value="[1]", isJson=True, key="k").json()["isRepeat"] is False
    assert refusal(send(topic="say", value="again")) == CLOSED
    assert console.decide("send", {"topic": "say", "key": "k"}, run=run_id)["isRepeat"] is True
    assert drive(console.machine, run_id)["outputs"] == {"result": [1]}


def test_a_verdict_settles_its_task(console):
    judged = file("write", "a.md", {"type": "semantic", "question": "Is it fair?"}, content="Yes.")
    asking = console.machine.call("run", "--request", console.machine.save(judged), "--yes")
    task_id = json.loads(asking.stdout)["task"]["id"]
    shown, judge = console.look_at("judge", task=task_id)
    (question,) = shown["judgements"]
    assert judge(judgement=question["judgementId"], verdict="yes").is_success
    assert (question["question"], status(console.machine, task_id)) == (
        "Is it fair?",
        "verified_success",
    )


def test_a_retry_runs_nothing_and_repeats_only_what_was_ticked(console):
    machine = console.machine
    run_id = run_anew(machine, node("a", effect("a")), node("b", effect("b", exit=1), "a"), exit=2)[
        "id"
    ]
    shown, retry = console.look_at("retry", run=run_id)
    assert (console.offers(run=run_id), shown["repeatable"]["names"]) == (["retry"], ["b"])
    assert refusal(retry(repeat=["a"])) == (400, "task_not_repeatable")
    assert (retry(repeat=["b"]).is_success, machine.ledger) == (True, ["a", "b"])
    machine.resume(run_id, exit=2)
    assert (machine.ledger, refusal(retry(repeat=["b"]))) == (["a", "b", "b"], OUTDATED)


def test_a_fork_is_rehearsed_without_a_trace_and_made_once(console):
    machine = console.machine
    nodes = node("a", effect("a")), node("b", info(), "a"), node("c", effect("c"), "b")
    run_id, before = run_anew(machine, *nodes)["id"], len(machine.events())
    shown, fork = console.look_at("fork", run=run_id, node="b")
    shares = [shown[each]["names"] for each in ("inherited", "runsAgain", "inheritedIfSame")]
    assert (shares, len(machine.events())) == ([["a"], ["b"], ["c"]], before)
    fork_id = fork(repeat=["c"]).json()["run"]
    assert (refusal(fork(repeat=["c"])), machine.ledger) == (OUTDATED, ["a", "c"])
    assert "workflow resume" in console.get(f"workflows/{fork_id}/outcome")["next"][0]["command"]
    machine.resume(fork_id)
    assert machine.ledger == ["a", "c", "c"]


def test_a_forks_needs_must_be_allowed_again(console):
    machine = console.machine
    path = machine.save(definition(node("a", command("id")), needs={"commands": ["id"]}))
    run_id = machine.melra("workflow", "run", path, "--yes", "--allow-needs")["id"]
    shown, fork = console.look_at("fork", run=run_id, node="a")
    assert (len(shown["needs"]), refusal(fork())) == (1, (400, "needs_not_allowed"))
    assert fork(allowsNeeds=True).is_success


def test_a_halt_is_lifted_and_a_cancel_leaves_its_undoing_to_a_driver(console):
    machine = console.machine
    run_id = run_anew(
        machine, node("a", effect("a")), undo("a"), QUESTION | {"dependsOn": ["a"]}, exit=4
    )["id"]
    _, stale_cancel = console.look_at("cancel", run=run_id)
    console.decide("pause", run=run_id)
    assert (console.offers(run=run_id), refusal(stale_cancel())) == (["resume", "cancel"], OUTDATED)
    console.decide("resume", run=run_id)
    shown, cancel = console.look_at("cancel", run=run_id)
    assert (shown["status"], shown["undoable"]["names"]) == ("awaiting_input", ["a"])
    assert (cancel(compensate=True).is_success, machine.ledger) == (True, ["a"])
    assert console.get(f"workflows/{run_id}/outcome")["driver"]["kind"] == "no_worker"
    assert (machine.resume(run_id, exit=2)["status"], machine.ledger) == (
        "cancelled",
        ["a", "undo-a"],
    )


def test_a_version_is_good_for_one_decision_on_one_thing(console):
    one, other = (run_anew(console.machine, QUESTION, exit=4)["id"] for _ in range(2))
    _, pause = console.look_at("pause", run=one)
    assert refusal(pause(run=other)) == refusal(pause(kind="cancel")) == OUTDATED
    assert refusal(pause(kind="approve")) == (400, "request_invalid")
    assert refusal(pause(node="q")) == refusal(pause(kind="resume")) == CLOSED
    assert refusal(pause(run="none")) == (404, "workflow_not_found")
    assert {console.machine.inspect(each)["status"] for each in (one, other)} == {"awaiting_input"}


def test_what_comes_between_the_look_and_the_commit_refuses_the_decision(machine, monkeypatch):
    run_id, opened = run_anew(machine, QUESTION, exit=4)["id"], desk.open_run

    def open_and_be_overtaken(*arguments):
        stream = opened(*arguments)
        machine.melra("workflow", "pause", run_id)
        return stream

    with Runtime(Settings.from_environment(machine.env)) as runtime:
        its_desk = desk.Desk(runtime, OPERATOR)
        version = its_desk.show(desk.Kind.CANCEL, run_id, None, None)["version"]
        monkeypatch.setattr(desk, "open_run", open_and_be_overtaken)
        with pytest.raises(melra.MelraError, match="has changed since it was shown"):
            its_desk.decide(desk.Cancel(version=version, run=run_id))
    assert machine.inspect(run_id)["status"] == "paused"


def test_every_workspace_is_shown_and_a_list_can_be_narrowed_to_one(console, monkeypatch):
    machine = console.machine
    here = run_anew(machine, QUESTION, exit=4)["id"]
    (other := machine.root / "other").mkdir()
    monkeypatch.setitem(machine.env, "MELRA_WORKSPACE", str(other))
    there = run_anew(machine, QUESTION, exit=4)["id"]
    assert console.get("workspaces")["workspaces"] == [str(other), str(machine.work)]
    newest = [(it["id"], it["workspace"]) for it in console.get("workflows", limit=2)["workflows"]]
    assert newest == [(there, str(other)), (here, str(machine.work))]
    narrowed = partial(console.get, workspace=str(other))
    assert [each["workflowId"] for each in narrowed("waits")["waits"]] == [there]
    assert narrowed("counts", of="workflows")["counts"] == {"awaiting_input": 1}


SECRETIVE = """\
import melra, pydantic

@melra.mutation(approval=True)
def log_in(password: pydantic.SecretStr) -> pydantic.SecretStr:
    return password

@melra.workflow
def session(password: pydantic.SecretStr) -> pydantic.SecretStr:
    return log_in(password)
"""


def test_a_value_with_the_type_of_a_secret_is_never_revealed(console):
    machine = console.machine
    (machine.work / "secretive.py").write_text(SECRETIVE)
    flags = ("secretive.py:session", "--set", "password=open-sesame")
    run = machine.melra("workflow", "run", *flags, exit=3, input="")
    task_id = last_task(run, "log_in#1")
    said = [console.post("approvals/list", withArguments=True), console.sheet(task_id)]
    machine.melra("workflow", "resume", run["id"], "--yes", "--app", "secretive.py", input="")
    said += [console.get(f"{it}/revealed") for it in (f"tasks/{task_id}", f"workflows/{run['id']}")]
    assert all("password" in it and "sesame" not in it for it in map(json.dumps, said))


@pytest.mark.long
def test_a_question_whose_time_is_up_takes_no_answer(console):
    run_id = run_anew(console.machine, QUESTION | {"timeoutMs": 1500}, exit=4)["id"]
    _, answer = console.look_at("answer", run=run_id, node="q")
    until(lambda: not console.offers(run=run_id, node="q"))
    assert refusal(answer(answer="yes")) == CLOSED


def test_a_lost_result_and_a_failed_undoing_are_resolved_too(console):
    machine = console.machine
    failing = (
        node("a", effect("a")),
        undo("a", effect("undo", exit=1)),
        node("b", effect("b", exit=1), "a"),
    )
    run = run_anew(machine, *failing, exit=2)
    shown, resolve = console.look_at("resolve", task=last_task(run, "undo-a"))
    assert (shown["trouble"], resolve(resolution="failed").is_success) == ("undoing", True)

    needing = node("d", write("out", "${{ nodes.c.result.stdout }}"), "c")
    run_id, task_id = machine.parked(node("c", effect("c")), needing)
    console.decide("resolve", {"resolution": "applied"}, task=task_id)
    machine.resume(run_id, exit=2)
    assert console.offers(run=run_id, node="d") == console.offers(task=task_id) == ["resolve"]
    shown, resolve = console.look_at("resolve", task=task_id)
    assert resolve(resolution="applied", result='{"stdout": "found"}').is_success
    machine.resume(run_id)
    assert (shown["trouble"], (machine.work / "out").read_text()) == ("result", "found")


@pytest.mark.long
@pytest.mark.both_stores
def test_on_either_store_a_worker_goes_on_with_what_is_decided(tmp_path, database):
    with closing(QuickMachine(tmp_path, database)) as machine:
        console = Console(machine).enter()
        run = machine.melra(
            "workflow",
            "run",
            machine.save(definition(QUESTION, node("a", effect("a"), "q"))),
            exit=4,
        )
        console.decide("answer", {"answer": "yes"}, run=run["id"], node="q")
        (stall,) = until(lambda: console.get("waits", kind="stall")["waits"])
        assert (stall["driver"]["kind"], stall["workspace"]) == ("no_worker", str(machine.work))
        worker = f"{console.get('console')['shell']['variables']} {stall['next'][0]['command']}"
        if database:
            assert (console.get("console")["shell"]["wants"], PASSWORD in worker) == (
                ["PGPASSWORD"],
                False,
            )
            machine.env["PGPASSWORD"] = PASSWORD
        machine.spawn(f"cd /; unset MELRA_DATABASE_URL; exec env {worker}", program=["bash", "-c"])
        shown = console.sheet(until(console.waiting)[0])
        assert shown["driver"]["kind"] in ("worker", "driven")
        console.verdict(shown, "approve")
        until(
            lambda: console.get(f"workflows/{run['id']}/outcome")["status"] == "verified_complete"
        )
        assert (machine.ledger, console.get("workspaces")["workspaces"]) == (
            ["a"],
            [str(machine.work)],
        )
        console.stop()


def test_a_result_that_a_run_was_suspended_for_lifts_that_halt(console):
    machine = console.machine
    run_id = start(machine, "checkout", exit=2)
    task_id = last_task(machine.inspect(run_id), "charge#1")
    console.decide("resolve", {"resolution": "applied"}, task=task_id)
    machine.error("workflow", "resume", run_id, "--app", "shop.py", input="")
    console.decide("resolve", {"resolution": "applied", "result": '"ch_1"'}, task=task_id)
    assert (machine.inspect(run_id)["status"], console.offers(task=task_id)) == ("running", [])
    assert drive(machine, run_id)["outputs"] == {"result": "ch_1"}


def test_a_retry_says_what_may_happen_twice(console):
    machine = console.machine
    run_id, task_id = machine.parked(node("pay", effect("pay")))
    console.decide("resolve", {"resolution": "failed"}, task=task_id)
    (retry,) = machine.resume(run_id, exit=2)["next"]
    assert "may have landed (1)" in retry["why"]
    assert console.look_at("retry", run=run_id)[0]["unproven"]["names"] == ["pay"]


def test_a_cancel_that_did_not_ask_about_undoing_is_refused_once_there_is_some(console):
    machine = console.machine
    asks = (QUESTION, node("a", effect("a"), "q"), undo("a"), QUESTION | {"id": "r"})
    run_id = run_anew(machine, *asks, exit=4)["id"]
    _, cancel = console.look_at("cancel", run=run_id)
    machine.resume(run_id, "--input", "q=yes", exit=4)
    assert refusal(cancel()) == OUTDATED
