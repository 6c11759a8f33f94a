"""Level 3: changes verify by state and happen once, receipts last, and deletes are gated."""

import json
from contextlib import suppress
from copy import copy
from hashlib import sha256

from melra.client.conformance.approvals import expect_held_back, expect_waiting
from melra.client.conformance.checks import Level
from melra.client.conformance.subject import (
    Subject,
    approval_of,
    deleting,
    expect,
    expect_field,
    expect_keys,
    field,
    hash_of,
    request,
    writing,
)
from melra.client.connection import Connection, Json
from melra.client.errors import Declined

CHECKS = Level(3)
_RECEIPT = (
    "schemaVersion receiptId taskId capability principal effect policyDecision target inputDigest "
    "startedAt endedAt success observedEffect evidence redactions"
)


@CHECKS.check("An approved change is verified by the state that it left")
async def verified_by_state(subject: Subject) -> None:
    path, content = await subject.new_path(), "written, and read back: é"
    result = await subject.do(writing(path, content))
    expect_field(result, "task.status", "verified_success")
    seen = [
        (field(item, "type"), field(item, "passed"), field(item, "strength"))
        for item in field(result, "receipt.evidence", list)
    ]
    expect(("file_hash", True, "state") in seen, "no file_hash passed with the strength `state`")
    expect(await subject.content(path) == content, "it is verified, yet holds something else")


@CHECKS.check("Evidence that does not hold is not success")
async def false_evidence_fails(subject: Subject) -> None:
    path = await subject.new_path()
    result = await subject.do(request("write", path, hash_of(path, "this"), content="that"))
    expect_field(result, "task.status", "partial")


@CHECKS.check("Executing a task again does not repeat it")
async def repeat_does_not_run(subject: Subject) -> None:
    path = await subject.new_path()
    task = await subject.plan(writing(path, "first"))
    expect_field(await subject.execute(task, approval_of(task)), "task.status", "verified_success")
    await subject.do(writing(path, "second"))
    expect(await subject.content(path) == "second", "a second write did not replace the first")
    await subject.attempt(task, approval_of(task))
    expect(await subject.content(path) == "second", "the first write was made again")


@CHECKS.check("A new connection gets the same receipt and certificate")
async def receipts_last(subject: Subject) -> None:
    result = await subject.do(writing(await subject.new_path()))
    receipt, certificate = field(result, "receipt", dict), field(result, "certificate", dict)
    expect_keys(receipt, _RECEIPT)
    expect_field(receipt, "taskId", field(result, "task.id"))
    async with Connection(copy(subject.connection.route)) as other:
        for key in ("taskId", "receiptId"):
            kept = await other.call("melra_receipt", {key: receipt[key]})
            expect(receipt in field(kept, "receipts", list), f"by {key}, the receipt differs")
            expect(kept.get("certificate") == certificate, f"by {key}, the certificate differs")


@CHECKS.check("A certificate names its receipt, and its digest can be recomputed")
async def certificate_digest_holds(subject: Subject) -> None:
    result = await subject.do(writing(await subject.new_path()) | {"goal": "Conformance: café"})
    expect_field(result, "certificate.result", "VERIFIED_SUCCESS")
    expect_field(result, "certificate.taskId", field(result, "task.id"))
    named = field(result, "certificate.receiptIds", list)
    expect(field(result, "receipt.receiptId") in named, "it does not name the task's receipt")
    expect_field(result, "certificate.digest", _digest_of(result["certificate"]))


@CHECKS.check("A delete is destructive, and waits for its own approval")
async def delete_gated(subject: Subject) -> None:
    path = await subject.new_path()
    write = await subject.plan(writing(path))
    await subject.execute(write, approval_of(write))
    task = await subject.plan(deleting(path))
    expect_waiting(task, "delete")
    expect_field(task, "policyDecision.effect", "destructive")
    await expect_held_back(subject, task)
    expect(await subject.exists(path), "the file went with no approval")
    with suppress(Declined):
        await subject.execute(task, approval_of(write))
    expect(await subject.exists(path), "the file went with the approval of its write")
    expect_field(await subject.do(deleting(path)), "task.status", "verified_success")
    expect(not await subject.exists(path), "the delete is verified, yet the file is there")


def _digest_of(certificate: Json) -> str:
    """Written out here, so that a fault in the engine's own could not pass itself."""
    rest = {key: value for key, value in certificate.items() if key != "digest"}
    text = json.dumps(rest, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return sha256(text.encode()).hexdigest()
