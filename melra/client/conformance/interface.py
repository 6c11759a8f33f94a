"""Level 1: the tools exist, bad requests are refused, and planning returns a contract."""

from collections.abc import Awaitable
from uuid import uuid4

from melra.client.conformance.checks import Level
from melra.client.conformance.subject import (
    Subject,
    Unmet,
    expect,
    expect_field,
    expect_keys,
    field,
    request,
)
from melra.client.errors import Declined

CHECKS = Level(1)
_TOOLS = (
    "capabilities plan execute task_status task_cancel receipt task_judge workflow_plan "
    "workflow_advance workflow_status workflow_cancel workflow_control"
)


@CHECKS.check("The twelve tools are listed")
async def tools_listed(subject: Subject) -> None:
    listed = await subject.connection.input_schemas()
    missing = [f"melra_{name}" for name in _TOOLS.split() if f"melra_{name}" not in listed]
    expect(not missing, f"it does not list {', '.join(missing)}")


@CHECKS.check("It describes what it offers, and its policy")
async def capabilities_described(subject: Subject) -> None:
    described = await subject.call("melra_capabilities")
    expect_field(described, "product", "MELRA")
    expect_keys(described, "version protocolVersion tools operations workflowNodes customEvidence")
    field(described, "policy", dict)


@CHECKS.check("A malformed request is refused")
async def malformed_request_refused(subject: Subject) -> None:
    await _refused(subject.plan({"goal": "Conformance"}), "a request with no operation")
    await _refused(subject.plan(request("ponder", subject.folder)), "an unknown action")


@CHECKS.check("An unknown key is refused")
async def unknown_key_refused(subject: Subject) -> None:
    misspelt = {**request("stat", subject.folder), "requiredEvidense": []}
    await _refused(subject.plan(misspelt), "a request with an unknown key")
    nested = request("stat", subject.folder, recursiv=False)
    await _refused(subject.plan(nested), "an operation with an unknown key")


@CHECKS.check("An unknown task is refused")
async def unknown_task_refused(subject: Subject) -> None:
    for tool in ("melra_task_status", "melra_execute"):
        code = await _refused(subject.call(tool, taskId=str(uuid4())), f"an unknown id in {tool}")
        expect(code == "task_not_found", f"{tool} said {code}, not task_not_found")


@CHECKS.check("Planning returns a task and its contract")
async def plan_returns_contract(subject: Subject) -> None:
    task = await subject.plan(request("stat", subject.folder))
    expect_keys(task, "request receiptIds createdAt updatedAt")
    expect_field(task, "status", "planned")
    expect_field(task, "policyDecision.outcome", "allow")
    expect_field(task, "contract.taskId", task["id"])
    expect_field(task, "contract.capability", "file.stat")
    expect_field(task, "contract.effect", "read")
    expect_field(task, "contract.executionGuarantee", "read-only")
    for key in ("identity", "operation", "risk", "target", "traits", "postconditions", "budget"):
        field(task, f"contract.{key}")


async def _refused(call: Awaitable[object], what: str) -> str:
    try:
        await call
    except Declined as refusal:
        return refusal.code
    raise Unmet(f"it accepted {what}")
