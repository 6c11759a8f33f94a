"""The endpoint as the checks see it: it does what they ask, and remembers what to tidy."""

import secrets
from hashlib import sha256
from typing import Any

from melra.client.connection import Connection, Json
from melra.client.errors import Declined
from melra.errors import MelraError

WAITING = ("planned", "awaiting_approval")


class Unmet(MelraError):
    """The endpoint did not do as the interface says."""

    def __init__(self, message: str) -> None:
        super().__init__("not_conforming", message)


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise Unmet(otherwise)


def field(document: object, path: str, kind: type = object) -> Any:
    """Nothing that an endpoint sends is trusted to have its shape."""
    for key in path.split("."):
        if not isinstance(document, dict) or key not in document:
            raise Unmet(f"an answer has no `{path}`")
        document = document[key]
    expect(isinstance(document, kind), f"`{path}` is {document!r:.80}, not a {kind.__name__}")
    return document


def expect_field(document: object, path: str, wanted: object) -> None:
    found = field(document, path)
    expect(found == wanted, f"`{path}` is {found!r:.80}, not {wanted!r}")


def expect_keys(document: object, keys: str) -> None:
    for key in keys.split():
        field(document, key)


def request(action: str, path: str, *evidence: Json, **fields: object) -> Json:
    return {
        "goal": f"Conformance: {action} {path}",
        "operation": {"kind": "file", "action": action, "path": path, **fields},
        "requiredEvidence": list(evidence),
    }


def hash_of(path: str, content: str) -> Json:
    return {"type": "file_hash", "path": path, "sha256": sha256(content.encode()).hexdigest()}


def writing(path: str, content: str = "conformance") -> Json:
    return request("write", path, hash_of(path, content), content=content)


def deleting(path: str, *, recursive: bool = False) -> Json:
    return request("delete", path, {"type": "file_absent", "path": path}, recursive=recursive)


def approval_of(task: Json) -> Json:
    return {key: field(task, f"approval.{key}", str) for key in ("approvalId", "phrase")}


class Subject:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.folder = f"melra-conformance-{secrets.token_hex(8)}"
        self.may_have_changed = False
        self.unfinished: dict[str, None] = {}  # the ids of tasks, in order
        self._has_folder = False

    async def call(self, tool: str, **arguments: object) -> Json:
        return await self.connection.call(tool, arguments)

    async def plan(self, its_request: Json) -> Json:
        # A faulty endpoint may act on a plan.
        self.may_have_changed |= its_request.get("operation", {}).get("action") == "mkdir"
        task = await self.connection.call("melra_plan", its_request)
        self.unfinished[field(task, "id", str)] = None
        return task

    async def execute(self, task: Json, approval: Json | None = None) -> Json:
        given = {} if approval is None else {"approval": approval}
        result = await self.call("melra_execute", taskId=task["id"], **given)
        if field(result, "task.status", str) == "verified_success":
            self.unfinished.pop(task["id"], None)
        return result

    async def attempt(self, task: Json, approval: Json | None = None) -> str | Declined:
        """The status after executing it, or the refusal."""
        try:
            return str((await self.execute(task, approval))["task"]["status"])
        except Declined as refusal:
            return refusal

    async def do(self, its_request: Json) -> Json:
        """Plans it, approves it if that is asked for, and executes it."""
        task = await self.plan(its_request)
        return await self.execute(task, approval_of(task) if task.get("approval") else None)

    async def status(self, task_id: str) -> str:
        return str(field(await self.call("melra_task_status", taskId=task_id), "status", str))

    async def exists(self, path: str) -> bool:
        return bool(field(await self._look("stat", path), "output.exists", bool))

    async def content(self, path: str) -> str:
        return str(field(await self._look("read", path), "output.content", str))

    async def new_path(self) -> str:
        """In a folder that exists, so that no write fails for want of one."""
        if not self._has_folder:
            await self.do(
                request("mkdir", self.folder, {"type": "file_exists", "path": self.folder})
            )
            expect(await self.exists(self.folder), "an approved mkdir made no folder")
            self._has_folder = True
        return f"{self.folder}/{secrets.token_hex(4)}.txt"

    async def _look(self, action: str, path: str) -> Json:
        result = await self.do(request(action, path))
        task = result["task"]
        what = f"{task['status']} ({task['error']})" if task.get("error") else task["status"]
        expect(task["status"] == "verified_success", f"a {action} of {path} ended {what}")
        return result
