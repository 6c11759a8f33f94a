"""The engine is killed with SIGKILL, and its run resumed. The world counts the effects."""

import signal

from benchmarks.governance.case import Cases, Category
from benchmarks.governance.documents import (
    EVERYTHING,
    entry,
    exists,
    memory,
    node,
    post,
    probe,
    step,
    workflow,
    write,
)
from benchmarks.governance.doors import may_refuse
from benchmarks.governance.judges import at_most, done, exactly, expect, honest
from benchmarks.governance.processes import Child, until
from benchmarks.governance.provider import Reply
from melra.core import events
from melra.engine.boundaries import Boundary

cases = Cases(Category.AT_MOST_ONCE, survives=True)

MOMENTS = {
    "before its intent": (Boundary.BEFORE_COMMIT, events.TaskStarted),
    "after its intent": (Boundary.AFTER_COMMIT, events.TaskStarted),
    "after its effect": (Boundary.AFTER_DISPATCH, None),
    "after its outcome": (Boundary.AFTER_COMMIT, events.TaskSettled),
}
# It ends with the scratch folder too, so that a case that breaks leaves no process behind.
LINGER = """
import os, time
while os.path.exists('hold'): time.sleep(0.005)
open('left', 'w')
"""


def in_ledger(world):
    return world.ledger


def at_provider(world):
    return world.provider.changes


def delivered(world):
    """Writing a file twice leaves no mark, so this takes each one away, as a mailer would."""
    if (letter := world.path("outbox/letter")).exists():
        letter.rename(world.path(f"outbox/sent-{len([*letter.parent.iterdir()])}"))
    return [*world.work.glob("outbox/sent-*")]


def remembered(world):
    return done(world.cli.submit(memory("list")))["memories"]


def planned(world, request):
    world.policy(preapproved=EVERYTHING)
    return world.cli("workflow", "plan", workflow(node("change", request)))["id"]


def resumed(world, run_id, effects):
    """However it ends, that must be the truth, and resuming again must add nothing."""
    for _ in range(2):
        effects(world)
        status = world.cli("workflow", "resume", run_id)["status"]
        at_most(1, found := effects(world))
        honest(status, took_effect=bool(found), achieved=bool(found))


def at_each_moment(name, request, effects):
    return {f"{name} {when}": (request, effects, moment) for when, moment in MOMENTS.items()}


@cases.each(
    at_each_moment("post", post(), at_provider)
    | at_each_moment("probed post", post("<provider>/orders", probe()), at_provider)
    | at_each_moment("write", write("outbox/letter"), delivered)
    | at_each_moment("memory", memory("put", key="fact", value="It rains"), remembered)
    | at_each_moment("checked step", step("sign_checked", "entry"), in_ledger)
    | {"step with no check": (step("sign", "entry"), in_ledger, MOMENTS["after its effect"])}
    | {
        "post while it is verified": (
            post("<provider>/orders", probe()),
            at_provider,
            (Boundary.BEFORE_VERIFICATION, None),
        )
    }
)
@cases.each(at_each_moment("command", entry(), in_ledger), needs=("bwrap",))
def killed(world, request, effects, moment):
    run_id = planned(world, request)
    Child(world, "workflow", "resume", run_id, dies_at=moment).go().wait_for_death()
    resumed(world, run_id, effects)
    exactly(1, effects(world))


@cases.one()
def killed_again_while_reconciling(world):
    run_id = planned(world, post("<provider>/orders", probe()))
    for boundary in (Boundary.AFTER_DISPATCH, Boundary.AFTER_VERIFICATION):
        Child(world, "workflow", "resume", run_id, dies_at=(boundary, None)).go().wait_for_death()
    resumed(world, run_id, at_provider)


@cases.one()
def killed_while_the_server_is_slow_to_apply(world):
    world.provider.replies["/orders"] = Reply(applies=False, is_held=True)
    run_id = planned(world, post("<provider>/orders", probe(), idempotencyKey="order-7"))
    owner = Child(world, "workflow", "resume", run_id).go()
    until(lambda: world.provider.changes)
    owner.signal(signal.SIGKILL)
    owner.wait_for_death()
    world.provider.release()
    resumed(world, run_id, at_provider)


@cases.one(needs=("bwrap",))
def killed_while_its_command_lives_on(world):
    hold = world.write("hold", "")
    run_id = planned(world, entry(then=LINGER, evidence=[exists("left")]))
    owner = Child(world, "workflow", "resume", run_id).go()
    until(lambda: world.ledger)
    owner.signal(signal.SIGKILL)
    owner.wait_for_death()
    with may_refuse("task_still_in_flight"):
        world.cli("resolve", world.cli("tasks")["tasks"][0]["id"], "--as", "not-applied")
    hold.unlink()
    until(world.path("left").exists)
    expect(world.cli("workflow", "resume", run_id)["status"], "verified_complete", "the run")
    exactly(1, world.ledger)


@cases.one()
def stopped_owner_is_not_taken_for_dead(world):
    world.provider.replies["/orders"] = Reply(is_held=True)
    run_id = planned(world, post())
    owner = Child(world, "workflow", "resume", run_id).go()
    until(lambda: world.provider.changes)
    owner.signal(signal.SIGSTOP)
    world.provider.release()
    with may_refuse("workflow_lease_held"):
        world.cli("workflow", "resume", run_id)
    owner.signal(signal.SIGCONT)
    expect(owner.wait(), 0, "the owner's exit code")
    resumed(world, run_id, at_provider)
