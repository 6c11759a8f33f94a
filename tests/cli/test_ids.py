import pytest

from tests.support.documents import definition, info, node, typed, write
from tests.support.machine import last_task


def plan_as(cli, run_id):
    path = cli.save(definition(typed("a", "checkpoint")))
    return cli.melra("workflow", "plan", path, "--id", run_id)["id"]


def test_a_generated_id_may_be_cut_to_a_prefix(cli):
    run = cli.waiting(node("a", write("out")))
    task_id = last_task(run, "a")
    assert cli.inspect(run["id"][:4]) == run
    assert cli.melra("approve", task_id[:4])["id"] == task_id


@pytest.mark.parametrize("prefix", ["order-1", "", "%", "*"])
def test_a_chosen_id_is_never_matched_in_part(cli, prefix):
    plan_as(cli, "order-12")
    assert "workflow_not_found" in cli.error("workflow", "cancel", prefix)


def test_a_chosen_id_wins_over_a_generated_one_that_it_begins(cli):
    chosen = plan_as(cli, cli.plan(node("a", info()))[:2])
    assert cli.inspect(chosen)["id"] == chosen


def test_an_ambiguous_prefix_lists_its_runs_however_many_chosen_ids_lie_between(cli):
    ends = [plan_as(cli, f"a{digit * 7}-0000-4000-8000-000000000000") for digit in "0f"]
    for number in range(50):
        plan_as(cli, f"a5-{number}")
    message = cli.error("workflow", "cancel", "a")
    assert message.startswith("melra: id_ambiguous: ")
    assert all(each in message for each in ends)


def test_mistaking_a_run_for_a_task_points_to_the_right_command(cli):
    run_id, task_id = plan_as(cli, "mine"), cli.task(info())["task"]["id"]
    assert "melra workflow inspect mine" in cli.error("inspect", run_id)
    assert f"melra inspect {task_id}" in cli.error("workflow", "inspect", task_id)
    assert f"melra inspect {task_id}" in cli.error("workflow", "inspect", task_id[:8])
    generated = cli.plan(node("a", info()))
    assert f"melra workflow inspect {generated}" in cli.error("approve", generated[:8])


@pytest.mark.parametrize("run_id", ["", "two words", "-flag", "..", "x" * 201, "a\x1b"], ids=ascii)
def test_an_id_that_could_not_be_typed_again_is_refused(cli, run_id):
    path = cli.save(definition(node("a", info())))
    assert "workflow_id_invalid" in cli.error("workflow", "plan", path, f"--id={run_id}")
    assert not cli.home.exists()
