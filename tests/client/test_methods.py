"""Each method, against a real server."""

import typing
from pathlib import Path
from types import MappingProxyType
from typing import get_args

import anyio
import pytest
from pydantic import TypeAdapter
from typing_extensions import TypedDict

from melra import MelraClient
from melra.client import types
from melra.core.machines.node import NodeStatus
from melra.core.machines.run import RunStatus
from melra.core.machines.task import TaskStatus
from melra.core.values import Strength
from tests.client.helpers import eventually, fails
from tests.support.documents import definition, effect, file, info, node, typed, write

pytestmark = pytest.mark.anyio


@pytest.fixture
async def client(server):
    async with MelraClient(url=server.url, token=server.token) as opened:
        yield opened


def for_pydantic(kind):
    """Before Python 3.12 it takes only the TypedDict of typing_extensions."""
    if hasattr(kind, "__required_keys__"):
        return TypedDict(
            kind.__name__, {k: for_pydantic(v) for k, v in kind.__annotations__.items()}
        )
    if arguments := tuple(map(for_pydantic, get_args(kind))):
        return kind.__origin__[arguments if len(arguments) > 1 else arguments[0]]
    return kind


def fitting(kind, value):
    TypeAdapter(for_pydantic(kind)).validate_python(value, strict=True)
    return value


def test_the_public_names_are_these_and_no_others():
    methods = (
        "capabilities plan execute status cancel receipt judge plan_workflow advance_workflow "
        "workflow_status cancel_workflow control_workflow call_tool"
    )
    results = (
        "AdvanceResult Approval Capabilities Certificate Contract Event Evidence ExecuteResult "
        "JudgeResult Judgement NextCommand Node NodeStatus PlannedTask PolicyDecision Receipt "
        "ReceiptResult Run RunStatus Task TaskStatus"
    )
    assert {name for name in dir(MelraClient()) if name[0] != "_"} == set(methods.split())
    assert types.__all__ == results.split()
    # pytest adds names such as `@py_builtins` to the modules of a package that has a plugin.
    public = {name for name in vars(types) if name[0].isalpha()}
    assert public - set(dir(typing)) == {*types.__all__}


def test_the_types_name_every_status_and_strength():
    for ours, theirs in (
        (types.TaskStatus, TaskStatus),
        (types.RunStatus, RunStatus),
        (types.NodeStatus, NodeStatus),
        (types.Evidence.__annotations__["strength"], Strength),
    ):
        assert set(get_args(ours)) == {each.value for each in theirs}


async def test_a_change_is_planned_approved_executed_once_and_receipted(client, shared):
    assert fitting(types.Capabilities, await client.capabilities())["product"] == "MELRA"
    task = fitting(types.PlannedTask, await client.plan(effect("once")))
    with fails("approval_required"):
        await client.execute(task["id"])
    with fails("approval_phrase_mismatch"):
        await client.execute(task["id"], task["approval"] | {"phrase": "APPROVE it"})
    assert "once" not in shared.ledger

    done = fitting(types.ExecuteResult, await client.execute(task["id"], task["approval"]))
    assert done["task"]["status"] == "verified_success"
    assert await client.execute(task["id"], task["approval"]) == done
    assert shared.ledger.count("once") == 1
    assert fitting(types.Task, await client.status(task["id"])) == done["task"]
    kept = fitting(types.ReceiptResult, await client.receipt(task["id"]))
    assert kept == {"receipts": [done["receipt"]], "certificate": done["certificate"]}
    assert await client.receipt(receipt_id=done["receipt"]["receiptId"]) == kept


async def test_a_denial_is_a_result_and_a_waiting_task_can_be_cancelled(client):
    blocked = await client.plan(write("no") | {"forbiddenEffects": ["mutate"]})
    assert fitting(types.PlannedTask, blocked)["status"] == "policy_blocked"
    task = await client.plan(write("never"))
    assert (await client.cancel(task["id"]))["status"] == "cancelled"


async def test_a_question_is_judged_by_somebody_else(client):
    task = await client.plan(info() | {"requiredEvidence": [{"type": "semantic", "question": "?"}]})
    waiting = fitting(types.ExecuteResult, await client.execute(task["id"]))["task"]
    asked = task["id"], waiting["judgements"][0]["judgementId"], "yes"
    with fails("semantic_judge_is_actor"):
        await client.judge(*asked, task["contract"]["identity"])
    judged = await client.judge(*asked, {"principal": {"kind": "human", "id": "ada"}}, "it is")
    assert fitting(types.JudgeResult, judged)["task"]["status"] == "verified_success"


async def test_a_workflow_takes_inputs_approvals_and_answers(client, shared):
    nodes = (
        node("write", write("greeting", "${{ inputs.word }}")),
        typed("first", "human_input", "write", prompt="?", choices=["a", "b"]),
        typed("second", "human_input", "first", prompt="?"),
    )
    outputs = {"both": "[nodes.first.result.value, nodes.second.result.value]"}
    document = definition(*nodes, inputs={"word": {}}, outputs=outputs)
    run_id = fitting(types.Run, await client.plan_workflow(document, {"word": "hello"}))["id"]
    run = fitting(types.AdvanceResult, await client.advance_workflow(run_id))["run"]
    assert (await client.control_workflow(run_id, "pause"))["status"] == "paused"
    with fails("workflow_halted"):
        await client.advance_workflow(run_id)
    await client.control_workflow(run_id, "resume")
    await client.advance_workflow(run_id, [run["nodes"]["write"]["approval"]])
    assert (shared.work / "greeting").read_text() == "hello"
    await client.advance_workflow(run_id, inputs={"first": "a"})
    wave = await client.advance_workflow(run_id, inputs=[{"nodeId": "second", "value": "z"}])
    assert fitting(types.AdvanceResult, wave)["run"]["outputs"] == {"both": ["a", "z"]}
    assert (await client.workflow_status(run_id))["status"] == "verified_complete"


async def test_a_workflow_is_found_again_by_its_key_and_can_be_cancelled(client):
    run = await client.plan_workflow(document := definition(node("look", info())), request_key="k")
    assert await client.plan_workflow(document, request_key="k") == run
    assert (await client.cancel_workflow(run["id"]))["status"] == "cancelled"


async def test_a_tools_error_keeps_its_code_and_says_it_once(client):
    with fails("task_not_found") as caught:
        await client.status("nothing")
    assert str(caught.value).count("task_not_found") == 1
    with fails("tool_not_found", "melra_plan"):
        await client.call_tool("melra_plam")
    with fails("request_invalid", "goal"):
        await client.plan({"gaol": "x"})


def nested(depth):
    return [nested(depth - 1)] if depth else []


@pytest.mark.parametrize("value", [Path("a"), float("nan"), "\ud800", b"x", nested(230)], ids=type)
async def test_what_is_not_json_is_refused_and_the_client_goes_on(client, value):
    with fails("document_invalid"):
        await client.plan(info() | {"goal": value})
    assert await client.plan(MappingProxyType(info() | {"constraints": ()}))


async def test_what_is_not_an_approval_or_a_document_is_named(client):
    task = await client.plan(write("unapproved"))
    for wrong in (task, task["approval"]["phrase"]):
        with fails("approval_invalid"):
            await client.execute(task["id"], wrong)
    with fails("approval_invalid"):
        await client.advance_workflow("run", task["approval"])
    with fails("document_invalid"):
        await client.plan("request.json")


async def test_calls_go_on_beside_one_that_is_held(client, shared):
    held, contents = await client.plan(effect("beside", hold=True)), {}

    async def read(name):
        (shared.work / name).write_text(name)
        task = await client.plan(file("read", name))
        contents[name] = (await client.execute(task["id"]))["output"]["content"]

    async with anyio.create_task_group() as group:
        group.start_soon(client.execute, held["id"], held["approval"])
        await eventually(lambda: "beside" in shared.ledger)
        async with anyio.create_task_group() as reads:
            for number in range(20):
                reads.start_soon(read, f"file-{number}")
        assert (await client.status(held["id"]))["status"] == "running"
        shared.release("beside")
    assert contents == {f"file-{number}": f"file-{number}" for number in range(20)}
