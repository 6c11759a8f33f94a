"""`semantic` evidence and `melra judge`, for a task outside any run."""

import getpass

import pytest

from tests.engine.harness import clock_moved
from tests.judging.questions import asked, change, judging, read, semantic
from tests.support.documents import effect, file, info


@pytest.mark.parametrize(
    ("verdict", "of_a_change", "of_a_read"),
    [
        ("yes", "verified_success", "verified_success"),
        ("no", "partial", "partial"),
        ("cannot_tell", "recovery_required", "partial"),
    ],
)
def test_a_verdict_settles_the_task_for_good(cli, verdict, of_a_change, of_a_read):
    for request, status in ((change(), of_a_change), (read(), of_a_read)):
        task = asked(cli, request)
        done = cli.melra(*judging(task, verdict), "--reason", "I looked")
        assert (done["task"]["status"], done["certificate"]["result"]) == (status, status.upper())
        item = done["certificate"]["evidence"][-1]
        assert (item["strength"], item["passed"]) == ("semantic", verdict == "yes")
        assert item["summary"] == f"{item['source']} answered {verdict} to: Is it right? (I looked)"
        assert "judgement_conflict" in cli.error(*judging(task, "yes"))
        again = cli.melra("run", "--task", task["id"], exit=0 if verdict == "yes" else 2)
        assert again["task"]["status"] == status
    assert cli.ledger == ["a"]


@pytest.mark.parametrize("noticed_by", ["run", "judge"])
@pytest.mark.parametrize(("make", "status"), [(change, "recovery_required"), (read, "partial")])
def test_a_question_lapses(cli, make, status, noticed_by):
    task = asked(cli, make())
    with clock_moved(hours=1):
        if noticed_by == "judge":
            assert "judgement_expired" in cli.error(*judging(task, "yes"))
        else:
            cli.follow(cli.melra("inspect", task["id"])["task"], "run --task", exit=2)
        lapsed = cli.melra("inspect", task["id"])["task"]
    assert (lapsed["status"], lapsed.get("judgements")) == (status, None)
    assert "nobody answered" in lapsed["error"]


def test_the_policy_sets_how_long_there_is(cli):
    cli.policy(approvalTtlMs=2 * 3_600_000)
    task = asked(cli, read())
    with clock_moved(hours=1):
        waiting = cli.melra("run", "--task", task["id"], exit=2)["task"]
        assert waiting["judgements"] == task["judgements"]
        assert cli.follow(waiting, "--verdict yes")["task"]["status"] == "verified_success"


def test_what_a_judge_cannot_tell_a_person_can_resolve(cli):
    parked = cli.melra(*judging(asked(cli, change()), "cannot_tell"))["task"]
    assert cli.follow(parked, "--as applied")["status"] == "verified_success"


@pytest.mark.parametrize(("second", "status"), [("yes", "verified_success"), ("no", "partial")])
def test_every_question_needs_a_yes(cli, second, status):
    task = asked(cli, change(semantic("One?"), semantic("Two?")))
    ids = [each["judgementId"] for each in task["judgements"]]
    assert " or ".join(ids) in cli.error("judge", task["id"], "--verdict", "yes")
    left = cli.melra(*judging(task, "yes", 1))["task"]
    assert [each["question"] for each in left["judgements"]] == ["One?"]
    cli.melra("log", "rebuild")
    done = cli.melra("judge", task["id"], "--verdict", second)
    assert done["task"]["status"] == status
    assert [each["type"] for each in done["certificate"]["evidence"]].count("semantic") == 2


def test_one_no_ends_it(cli):
    task = asked(cli, change(semantic("One?"), semantic("Two?")))
    assert cli.melra(*judging(task, "no"))["task"]["status"] == "partial"
    assert "task_not_awaiting_judgement" in cli.error(*judging(task, "yes", 1))


def test_a_judgement_belongs_to_its_task(cli):
    first, second = asked(cli, read()), asked(cli, read())
    assert "judgement_id_mismatch" in cli.error(*judging(first | {"id": second["id"]}, "yes"))


def test_the_actor_cannot_judge_but_whoever_it_acts_for_can(cli):
    me, agent = {"kind": "human", "id": getpass.getuser()}, {"kind": "agent", "id": "writer"}
    mine = asked(cli, read() | {"identity": {"principal": me}})
    assert "semantic_judge_is_actor" in cli.error(*judging(mine, "yes"))
    theirs = asked(cli, read() | {"identity": {"principal": agent, "onBehalfOf": [me]}})
    assert cli.melra(*judging(theirs, "yes"))["task"]["status"] == "verified_success"


@pytest.mark.parametrize("request_", [change(exit=1), effect("a", exit=1, evidence=[semantic()])])
def test_nobody_is_asked_about_what_was_seen_to_go_wrong(cli, request_):
    assert cli.task(request_, "--yes", exit=2)["task"]["status"] == "partial"


def test_a_question_is_never_the_only_evidence_for_destroying(cli):
    (cli.work / "a").touch()
    denied = cli.task(file("delete", "a", semantic()), "--yes", exit=4)["task"]
    assert denied["policyDecision"]["reason"] == "mutation_requires_evidence"
    assert (cli.work / "a").exists()
    asked(cli, file("delete", "a", semantic(), {"type": "file_absent", "path": "a"}))


def test_a_question_cannot_settle_doubt(cli):
    saved = cli.save(info(reconciliation=[semantic()]))
    assert "melra resolve" in cli.error("run", "--request", saved)


def test_a_terminal_shows_the_question_as_text_and_the_commands_that_answer_it(cli, terminal):
    request = info(requiredEvidence=[semantic("Is [bold]it \x1b]0;x\x07right?")])
    shown = terminal("run", "--request", cli.save(request), columns=200)
    text = shown.finish(exit=2)
    assert "Is [bold]it " in text
    assert b"\x1b]0;" not in shown.raw
    (line,) = [each for each in text.splitlines() if each.endswith("--verdict yes")]
    assert "answered yes to" in terminal(*line.split()[1:], columns=200).finish()
