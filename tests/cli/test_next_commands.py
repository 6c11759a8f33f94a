"""Always an exit: the commands that are printed for a wait do end it."""

import pytest

from tests.cli.inline import IN_DOUBT
from tests.support.documents import definition, effect, info, node, typed, undo, write
from tests.support.machine import last_task, until

pytestmark = pytest.mark.both_stores

ASK = typed("ask", "human_input", prompt="?")


def test_a_planned_run_with_an_awkward_id_is_started_by_its_next_command(cli):
    path = cli.save(definition(node("a", info())))
    run = cli.follow(cli.melra("workflow", "plan", path, "--id", "it's/$HOME;é"), "resume")
    assert (run["status"], run["next"]) == ("verified_complete", [])


@pytest.mark.parametrize("verb", ["pause", "suspend"])
def test_a_halted_run_goes_on(cli, verb):
    halted = cli.melra("workflow", verb, cli.plan(node("a", info())))
    assert cli.follow(halted, "resume")["status"] == "verified_complete"


@pytest.mark.parametrize("gates", [[], [typed("gate", "approval", forNodeId="a")]])
def test_a_run_is_approved_by_its_phrase(cli, gates):
    cli.follow(cli.waiting(*gates, node("a", effect("a"))), "--approval")
    assert cli.ledger == ["a"]


def test_a_run_is_approved_for_later_and_then_driven(cli):
    task = cli.follow(cli.waiting(node("a", effect("a"))), "melra approve")
    assert cli.follow(task, "resume")["status"] == "verified_complete"


def test_a_rejected_run_can_be_retried_and_asks_again(cli):
    run = cli.waiting(node("a", effect("a")))
    cli.follow(run, "melra reject")
    again = cli.follow(cli.inspect(run["id"]), "retry", exit=3)
    assert (again["status"], cli.ledger) == ("awaiting_approval", [])


def test_a_task_on_its_own_is_approved_either_way(cli):
    cli.follow(cli.task(effect("a"), exit=3)["task"], "--approval")
    approved = cli.follow(cli.task(effect("b"), exit=3)["task"], "melra approve")
    assert cli.follow(approved, "run --task")["task"]["next"] == []
    assert cli.ledger == ["a", "b"]


def test_an_expired_phrase_is_not_offered(cli):
    cli.policy(approvalTtlMs=1)
    run_id = cli.waiting(node("a", write("out")))["id"]
    until(lambda: "--approval" not in cli.inspect(run_id)["next"][0]["command"])
    cli.policy()
    renewed = cli.follow(cli.inspect(run_id), "resume", exit=3)
    assert cli.follow(renewed, "--approval")["status"] == "verified_complete"


def test_each_choice_of_a_question_has_its_own_command(cli):
    run = cli.waiting({**ASK, "choices": ["go", "don't go"]}, exit=4)
    cli.follow(run, "don")
    assert cli.inspect(run["id"], "--reveal")["nodes"]["ask"]["result"] == {"value": "don't go"}


@pytest.mark.parametrize("asking", [ASK, typed("ask", "delegation", assignee="a", goal="g")])
def test_a_free_answer_has_a_placeholder(cli, asking):
    assert cli.follow(cli.waiting(asking, exit=4), "ask=ANSWER")["status"] == "verified_complete"


@pytest.mark.parametrize(
    ("verdict", "status", "exit"),
    [
        ("applied", "verified_complete", 0),
        ("not-applied", "recovery_required", 2),
        ("failed", "failed", 2),
    ],
)
def test_doubt_in_a_run_is_settled_each_way(cli, verdict, status, exit):
    run = cli.run(node("a", IN_DOUBT), exit=2)
    cli.follow(run, f"--as {verdict}")
    after = cli.follow(run, "resume", exit=exit)
    assert after["status"] == status
    assert len(after["nodes"]["a"]["taskIds"]) == 1 + (verdict == "not-applied")


def test_a_parked_task_on_its_own_is_looked_at_again_or_resolved(cli):
    task = cli.task(IN_DOUBT, "--yes", exit=2)["task"]
    assert cli.follow(task, "run --task", exit=2)["task"]["status"] == "recovery_required"
    assert cli.follow(task, "--as not-applied")["next"] == []


def test_an_abandoned_run_offers_only_to_settle_its_doubt(cli):
    run_id = cli.waiting(node("a", IN_DOUBT), node("b", write("out")), ASK)["id"]
    cli.melra("approve", last_task(cli.inspect(run_id), "a"))
    abandoned = cli.follow(cli.melra("workflow", "resume", run_id, exit=2), "abandon")
    assert {each["command"].split()[1] for each in abandoned["next"]} == {"resolve"}
    assert cli.follow(abandoned, "--as applied")["status"] == "verified_success"


def test_a_partial_change_is_repeated_only_by_the_command_that_says_so(cli):
    run = cli.follow(cli.run(node("a", effect("a", exit=1)), exit=2), "retry", exit=2)
    assert cli.ledger == ["a"]
    cli.follow(cli.follow(run, "--repeat", exit=3), "--approval", exit=2)
    assert cli.ledger == ["a", "a"]


def test_a_failed_compensation_is_resolved_and_the_run_then_offers_no_retry(cli):
    nodes = (
        node("a", effect("a")),
        undo("a", effect("u", exit=1)),
        node("b", effect("b", exit=1), "a"),
    )
    run = cli.run(*nodes, exit=2)
    cli.follow(run, "--as applied")
    ended = cli.follow(run, "resume", exit=2)
    assert (ended["status"], ended["next"]) == ("failed", [])
