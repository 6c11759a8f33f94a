import json
from datetime import datetime, timedelta
from uuid import UUID

import pytest

from tests.cli.inline import IN_DOUBT
from tests.support.documents import definition, effect, file, info, node, typed, undo, write
from tests.support.machine import last_task, phrase_for, statuses

pytestmark = pytest.mark.both_stores

RUN_KEYS = {
    *("schemaVersion", "id", "name", "definitionId", "definitionVersion", "status"),
    *("stateVersion", "traceId", "createdAt", "updatedAt"),
}
EVENT_KEYS = {"schemaVersion", "id", "aggregateId", "sequence", "traceId", "type", "data"}
READ_WRITE_SAVE = (
    node("read", info()),
    node("write", write("out"), "read"),
    typed("save", "checkpoint", "write"),
)
QUESTION = typed("ask", "human_input", prompt="Which?", choices=["a", "b"])


@pytest.mark.parametrize("flag", [[], ["--definition"]])
def test_plan_prints_the_run_and_executes_nothing(cli, flag):
    run = cli.melra("workflow", "plan", *flag, cli.save(definition(node("w", write("out")))))
    assert set(run) >= RUN_KEYS
    assert (run["status"], run["nodes"]["w"]["taskIds"]) == ("planned", [])
    assert UUID(run["id"]).version == 4
    assert datetime.fromisoformat(run["createdAt"]).utcoffset() == timedelta(0)
    assert not (cli.work / "out").exists()


def test_advance_takes_a_read_a_write_and_a_checkpoint_wave_by_wave(cli):
    run_id = cli.plan(*READ_WRITE_SAVE)
    first = cli.melra("workflow", "advance", run_id)
    second = cli.melra("workflow", "advance", run_id, exit=3)
    approval = phrase_for(second["run"]["nodes"]["write"])
    third = cli.melra("workflow", "advance", run_id, "--approval", approval)
    waves = [first, second, third, cli.melra("workflow", "advance", run_id)]

    assert all(set(wave) == {"run", "tasks", "events"} for wave in waves)
    assert [wave["run"]["status"] for wave in waves] == [
        *("running", "awaiting_approval", "running", "verified_complete")
    ]
    assert [task["status"] for task in third["tasks"]] == ["verified_success"]
    assert third["events"][0]["sequence"] == second["run"]["stateVersion"] + 1
    assert third["events"][-1]["sequence"] == third["run"]["stateVersion"]


@pytest.mark.parametrize(
    ("its_node", "flags", "status", "exit"),
    [
        (node("a", info()), [], "verified_complete", 0),
        (node("a", write("out")), [], "awaiting_approval", 3),
        (node("a", write("out")), ["--yes"], "verified_complete", 0),
        (QUESTION, [], "awaiting_input", 4),
        (QUESTION, ["--input", "ask=b"], "verified_complete", 0),
        (node("a", effect("a", exit=1)), ["--yes"], "failed", 2),
        (node("a", IN_DOUBT), ["--yes"], "recovery_required", 2),
    ],
)
def test_driving_exits_by_status_and_looking_exits_0(cli, its_node, flags, status, exit):
    run = cli.melra("workflow", "run", cli.save(definition(its_node)), *flags, exit=exit)
    assert run["status"] == status
    assert cli.melra("workflow", "resume", run["id"], exit=exit)["status"] == status
    assert cli.melra("workflow", "advance", run["id"], exit=exit)["run"]["status"] == status
    assert cli.inspect(run["id"])["status"] == status


def test_the_same_id_and_definition_continue_one_run(cli):
    document = definition(node("a", effect("a")))
    cli.melra("workflow", "run", cli.save(document), "--id", "order-1", exit=3)
    for path in (cli.save(document), cli.save(json.dumps(document, indent=4, sort_keys=True))):
        assert cli.melra("workflow", "run", path, "--id", "order-1", "--yes")["id"] == "order-1"
    assert cli.ledger == ["a"]

    other = cli.save(definition(node("a", effect("b"))))
    assert "workflow_id_conflict" in cli.error("workflow", "run", other, "--id", "order-1", "--yes")
    assert cli.ledger == ["a"]


def test_without_an_id_each_plan_is_a_new_run(cli):
    assert cli.plan(QUESTION) != cli.plan(QUESTION)


def test_an_answer_may_hold_an_equals_sign(cli):
    run_id = cli.plan(typed("ask", "human_input", prompt="?"))
    cli.resume(run_id, "--input", "ask=a=b c")
    assert cli.inspect(run_id, "--reveal")["nodes"]["ask"]["result"] == {"value": "a=b c"}


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        (["--input", "ask=c"], "workflow_input_not_a_choice"),
        (["--input", "ask=a", "--input", "other=a"], "workflow_input_unknown_node"),
        (["--input", "ask=a", "--approval", "x:APPROVE 0"], "approval_id_mismatch"),
    ],
)
def test_one_bad_reply_records_none_of_them(cli, flags, code):
    run = cli.waiting(QUESTION, exit=4)
    assert cli.error("workflow", "resume", run["id"], *flags).startswith(f"melra: {code}: ")
    assert cli.inspect(run["id"]) == run


@pytest.mark.parametrize(("verb", "status"), [("pause", "paused"), ("suspend", "suspended")])
def test_a_halt_holds_until_resume_and_is_refused_after_the_end(cli, verb, status):
    run_id = cli.plan(node("a", info()))
    assert cli.melra("workflow", verb, run_id)["status"] == status
    assert "workflow_halted" in cli.error("workflow", "advance", run_id)
    assert cli.resume(run_id)["status"] == "verified_complete"
    assert "workflow_not_haltable" in cli.error("workflow", verb, run_id)


def test_cancel_exits_0_once_the_run_is_cancelled_and_driving_it_exits_2(cli):
    run_id = cli.waiting(node("w", write("out")))["id"]
    assert cli.melra("workflow", "cancel", run_id)["status"] == "cancelled"
    assert cli.resume(run_id, exit=2)["status"] == "cancelled"


def test_cancel_prints_the_run_and_exits_1_while_it_is_not_cancelled(cli):
    run_id = cli.run(node("a", IN_DOUBT), exit=2)["id"]
    assert cli.melra("workflow", "cancel", run_id, exit=1)["status"] == "recovery_required"


def test_cancel_can_compensate(cli):
    run_id = cli.run(node("a", effect("a")), undo("a"), QUESTION, exit=4)["id"]
    run = cli.melra("workflow", "cancel", run_id, "--compensate", "--yes")
    assert (statuses(run)["undo-a"], cli.ledger) == ("compensated", ["a", "undo-a"])


def test_abandon_ends_the_run_with_its_reason_and_leaves_its_task_in_doubt(cli):
    parked = cli.run(node("a", IN_DOUBT), exit=2)
    run = cli.melra("workflow", "abandon", parked["id"], "--reason", "by hand")
    assert run["status"] == "cancelled"
    assert "by hand" in run["error"]
    assert cli.melra("inspect", last_task(run, "a"))["task"]["status"] == "recovery_required"


def test_retry_lets_a_failed_run_go_on(cli):
    read = {**file("read", "late"), "budget": {"maxRetries": 0}}
    run_id = cli.run(node("a", read), exit=2)["id"]
    (cli.work / "late").touch()
    assert cli.melra("workflow", "retry", run_id)["status"] == "verified_complete"


def test_events_are_numbered_from_1_without_gaps(cli):
    run = cli.run(*READ_WRITE_SAVE)
    events = cli.melra("workflow", "events", run["id"])["events"]
    assert [event["sequence"] for event in events] == list(range(1, run["stateVersion"] + 1))
    assert all(set(event) == {*EVENT_KEYS, "occurredAt"} for event in events)
    assert {(e["aggregateId"], e["traceId"]) for e in events} == {(run["id"], run["traceId"])}
    assert len({event["id"] for event in events}) == len(events)
    assert events[0]["type"] == "workflow.created"
    assert "workflow.checkpoint_saved" in {event["type"] for event in events}
    assert cli.melra("workflow", "events", run["id"], "--after", 3)["events"] == events[3:]
    assert cli.melra("workflow", "events", run["id"], "--after", 10**30)["events"] == []


def test_list_is_newest_first_and_says_when_it_is_cut_short(cli):
    done, planned = cli.run(node("a", info()))["id"], cli.plan(QUESTION)

    def listed(*flags):
        listing = cli.melra("workflow", "list", *flags)
        assert all(set(run) >= RUN_KEYS for run in listing["workflows"])
        return [run["id"] for run in listing["workflows"]], listing["truncated"]

    assert listed() == ([planned, done], False)
    assert listed("--limit", 1) == ([planned], True)
    assert listed("--status", "verified_complete") == ([done], False)
