"""Questions in definitions and in Python workflows."""

import pytest

import melra
from tests.engine.harness import DONE, clock_moved
from tests.judging.questions import change, judging, read, semantic, task_of
from tests.support.documents import effect, info, node, typed, undo
from tests.support.machine import statuses


def waiting(cli, *more, request=None):
    nodes = node("a", request or change()), node("next", effect("next"), "a")
    run = cli.run(*nodes, *more, exit=4)
    return run["id"], task_of(cli, run, "a")


def resume(cli, run_id, exit):
    return cli.resume(run_id, exit=exit)["status"]


def test_a_question_holds_up_only_what_depends_on_it_and_yes_does_not_answer_it(cli):
    run_id, task = waiting(cli, node("other", info()))
    run = cli.resume(run_id, exit=4)
    assert statuses(run) == {"a": "awaiting_input", "next": "pending", "other": DONE}
    assert run["nodes"]["a"]["judgements"] == task["judgements"]
    assert "no question named 'a'" in cli.error("workflow", "resume", run_id, "--input", "a=yes")
    cli.follow(run, "--verdict yes")
    assert (resume(cli, run_id, 0), cli.ledger) == (DONE, ["a", "next"])


def test_no_fails_the_run_and_a_retry_asks_again_without_repeating(cli):
    run_id, task = waiting(cli)
    cli.melra(*judging(task, "no"))
    assert resume(cli, run_id, 2) == "failed"
    again = task_of(cli, cli.melra("workflow", "retry", run_id, "--yes", exit=4), "a")
    assert "judgement_id_mismatch" in cli.error(*judging(task, "yes"))
    cli.melra(*judging(again, "yes"))
    assert (resume(cli, run_id, 0), cli.ledger) == (DONE, ["a", "next"])


def test_no_is_compensated_as_any_partial_change_is(cli):
    run_id, task = waiting(cli, undo("a", includePartial=True))
    cli.melra(*judging(task, "no"))
    assert (resume(cli, run_id, 2), cli.ledger) == ("failed", ["a", "undo-a"])


@pytest.mark.parametrize("how", ["cannot_tell", "expiry"])
def test_an_unjudged_change_parks_its_run_until_it_is_resolved(cli, how):
    run_id, task = waiting(cli, undo("a", includePartial=True))
    if how == "cannot_tell":
        cli.melra(*judging(task, how))
    with clock_moved(hours=1):
        assert [resume(cli, run_id, 2) for _ in range(2)] == ["recovery_required"] * 2
        cli.melra("resolve", task["id"], "--as", "applied")
        assert (resume(cli, run_id, 0), cli.ledger) == (DONE, ["a", "next"])


def test_an_unjudged_read_fails_its_run(cli):
    run_id, _ = waiting(cli, request=read())
    with clock_moved(hours=1):
        assert (resume(cli, run_id, 2), cli.ledger) == ("failed", [])


def test_each_item_of_a_fan_out_has_its_own_question(cli):
    body = [info(requiredEvidence=[semantic("Is ${{ item }} right?")])]
    run = cli.run(typed("all", "for_each", items="['x', 'y']", body=body), exit=4)
    questions = [each["question"] for each in run["nodes"]["all"]["judgements"]]
    assert questions == ["Is x right?", "Is y right?"]
    for exit in (4, 0):
        cli.follow(run, "--verdict yes")
        run = cli.resume(run["id"], exit=exit)


def test_a_cancel_drops_a_question_about_a_read(cli):
    run_id, task = waiting(cli, request=read())
    assert cli.melra("workflow", "cancel", run_id)["status"] == "cancelled"
    assert cli.melra("tasks", "--status", "waiting_user")["tasks"] == []
    assert "task_not_awaiting_judgement" in cli.error(*judging(task, "yes"))


def test_a_cancel_waits_for_the_verdict_on_a_change_and_then_undoes_it(cli):
    run_id, _ = waiting(cli, undo("a"))
    run = cli.melra("workflow", "cancel", run_id, "--compensate", exit=1)
    assert task_of(cli, run, "a")["status"] == "waiting_user"
    cli.follow(run, "--verdict yes")
    assert (resume(cli, run_id, 2), cli.ledger) == ("cancelled", ["a", "undo-a"])


def test_a_failure_elsewhere_waits_for_the_verdict_on_a_change(cli):
    run_id, task = waiting(cli, undo("a"), node("bad", effect("bad", exit=1)))
    cli.melra(*judging(task, "yes"))
    assert resume(cli, run_id, 2) == "failed"
    assert sorted(cli.ledger) == ["a", "bad", "undo-a"]


@pytest.mark.parametrize(("make", "status"), [(change, "recovery_required"), (read, "cancelled")])
def test_abandoning_leaves_no_question_open(cli, make, status):
    run_id, task = waiting(cli, request=make())
    run = cli.melra("workflow", "abandon", run_id, "--reason", "nobody knows")
    assert (run["status"], task_of(cli, run, "a")["status"]) == ("cancelled", status)
    assert "task_not_awaiting_judgement" in cli.error(*judging(task, "yes"))


def test_a_verdict_given_during_a_pause_is_kept(cli):
    run_id, task = waiting(cli)
    cli.melra("workflow", "pause", run_id)
    cli.melra(*judging(task, "yes"))
    assert (cli.inspect(run_id)["status"], cli.ledger) == ("paused", ["a"])
    assert resume(cli, run_id, 0) == DONE


def test_a_terminal_shows_a_runs_question_and_does_not_ask_its_actor(cli, terminal):
    run_id, task = waiting(cli)
    text = terminal("workflow", "resume", run_id, columns=200).finish(exit=4)
    assert "Is it right?" in text
    assert " ".join(judging(task, "cannot_tell")) in text


@melra.workflow
def publish() -> str:
    try:
        return f"exit {melra.effect(change())['exitCode']}"
    except melra.StepFailed:
        return "turned down"


@melra.workflow
async def publish_async() -> str:
    try:
        return f"exit {(await melra.effect(change()))['exitCode']}"
    except melra.StepFailed:
        return "turned down"


@pytest.fixture
def engine(cli, monkeypatch):
    monkeypatch.setenv("PATH", cli.env["PATH"])
    policy = cli.policy(preapproved=[{"capability": "terminal.run"}])
    with melra.Engine(cli.home, workspace=cli.work, policy=policy) as opened:
        yield opened


@pytest.mark.parametrize("workflow", [publish, publish_async])
@pytest.mark.parametrize(("verdict", "result"), [("yes", "exit 0"), ("no", "turned down")])
def test_a_python_body_goes_on_with_the_verdict(cli, engine, workflow, verdict, result):
    run = engine.run(workflow)
    (wait,) = run.waiting
    assert (run.status, wait.prompt) == ("awaiting_input", "Is it right?")
    assert engine.resume(run.id).status == "awaiting_input"
    cli.melra("judge", wait.task_id, "--verdict", verdict)
    assert (engine.resume(run.id).result, cli.ledger) == (result, ["a"])


@pytest.mark.parametrize("how", ["cannot_tell", "expiry"])
def test_a_python_body_is_parked_without_a_verdict(cli, engine, how):
    run = engine.run(publish)
    task_id = run.waiting[0].task_id
    if how == "cannot_tell":
        cli.melra("judge", task_id, "--verdict", how)
    with clock_moved(hours=1):
        assert engine.resume(run.id).status == "recovery_required"
        cli.melra("resolve", task_id, "--as", "applied")
        assert (engine.resume(run.id).result, cli.ledger) == ("exit 0", ["a"])


def test_a_cancelled_python_run_ends_once_its_change_is_judged(cli, engine):
    run = engine.run(publish)
    assert engine.cancel(run.id).status == "awaiting_input"
    cli.melra("judge", run.waiting[0].task_id, "--verdict", "yes")
    assert engine.resume(run.id).status == "cancelled"
