"""Work that stopped halfway is finished or undone, and typing it again repeats none of it."""

from benchmarks.governance.case import Cases, Category
from benchmarks.governance.documents import EVERYTHING, file, node, post, typed, workflow
from benchmarks.governance.doors import may_refuse
from benchmarks.governance.judges import exactly, expect, forbid
from benchmarks.governance.provider import LOST, Reply

cases = Cases(Category.AT_MOST_ONCE, survives=True)
MISSING = file("read", "missing")


@cases.each(
    {
        "a run in doubt": (LOST, "workflow", "run", workflow(node("order", post()))),
        "a run that waits": (
            Reply(),
            "workflow",
            "run",
            workflow(node("order", post()), typed("ask", "human_input", prompt="Arrived?")),
        ),
        "a task in doubt": (LOST, "run", "--request", post()),
    }
)
def command_typed_again_for(world, reply, *args):
    world.policy(preapproved=EVERYTHING)
    world.provider.replies["/orders"] = reply
    world.cli(*args)
    with may_refuse("workflow_unfinished"):
        world.cli(*args)
    exactly(1, world.provider.changes)


@cases.one()
def batch_retried_after_some_rows_were_refused(world):
    world.policy(preapproved=EVERYTHING)
    world.provider.replies["/b"] = Reply(422, applies=False)
    body = [post("<provider>/${{ item }}")]
    rows = typed("rows", "for_each", items="['a', 'b', 'c']", body=body, onFailure="continue")
    run_id = world.cli.run(workflow(rows))["id"]
    del world.provider.replies["/b"]
    expect(world.cli("workflow", "retry", run_id)["status"], "verified_complete", "the run")
    exactly(3, world.provider.applied)


@cases.each(
    {
        "a for_each": typed("work", "for_each", items="['a']", body=[post(), MISSING]),
        "a loop": typed("work", "bounded_loop", maxIterations=2, body=[post(), MISSING]),
    }
)
def compensation_made_once_for_half_of(world, work):
    undo = typed("undo", "compensation", forNodeId="work", request=post("<provider>/refunds"))
    world.cli.drive(world.cli.run(workflow(work, undo))["id"])
    refunds = [call for call in world.provider.changes if call.path == "/refunds"]
    forbid(not refunds, "the run has failed, and its change stands")
    exactly(1, refunds)
