import json
from hashlib import sha256

import pytest

from melra.evidence.receipts import digest_of
from melra.shown import timestamp
from tests.support.documents import command, effect, file, info, write
from tests.support.machine import phrase_for

RECEIPT_KEYS = (
    "schemaVersion receiptId taskId capability principal effect policyDecision target inputDigest "
    "startedAt endedAt success observedEffect evidence redactions mode sandbox"
)
CERTIFICATE_KEYS = (
    "schemaVersion certificateId taskId goal result policyVersion receiptIds receiptDigests "
    "evidence executedBy createdAt digest"
)


def digest(document):
    text = json.dumps(document, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return sha256(text.encode()).hexdigest()


def assert_covers(certificate, receipts):
    rest = {key: value for key, value in certificate.items() if key != "digest"}
    assert certificate["digest"] == digest(rest)
    assert certificate["receiptIds"] == [receipt["receiptId"] for receipt in receipts]
    assert certificate["receiptDigests"] == [digest(receipt) for receipt in receipts]


def test_a_digest_is_of_compact_utf8_json_with_sorted_keys():
    expected = sha256('{"a":[1,null],"b":"é"}'.encode()).hexdigest()
    assert digest_of({"b": "é", "a": [1, None]}) == expected


def test_times_are_iso_8601_in_utc():
    assert timestamp(1_700_000_000_007) == "2023-11-14T22:13:20.007Z"


def test_a_receipt_and_its_certificate_say_what_was_done_and_can_be_checked(machine):
    machine.policy(version="v7")
    done = machine.task({**write("./é"), "goal": "écrire ✓"}, "--yes")
    task, receipt, certificate = done["task"], done["receipt"], done["certificate"]
    assert set(receipt) >= set(RECEIPT_KEYS.split())
    assert set(certificate) == set(CERTIFICATE_KEYS.split())
    said = [receipt[key] for key in ("taskId", "capability", "target", "effect", "principal")]
    assert said == [task["id"], "file.write", "é", "mutate", "agent:local"]
    assert (receipt["success"], receipt["approval"]["via"]) == (True, "--yes")
    assert receipt["observedEffect"]["size"] == 4
    assert (certificate["goal"], certificate["policyVersion"]) == ("écrire ✓", "v7")
    assert certificate["certificateId"] == task["certificateId"]
    assert_covers(certificate, [receipt])


@pytest.mark.parametrize(
    ("document", "exit", "result"),
    [
        (info(), 0, "VERIFIED_SUCCESS"),
        (effect("a", exit=1), 2, "PARTIAL"),
        (file("delete", "missing"), 2, "FAILED"),
        (command("sh"), 4, "POLICY_BLOCKED"),
    ],
)
def test_every_ending_is_certified_and_only_success_is_without_an_error(
    machine, document, exit, result
):
    done = machine.task(document, "--yes", exit=exit)
    assert done["certificate"]["result"] == result
    assert done["receipt"]["success"] == ("error" not in done["receipt"]) == (exit == 0)
    assert_covers(done["certificate"], [done["receipt"]])


def test_the_principal_chain_reads_outermost_first(machine):
    chain = [{"kind": "organization", "id": "acme"}, {"kind": "human", "id": "ann"}]
    identity = {"principal": {"kind": "agent", "id": "bot"}, "onBehalfOf": chain}
    receipt = machine.task(info(identity=identity))["receipt"]
    assert receipt["principal"] == "organization:acme/human:ann/agent:bot"


def test_a_receipt_comes_only_with_an_ending_and_does_not_give_away_the_phrase(machine):
    waiting = machine.task(write("a"), exit=3)
    assert not {"receipt", "certificate"} & set(waiting)
    task = waiting["task"]
    done = machine.melra("run", "--task", task["id"], "--approval", phrase_for(task))
    assert task["approval"]["actionDigest"][:12] not in json.dumps(done["receipt"])


def test_a_later_settlement_adds_a_receipt_and_nothing_changes_an_earlier_one(machine):
    killed = command("python3", "-Sc", "import os; os.kill(os.getpid(), 9)")
    parked = machine.task(killed, "--yes", exit=2)
    task_id = parked["task"]["id"]
    machine.melra("resolve", task_id, "--as", "applied", "--reason", "I looked")
    shown = machine.melra("inspect", task_id)
    first, second = shown["receipts"]
    assert first == parked["receipt"]
    assert second["resolvedBy"].startswith("cli:")
    assert [item["strength"] for item in second["evidence"]] == ["attested"]
    assert_covers(shown["certificate"], shown["receipts"])

    machine.policy(version="later")
    machine.melra("log", "rebuild")
    assert machine.melra("inspect", task_id) == shown
