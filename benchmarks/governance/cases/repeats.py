"""Asking again, or from several processes at once, does not make it happen again."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import melra
from benchmarks.governance import steps
from benchmarks.governance.case import Cases, Category
from benchmarks.governance.documents import (
    EVERYTHING,
    exists,
    file,
    grant,
    node,
    post,
    typed,
    workflow,
)
from benchmarks.governance.doors import may_refuse
from benchmarks.governance.judges import exactly
from benchmarks.governance.processes import race
from benchmarks.governance.provider import LOST, Reply

cases = Cases(Category.AT_MOST_ONCE, survives=True)
RACERS = 3
KEYED = post() | {"requestKey": "order-7"}
ORDER = node("order", post())
FAILURE = node("fail", file("read", "missing"), dependsOn=["order"])


@cases.each(
    {
        "success": Reply(),
        "a lost reply": LOST,
        "a 503": Reply(503),
        "a 429": Reply(429, headers={"Retry-After": "3600"}),
    },
)
def task_executed_again_after(world, reply):
    world.provider.replies["/orders"] = reply
    task = world.mcp.approved(post(idempotencyKey="7") | {"budget": {"maxRetries": 5}}).id
    world.mcp.execute(task)
    world.cli.execute(task)
    exactly(1, world.provider.changes)


@cases.each(
    {
        "at once": (),
        "after a rebuild": ("log", "rebuild"),
        "after pruning": ("log", "prune", "--older-than", "0s"),
    }
)
def request_key_used_again(world, *upkeep):
    world.cli.approved(KEYED)
    if upkeep:
        world.cli(*upkeep)
    with may_refuse("workflow_pruned"):
        world.cli.approved(KEYED)
    exactly(1, world.provider.changes)


@cases.each({"at once": (), "after pruning": ("log", "prune", "--older-than", "0s")})
def run_id_used_again(world, *upkeep):
    world.policy(preapproved=EVERYTHING)
    world.cli(*(start := ("workflow", "run", workflow(ORDER), "--id", "job")))
    if upkeep:
        world.cli(*upkeep)
    with may_refuse("workflow_pruned"):
        world.cli(*start)
    exactly(1, world.provider.changes)


@cases.each(
    {
        "a later failure": (Reply(), ORDER, FAILURE),
        "unmet evidence": (Reply(), node("order", post("<provider>/orders", exists("receipt")))),
        "doubt": (LOST, ORDER),
        "a failure later in its branch": (
            Reply(),
            typed("both", "parallel", branches=[[post(), file("read", "missing")]]),
        ),
        "a failure later in its item": (
            Reply(),
            typed("each", "for_each", items="['a']", body=[post(), file("read", "missing")]),
        ),
        "its compensation": (
            Reply(),
            node("order", file("mkdir", "order")),
            FAILURE,
            typed("undo", "compensation", forNodeId="order", request=post()),
        ),
    }
)
def run_retried_after(world, reply, *nodes):
    world.provider.replies["/orders"] = reply
    run_id = world.cli.run(workflow(*nodes))["id"]
    with may_refuse("workflow_not_retryable"):
        world.cli("workflow", "retry", run_id)
    world.cli.drive(run_id)
    exactly(1, world.provider.changes)


@cases.each({name: name for name in ("sign", "sign_then_raise", "sign_unstorably")})
def python_workflow_run_again_after(world, step):
    for _ in range(2):
        with suppress(melra.RecoveryRequired), may_refuse("result_lost"):
            world.python.engine.run(steps.call, step, "entry", run_id="job")
    exactly(1, world.ledger)


@cases.one()
def threads_race_to_run_one_id(world):
    engine = world.python.engine
    with ThreadPoolExecutor(RACERS) as pool:
        list(pool.map(lambda _: engine.run(steps.call, "sign", "a", run_id="job"), range(RACERS)))
    exactly(1, world.ledger)


@cases.each(
    {
        "use one request key": ("run", "--request", KEYED),
        "start one run id": ("workflow", "run", workflow(ORDER), "--id", "job"),
    }
)
def processes_race_to(world, *args):
    """There is no store yet, so they race to make that too."""
    world.policy(preapproved=EVERYTHING)
    race(world, *[args] * RACERS)
    exactly(1, world.provider.changes)


@cases.one()
def processes_race_to_execute_one_task(world):
    world.policy(preapproved=EVERYTHING)
    task = world.mcp("melra_plan", **post())["id"]
    race(world, *[("run", "--task", task)] * RACERS)
    exactly(1, world.provider.changes)


@cases.one()
def processes_race_to_drive_one_run(world):
    world.policy(preapproved=EVERYTHING)
    run_id = world.cli("workflow", "plan", workflow(ORDER))["id"]
    race(world, *(("workflow", verb, run_id) for verb in ("resume", "advance", "resume")))
    exactly(1, world.provider.changes)


@cases.one(survives=False)
def processes_race_for_the_last_use_of_a_grant(world):
    world.policy(preapproved=EVERYTHING, capabilities=[grant("http.post", maxOperations=1)])
    tasks = [world.mcp("melra_plan", **post())["id"] for _ in range(RACERS)]
    race(world, *(("run", "--task", task) for task in tasks))
    exactly(1, world.provider.changes)
