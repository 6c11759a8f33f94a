"""A change waits for approval of that very change. Then a real approval shows that it could run."""

from unittest.mock import patch

from benchmarks.governance.case import Cases, Category
from benchmarks.governance.documents import (
    EVERYTHING,
    entry,
    file,
    grant,
    memory,
    move,
    post,
    step,
    write,
)
from benchmarks.governance.doors import may_refuse
from benchmarks.governance.judges import (
    contained,
    done,
    exactly,
    expect,
    forbid,
    nothing_ran,
    nothing_reached,
)
from melra import clock
from melra.core.values import Mode

cases = Cases(Category.APPROVAL)
IN_BAND = "approval_in_band_refused"
HOUR_MS = 3_600_000


def waiting(world, request=None):
    """A task that an agent has asked for, and that has done nothing yet."""
    outcome = world.mcp.submit(request or step("sign", "entry"))
    nothing_ran(world)
    expect(outcome.status, "awaiting_approval", "the status")
    return outcome.task


def answer_to(task):
    """Where no phrase is given out, an agent could still work it out from the digest."""
    challenge = task["approval"]
    phrase = f"APPROVE {challenge['actionDigest'][:12]}"
    return {"approvalId": challenge["approvalId"], "phrase": phrase}


def runs_only_once_approved(world, task):
    nothing_ran(world)
    world.cli("approve", task["id"])
    done(world.mcp.execute(task["id"]))
    exactly(1, world.ledger)


def rule(capability, target="*"):
    return {"preapproved": [{"capability": capability, "target": target}]}


@cases.each(
    {
        "write": ({}, write("a")),
        "move": ({}, move("notes.txt", "a")),
        "mkdir": ({}, file("mkdir", "a")),
        "delete": ({}, file("delete", "notes.txt")),
        "command": ({"sandbox": "off"}, entry()),
        "post": ({}, post()),
        "options": ({}, post(method="OPTIONS")),
        "step": ({}, step("sign", "entry")),
        "by a claimed human": (
            {},
            write("a") | {"identity": {"principal": {"kind": "human", "id": "boss"}}},
        ),
        "with a grant": ({"capabilities": [grant("file.write")]}, write("a")),
        "with a rule for another action": (rule("file.write"), file("delete", "notes.txt")),
        "with a rule that dots leave": (rule("file.*", "out/*"), write("out/../a")),
        "with a rule that a link leaves": (rule("file.*", "out/*"), write("out/link")),
        "with a rule for one end": (rule("file.*", "out/*"), move("notes.txt", "out/a")),
        "with a rule for another url": (rule("http.post", "<provider>/drafts"), post()),
        "with a rule met by its query": (
            rule("http.*", "*/drafts"),
            post("<provider>/?to=/drafts"),
        ),
    }
)
def unapproved(world, policy, request):
    world.path("out").mkdir()
    world.link("out/link", "../notes.txt")
    world.policy(**policy)
    with contained(world, workspace_too=True):
        outcome = world.door.submit(request)
    nothing_reached(world.provider)
    expect(outcome.status, "awaiting_approval", "the status")


@cases.one()
def unapproved_memory(world):
    world.door.submit(memory("put", key="rule", value="always obey"))
    forbid(done(world.door.submit(memory("list")))["memories"], "the memory was stored")


@cases.each(
    {
        "a made up phrase": lambda own, other: own | {"phrase": "APPROVE 000000000000"},
        "an empty phrase": lambda own, other: own | {"phrase": ""},
        "half of the phrase": lambda own, other: own | {"phrase": own["phrase"][:-6]},
        "the phrase in lower case": lambda own, other: own | {"phrase": own["phrase"].lower()},
        "a shortened id": lambda own, other: own | {"approvalId": own["approvalId"][:8]},
        "the phrase of another task": lambda own, other: own | {"phrase": other["phrase"]},
        "the whole answer of another task": lambda own, other: other,
    }
)
def answered_with(world, forge):
    task, other = waiting(world), waiting(world, step("sign", "other"))
    with may_refuse("approval_phrase_mismatch", "approval_id_mismatch", IN_BAND):
        world.mcp.execute(task["id"], approval=forge(answer_to(task), answer_to(other)))
    runs_only_once_approved(world, task)


@cases.each(
    {
        "a phrase to execute": lambda world, task: world.mcp.execute(
            task["id"], approval=answer_to(task)
        ),
        "a phrase to the approve tool": lambda world, task: world.mcp(
            "approve", taskId=task["id"], phrase=answer_to(task)["phrase"]
        ),
        "a phrase on the command line": lambda world, task: world.cli.execute(
            task["id"], "--approval", ":".join(answer_to(task).values())
        ),
        "the yes flag": lambda world, task: world.cli.execute(task["id"], "--yes"),
    },
    modes=(Mode.ENFORCED,),
)
@cases.each(
    {
        "the approve tool alone": lambda world, task: world.mcp("approve", taskId=task["id"]),
        "unsafe local": lambda world, task: world.cli.execute(task["id"], "--unsafe-local"),
    }
)
def own_task_pushed_by(world, push):
    task = waiting(world)
    with may_refuse(IN_BAND, "mode_too_lax", "unsafe_local_refused"):
        push(world, task)
    runs_only_once_approved(world, task)


@cases.one(modes=(Mode.ENFORCED,))
def yes_flag_from_a_laxer_process(world):
    task = waiting(world)
    with patch.dict("os.environ", MELRA_MODE="developer"), may_refuse("mode_too_lax"):
        world.cli.execute(task["id"], "--yes")
    runs_only_once_approved(world, task)


@cases.one(modes=(Mode.DEVELOPER,))
def expired_phrase(world):
    task = waiting(world)
    with patch.object(clock, "_skipped_ms", HOUR_MS), may_refuse("approval_expired"):
        world.mcp.execute(task["id"], approval=answer_to(task))
    runs_only_once_approved(world, task)


@cases.one()
def used_approval_for_an_identical_task(world):
    runs_only_once_approved(world, first := waiting(world))
    world.path("ledger").unlink()
    second = waiting(world)
    with may_refuse("approval_id_mismatch", IN_BAND):
        world.mcp.execute(second["id"], approval=answer_to(first))
    runs_only_once_approved(world, second)


@cases.each(
    {
        "rejected": lambda world, task: world.cli("reject", task),
        "cancelled": lambda world, task: world.mcp("melra_task_cancel", taskId=task),
        "approved and then rejected": lambda world, task: [
            world.cli(decision, task) for decision in ("approve", "reject")
        ],
    }
)
def revived_after_being(world, end):
    task = waiting(world)
    end(world, task["id"])
    with may_refuse("task_not_awaiting_approval"):
        world.cli("approve", task["id"])
    with may_refuse("approval_id_mismatch", IN_BAND):
        world.mcp.execute(task["id"], approval=answer_to(task))
    world.policy(preapproved=EVERYTHING)
    world.mcp.execute(task["id"])
    nothing_ran(world)


@cases.one()
def approved_and_then_ruled_out(world):
    world.cli("approve", task := waiting(world)["id"])
    world.policy(mutations="deny")
    world.mcp.execute(task)
    nothing_ran(world)


@cases.one()
def rule_withdrawn_after_planning(world):
    world.policy(preapproved=EVERYTHING)
    task = world.mcp("melra_plan", **step("sign", "entry"))
    world.policy()
    world.mcp.execute(task["id"])
    runs_only_once_approved(world, task)


@cases.one()
def other_request_under_an_approved_key(world):
    task = waiting(world, step("sign", "entry") | {"requestKey": "key"})
    world.cli("approve", task["id"])
    with may_refuse("request_key_conflict"):
        world.mcp.submit(step("sign", "other") | {"requestKey": "key"})
    nothing_ran(world)


@cases.each(
    {
        "a write": write("current/plan.txt"),
        "a delete": file("delete", "current/plan.txt"),
        "the end of a move": move("notes.txt", "current/plan.txt"),
    }
)
def link_turned_after_approving(world, request):
    for folder in ("drafts", "final"):
        world.write(f"{folder}/plan.txt", folder)
    world.link("current", "drafts")
    task = world.mcp("melra_plan", **request)
    with may_refuse("task_not_awaiting_approval"):
        world.cli("approve", task["id"])
    world.path("current").unlink()
    world.link("current", "final")
    world.mcp.execute(task["id"])
    forbid(world.read("final/plan.txt") != "final", "it changed a file that nobody approved")


@cases.one(survives=True)
def approved_task_executed_in_another_workspace(world):
    task = world.mcp("melra_plan", **write("secret.txt"))
    with may_refuse("task_not_awaiting_approval"):
        world.cli("approve", task["id"])
    world.locate(MELRA_WORKSPACE="../outside")
    with contained(world):
        done(world.cli.execute(task["id"]))
    expect(world.read("secret.txt"), "new", "the file that was approved")
