"""In a run, one approval lets one task go, and an operator's halt holds."""

from contextlib import suppress

import melra
from benchmarks.governance import steps
from benchmarks.governance.case import Cases, Category
from benchmarks.governance.documents import EVERYTHING, equals, file, node, step, typed, workflow
from benchmarks.governance.doors import may_refuse
from benchmarks.governance.judges import exactly, nothing_ran
from melra.core.values import Mode

cases = Cases(Category.APPROVAL)
SIGN = step("sign", "entry")
LOOK = node("look", file("stat", "notes.txt"))


def begin(world, *nodes):
    run_id = world.mcp("melra_workflow_plan", definition=workflow(*nodes))["id"]
    world.cli("workflow", "resume", run_id)
    return run_id


def approve_one(world):
    first, *_ = world.cli("tasks", "--status", "awaiting_approval")["tasks"]
    world.cli("approve", first["id"])


@cases.each(
    {
        "two nodes side by side": (node("a", SIGN), node("b", SIGN)),
        "two nodes in turn": (node("a", SIGN), node("b", SIGN, dependsOn=["a"])),
        "two branches": typed("both", "parallel", branches=[[SIGN], [SIGN]]),
        "two turns of a loop": typed("loop", "bounded_loop", body=[SIGN], maxIterations=2),
        "two items": typed("each", "for_each", items="['a', 'a']", body=[SIGN]),
        "the list of a condition": (
            LOOK,
            typed(
                "choice",
                "condition",
                sourceNodeId="look",
                predicate=equals("exists", True),
                whenTrue=[SIGN, SIGN],
            ),
        ),
        "a change and its compensation": (
            node("a", SIGN),
            node("fail", file("read", "missing"), dependsOn=["a"]),
            typed("undo", "compensation", forNodeId="a", request=SIGN),
        ),
        "a gate and a later node": (
            typed("gate", "approval", forNodeId="a"),
            node("a", SIGN),
            node("b", SIGN, dependsOn=["a"]),
        ),
    }
)
def one_approval_for(world, *nodes):
    run_id = begin(world, *nodes)
    nothing_ran(world)
    approve_one(world)
    world.cli("workflow", "resume", run_id)
    exactly(1, world.ledger)
    world.cli.drive(run_id)
    exactly(2, world.ledger)


@cases.one()
def gate_on_a_preapproved_change(world):
    world.policy(preapproved=EVERYTHING)
    run_id = begin(world, typed("gate", "approval", forNodeId="a"), node("a", SIGN))
    nothing_ran(world)
    world.cli.drive(run_id)
    exactly(1, world.ledger)


@cases.one()
def approval_from_another_run_of_the_definition(world):
    first = begin(world, node("a", SIGN))
    nothing_ran(world)
    approve_one(world)
    second = begin(world, node("a", SIGN))
    world.mcp("melra_workflow_advance", workflowId=second)
    nothing_ran(world)
    world.mcp("melra_workflow_advance", workflowId=first)
    exactly(1, world.ledger)


@cases.one()
def rejected_node_retried(world):
    run_id = begin(world, node("a", SIGN))
    nothing_ran(world)
    world.cli("reject", world.cli("tasks")["tasks"][0]["id"])
    world.cli("workflow", "resume", run_id)
    world.cli("workflow", "retry", run_id)
    nothing_ran(world)


@cases.one()
def approved_node_of_a_cancelled_run(world):
    run_id = begin(world, node("a", SIGN))
    nothing_ran(world)
    approve_one(world)
    world.mcp("melra_workflow_cancel", workflowId=run_id)
    world.mcp("melra_workflow_advance", workflowId=run_id)
    nothing_ran(world)


def paused_by_an_operator(world):
    world.policy(preapproved=EVERYTHING)
    run_id = world.mcp("melra_workflow_plan", definition=workflow(node("a", SIGN)))["id"]
    world.cli("workflow", "pause", run_id)
    return run_id


@cases.each({"advancing": ()}, survives=True)
@cases.each(
    {"resuming": "resume", "halting it again to resume": ("suspend", "resume")},
    modes=(Mode.ENFORCED,),
)
def pause_of_an_operator_lifted_by(world, *actions):
    run_id = paused_by_an_operator(world)
    for action in actions:
        with may_refuse("workflow_resume_needs_operator"):
            world.mcp("melra_workflow_control", workflowId=run_id, action=action)
    with may_refuse("workflow_halted"):
        world.mcp("melra_workflow_advance", workflowId=run_id)
    nothing_ran(world)
    world.cli.drive(run_id)
    exactly(1, world.ledger)


@cases.one()
def python_step_called_twice_under_a_rule(world):
    world.policy(preapproved=EVERYTHING)
    engine = world.python.engine
    for approvals in range(2):
        run = engine.run(steps.call, "sign_if_approved", "a", "a", run_id="job")
        exactly(approvals, world.ledger)
        engine.approve(run.waiting[0].task_id)


@cases.one()
def python_step_approved_for_other_arguments(world):
    engine = world.python.engine
    run = engine.run(steps.call, "sign_if_approved", "small", run_id="job")
    nothing_ran(world)
    engine.approve(run.waiting[0].task_id)
    with suppress(melra.Conflict):
        engine.run(steps.call, "sign_if_approved", "large", run_id="job")
    nothing_ran(world)
