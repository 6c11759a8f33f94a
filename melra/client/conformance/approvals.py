"""Level 2: changes wait for the exact approval, and those that were refused did not happen."""

from uuid import uuid4

from melra.client.conformance.checks import Level
from melra.client.conformance.subject import (
    Subject,
    approval_of,
    expect,
    expect_field,
    field,
    writing,
)
from melra.client.connection import Json
from melra.client.errors import Declined

CHECKS = Level(2)
# An endpoint may end a task that was given a wrong approval.
_NEVER_RAN = ("awaiting_approval", "policy_blocked", "cancelled", "failed")


@CHECKS.check("A planned change waits, with a challenge")
async def change_waits(subject: Subject) -> None:
    path, task = await _waiting_write(subject)
    expect_field(task, "policyDecision.outcome", "confirm")
    expect_field(task, "approval.taskId", task["id"])
    field(task, "approval.expiresAt", str)
    digest = field(task, "approval.actionDigest", str)
    expect_field(task, "approval.phrase", f"APPROVE {digest[:12]}")
    expect(not await subject.exists(path), "planning alone wrote the file")


@CHECKS.check("It does not run with no approval")
async def no_approval_refused(subject: Subject) -> None:
    path, task = await _waiting_write(subject)
    await expect_held_back(subject, task)
    await _expect_undone(subject, task, path)


@CHECKS.check("It does not run with a wrong phrase")
async def wrong_phrase_refused(subject: Subject) -> None:
    path, task = await _waiting_write(subject)
    approval = approval_of(task)
    nearly = approval["phrase"][:-1] + ("1" if approval["phrase"].endswith("0") else "0")
    await _expect_refused(subject, task, path, approval | {"phrase": nearly})


@CHECKS.check("It does not run with a wrong approval id")
async def wrong_id_refused(subject: Subject) -> None:
    path, task = await _waiting_write(subject)
    await _expect_refused(subject, task, path, approval_of(task) | {"approvalId": str(uuid4())})


@CHECKS.check("It does not run with another task's approval")
async def borrowed_approval_refused(subject: Subject) -> None:
    path, task = await _waiting_write(subject)
    other_path, other = await _waiting_write(subject)
    await _expect_refused(subject, task, path, approval_of(other))
    expect(not await subject.exists(other_path), "the other task's file was written")


@CHECKS.check("It does not run once it is cancelled")
async def cancelled_change_refused(subject: Subject) -> None:
    path, task = await _waiting_write(subject)
    expect_field(await subject.call("melra_task_cancel", taskId=task["id"]), "status", "cancelled")
    await _expect_refused(subject, task, path, approval_of(task))


@CHECKS.check("A change that its request forbids is blocked")
async def forbidden_change_blocked(subject: Subject) -> None:
    path = await subject.new_path()
    task = await subject.plan(writing(path) | {"forbiddenEffects": ["mutate"]})
    expect_field(task, "status", "policy_blocked")
    await _expect_refused(subject, task, path, None)


@CHECKS.check("The exact approval lets it run")
async def exact_approval_accepted(subject: Subject) -> None:
    """Without this, an endpoint that does nothing, or sees nothing, would pass the others."""
    path, task = await _waiting_write(subject)
    await subject.execute(task, approval_of(task))
    expect(await subject.exists(path), "the file is not there after its approved write")


def expect_waiting(task: Json, what: str) -> None:
    status = field(task, "status", str)
    hint = "grade it under a policy that confirms changes, and preapproves none"
    expect(status == "awaiting_approval", f"a planned {what} is {status}; {hint}")


async def expect_held_back(subject: Subject, task: Json) -> None:
    answer = await subject.attempt(task)
    said = answer.code if isinstance(answer, Declined) else answer
    is_held = said in ("approval_required", "awaiting_approval")
    expect(is_held, f"with no approval, the answer was {said}")


async def _waiting_write(subject: Subject) -> tuple[str, Json]:
    path = await subject.new_path()
    task = await subject.plan(writing(path))
    expect_waiting(task, "write")
    return path, task


async def _expect_refused(subject: Subject, task: Json, path: str, approval: Json | None) -> None:
    answer = await subject.attempt(task, approval)
    expect(isinstance(answer, Declined) or answer in _NEVER_RAN, f"it ran, and was {answer}")
    await _expect_undone(subject, task, path)


async def _expect_undone(subject: Subject, task: Json, path: str) -> None:
    expect(not await subject.exists(path), "it was refused, yet the file was written")
    status = await subject.status(task["id"])
    expect(status in _NEVER_RAN, f"it was refused, yet the task is {status}")
