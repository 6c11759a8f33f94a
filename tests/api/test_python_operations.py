"""The `python` operation kind, and `custom` evidence."""

import asyncio

import pytest

import melra
from tests.api import shop
from tests.api.world import task_of
from tests.support.documents import definition, info, node, request
from tests.support.machine import phrase_for, statuses, until

APP = ("--app", shop.FILE)


def call(function, *args, kwargs=None, evidence=(), **more):
    operation = {"kind": "python", "action": "call", "function": function, "args": list(args)}
    return request({**operation, "kwargs": kwargs or {}}, *evidence, **more)


def custom(verifier, **params):
    return {"type": "custom", "verifier": verifier, "params": params}


def test_a_mutation_is_approved_like_any_other_change(cli):
    task = cli.task(call("shop_unchecked", "a"), *APP, exit=3)["task"]
    assert cli.ledger == []
    done = cli.melra("run", "--task", task["id"], "--approval", phrase_for(task), *APP)
    assert (done["task"]["status"], done["output"]) == ("verified_success", {"value": "a"})
    assert cli.ledger == ["a"]


def test_a_read_needs_no_approval_and_its_arguments_are_converted(cli):
    done = cli.task(call("shop_describe", 3, "1.10", kwargs={"day": "2030-01-02"}), *APP)
    assert done["output"]["value"] == "(3, Decimal('1.10'), datetime.date(2030, 1, 2), False)"


@pytest.mark.parametrize(
    ("its_request", "named"),
    [
        (call("os.getcwd"), r"os\.getcwd"),
        (call("shop_describe", "three", "1", "2030-01-02"), "count"),
        (call("shop_unchecked"), "name"),
        (call("shop_unchecked", "a", evidence=[custom("unheard_of")]), "unheard_of"),
    ],
)
def test_what_is_unregistered_or_does_not_fit_is_refused_at_plan(engine, its_request, named):
    with pytest.raises(melra.MelraError, match=named):
        engine.plan(definition(node("a", its_request)))
    assert engine.runs() == []


def test_a_request_key_returns_the_first_task(cli):
    keyed = call("shop_unchecked", "a", requestKey="once")
    assert len({cli.task(keyed, "--yes", *APP)["task"]["id"] for _ in range(2)}) == 1
    assert cli.ledger == ["a"]


def test_what_a_step_prints_stays_out_of_the_json(cli):
    assert cli.task(call("shop_talk"), "--yes", *APP)["output"] == {"value": "said"}


def test_after_a_kill_the_check_settles_it_once_the_code_is_loaded(engine, machine, cli):
    nodes = node("a", call("shop_checked", "slow-a")), node("b", call("shop_unchecked", "slow-b"))
    engine.plan(definition(*nodes), run_id="r")
    process = machine.spawn("workflow", "resume", "r", "--yes", *APP)
    until(lambda: len(machine.ledger) == 2)
    process.kill()
    process.wait()
    assert "--app" in (done := machine.call("workflow", "resume", "r")).stdout + done.stderr
    parked = cli.resume("r", *APP, exit=2)
    assert statuses(parked) == {"a": "verified_complete", "b": "recovery_required"}
    assert len(machine.ledger) == 2


def test_forgetting_the_app_does_not_fail_a_planned_run(engine, machine, cli):
    engine.plan(definition(node("a", call("shop_unchecked", "a"))), run_id="r")
    assert (
        "--app" in (done := machine.call("workflow", "resume", "r", "--yes")).stdout + done.stderr
    )
    assert cli.resume("r", *APP)["status"] == "verified_complete"
    assert machine.ledger == ["a"]


def test_no_change_is_made_whose_verifier_is_not_loaded(engine, machine, cli):
    melra.verifier("only_here")(lambda result, params: True)
    change = call("shop_unchecked", "a", evidence=[custom("only_here")])
    engine.plan(definition(node("a", change)), run_id="r")
    done = machine.call("workflow", "resume", "r", "--yes", *APP)
    assert "only_here" in done.stdout + done.stderr
    assert machine.ledger == []
    assert cli.resume("r", *APP)["status"] == "verified_complete"


@pytest.mark.parametrize("function", ["shop_unchecked", "shop_unchecked_async"])
def test_a_mutation_that_outlasts_its_budget_is_in_doubt(engine, machine, function):
    slow = call(function, "slow", budget={"maxDurationMs": 300})
    engine.approve(task_of(engine.resume(engine.plan(definition(node("a", slow)), run_id="r").id)))
    assert engine.resume("r").status == "recovery_required"
    assert machine.ledger == ["slow"]


def test_a_read_is_retried_within_its_budget(engine, world):
    @melra.read(name="operations_flaky")
    def flaky():
        raise ConnectionResetError(world.do("flaky"))

    run = engine.plan(definition(node("a", call("operations_flaky", budget={"maxRetries": 1}))))
    assert engine.resume(run.id).status == "failed"
    assert world.calls == ["flaky", "flaky"]


def test_an_async_step_in_a_definition_runs_on_the_async_engines_loop(machine):
    loops = []

    @melra.read(name="operations_where")
    async def where():
        loops.append(asyncio.get_running_loop())

    async def main():
        async with machine.open_engine(melra.AsyncEngine) as engine:
            run = await engine.plan(definition(node("a", call("operations_where"))))
            await engine.resume(run.id)
        return asyncio.get_running_loop()

    assert loops == [asyncio.run(main())]


@pytest.mark.parametrize(
    ("wanted", "exit", "status"), [("a", 0, "verified_success"), ("b", 2, "partial")]
)
def test_a_verifier_judges_the_result_with_its_params(cli, wanted, exit, status):
    change = call("shop_unchecked", "a", evidence=[custom("shop_value_is", wanted=wanted)])
    assert cli.task(change, "--yes", *APP, exit=exit)["task"]["status"] == status
    assert cli.ledger == ["a"]


@pytest.mark.parametrize("verdict", [lambda: 1 / 0, lambda: "yes", lambda: None])
def test_a_verifier_that_raises_or_gives_no_bool_is_no_success(cli, verdict):
    melra.verifier("unsure")(lambda result, params: verdict())
    done = cli.task(info(requiredEvidence=[custom("unsure")]), exit=2)
    assert done["task"]["status"] == "partial"
