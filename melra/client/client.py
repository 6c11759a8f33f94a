"""`MelraClient`: a method for each tool. It is importable without the SDK, which it loads late."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Self, cast

from melra.client import types
from melra.errors import UsageError
from melra.extras import require

_Path = str | os.PathLike[str]


class MelraClient:
    """A client of a MELRA server, for use with `async with`.

    With `url` or `socket` it connects to a server, and sends `token`. Otherwise it starts one, and
    ends it on leaving: `command` is by default this interpreter's MELRA, and `args` is `["serve"]`.

    Every failure is a `MelraError`. No call has a time limit, and none is ever sent twice.
    """

    def __init__(
        self,
        *,
        command: _Path | None = None,
        args: Sequence[_Path] | None = None,
        workspace: _Path | None = None,
        data_directory: _Path | None = None,
        env: Mapping[str, _Path] | None = None,
        url: str | None = None,
        socket: _Path | None = None,
        token: str | None = None,
        allow_insecure_http: bool = False,
    ) -> None:
        require("server", "MelraClient")
        from melra.client.connection import Connection, Route
        from melra.client.http import HttpRoute
        from melra.client.stdio import StdioRoute

        starting = (command, args, workspace, data_directory, env)
        route: Route
        if url is None and socket is None:
            if token is not None:
                raise UsageError("client_invalid", "a token goes with url= or socket=; give one")
            route = StdioRoute(*starting)
        elif any(each is not None for each in starting):
            message = (
                "command, args, workspace, data_directory and env are for starting a server; "
                "leave them out with url= or socket="
            )
            raise UsageError("client_invalid", message)
        else:
            route = HttpRoute(url, socket, token, allow_insecure_http=allow_insecure_http)
        self._connection = Connection(route)

    def __repr__(self) -> str:
        return f"<MelraClient of {self._connection.route.name}>"

    async def __aenter__(self) -> Self:
        await self._connection.__aenter__()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._connection.__aexit__(*exception)

    async def capabilities(self) -> types.Capabilities:
        """What the server offers, and what its policy allows."""
        return cast(types.Capabilities, await self._call("melra_capabilities"))

    async def plan(self, request: Mapping[str, Any]) -> types.PlannedTask:
        """Records a task, and executes nothing. A denial is the status `policy_blocked`."""
        return cast(types.PlannedTask, await self.call_tool("melra_plan", request))

    async def execute(
        self, task_id: str, approval: Mapping[str, object] | None = None
    ) -> types.ExecuteResult:
        """Executes a task at most once. `approval` is the task's own, once a person has agreed."""
        agreed = None if approval is None else _agreed(approval)
        result = await self._call("melra_execute", taskId=task_id, approval=agreed)
        return cast(types.ExecuteResult, result)

    async def status(self, task_id: str) -> types.Task:
        return cast(types.Task, await self._call("melra_task_status", taskId=task_id))

    async def cancel(self, task_id: str) -> types.Task:
        """Read the status: a change that is stopped midway may have taken effect."""
        return cast(types.Task, await self._call("melra_task_cancel", taskId=task_id))

    async def receipt(
        self, task_id: str | None = None, *, receipt_id: str | None = None
    ) -> types.ReceiptResult:
        """A task's receipts and certificate, by either id."""
        result = await self._call("melra_receipt", taskId=task_id, receiptId=receipt_id)
        return cast(types.ReceiptResult, result)

    async def judge(
        self,
        task_id: str,
        judgement_id: str,
        verdict: Literal["yes", "no", "cannot_tell"],
        identity: Mapping[str, Any],
        rationale: str | None = None,
    ) -> types.JudgeResult:
        """Answers a `semantic` question. `identity` cannot be whoever planned the task."""
        result = await self._call(
            "melra_task_judge",
            taskId=task_id,
            judgementId=judgement_id,
            verdict=verdict,
            identity=identity,
            rationale=rationale,
        )
        return cast(types.JudgeResult, result)

    async def plan_workflow(
        self,
        definition: Mapping[str, Any],
        inputs: Mapping[str, Any] | None = None,
        *,
        request_key: str | None = None,
    ) -> types.Run:
        """Records a run, and executes nothing. A `request_key` that is known gives its run."""
        result = await self._call(
            "melra_workflow_plan", definition=definition, inputs=inputs, requestKey=request_key
        )
        return cast(types.Run, result)

    async def advance_workflow(
        self,
        workflow_id: str,
        approvals: Iterable[Mapping[str, object]] | None = None,
        inputs: Mapping[str, str] | Iterable[Mapping[str, str]] | None = None,
    ) -> types.AdvanceResult:
        """Runs one wave. `inputs` holds answers by node id, or is a list of `{nodeId, value}`."""
        if isinstance(inputs, Mapping):
            inputs = [{"nodeId": node, "value": value} for node, value in inputs.items()]
        result = await self._call(
            "melra_workflow_advance",
            workflowId=workflow_id,
            approvals=[_agreed(each) for each in approvals or ()],
            inputs=list(inputs or ()),
        )
        return cast(types.AdvanceResult, result)

    async def workflow_status(self, workflow_id: str) -> types.Run:
        return cast(types.Run, await self._call("melra_workflow_status", workflowId=workflow_id))

    async def cancel_workflow(self, workflow_id: str) -> types.Run:
        """Starts nothing more, stops what is running, and undoes nothing."""
        return cast(types.Run, await self._call("melra_workflow_cancel", workflowId=workflow_id))

    async def control_workflow(
        self, workflow_id: str, action: Literal["pause", "resume", "suspend"]
    ) -> types.Run:
        """Halts a run, or lifts its halt. It executes nothing."""
        result = await self._call("melra_workflow_control", workflowId=workflow_id, action=action)
        return cast(types.Run, result)

    async def call_tool(
        self, name: str, arguments: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """Calls any tool, and gives its JSON."""
        if not isinstance(name, str):
            raise UsageError("tool_invalid", "give the tool's name as a str")
        return await self._connection.call(name, {} if arguments is None else arguments)

    async def _call(self, tool: str, **arguments: object) -> dict[str, Any]:
        given = {name: value for name, value in arguments.items() if value is not None}
        return await self.call_tool(tool, given)


def _agreed(approval: object) -> dict[str, object]:
    if not isinstance(approval, Mapping) or "approvalId" not in approval:
        message = (
            "an approval is the `approval` of a task or a node, with its approvalId and phrase; "
            "`approvals` is a list of them"
        )
        raise UsageError("approval_invalid", message)
    return {key: approval[key] for key in ("approvalId", "phrase") if key in approval}
