from tests.support.machine import until
from tests.support.server import StdioServer

NAMES = "read_file list_files write_file move_file delete_file run_command browse browser_read browser_click browser_type remember recall approve"  # noqa: E501


def approved(server, tool, **arguments):
    asked = server.call(tool, **arguments)
    assert set(asked) == {"status", "taskId", "phrase", "expiresAt"}
    assert asked["status"] == "approval_required"
    return server.call("approve", taskId=asked["taskId"], phrase=asked["phrase"])


def test_all_thirteen_are_offered(server):
    assert server.call("melra_capabilities")["tools"][12:] == NAMES.split()


def test_files_are_written_read_moved_listed_and_deleted(server, shared):
    assert approved(server, "write_file", path="note", content="né")["status"] == "verified_success"
    assert server.call("read_file", path="note")["result"]["content"] == "né"
    approved(server, "move_file", path="note", destination="moved")
    assert {"name": "moved", "type": "file"} in server.call("list_files")["result"]["entries"]
    done = approved(server, "delete_file", path="moved")
    assert not (shared.work / "moved").exists()
    assert shared.melra("inspect", done["taskId"])["receipts"][0]["effect"] == "destructive"


def test_an_agent_is_warned_that_a_file_would_be_replaced(server, shared):
    for name in ("source", "taken"):
        (shared.work / name).write_text(name)
    for asked in (
        server.call("write_file", path="taken", content=""),
        server.call("move_file", path="source", destination="taken"),
    ):
        assert "replace an existing file" in asked["warning"]
        assert "replace an existing file" in server.error("melra_execute", taskId=asked["taskId"])


def test_an_empty_file_can_be_written(server, shared):
    approved(server, "write_file", path="empty", content="")
    assert (shared.work / "empty").read_text() == ""


def test_a_command_runs_once_and_only_with_its_phrase(server, shared):
    asked = server.call("run_command", command="python3", args=["effect.py", "ran", "1"])
    assert (
        server.code("approve", taskId=asked["taskId"], phrase="yes") == "approval_phrase_mismatch"
    )
    assert "ran" not in shared.ledger
    for _ in range(2):
        done = server.call("approve", taskId=asked["taskId"], phrase=asked["phrase"])
    assert (done["status"], done["result"]["stderr"]) == ("partial", "ran went wrong\n")
    assert shared.ledger.count("ran") == 1


def test_what_the_policy_denies_is_blocked_with_the_reason(server):
    blocked = server.call("run_command", command="sh", args=["-c", "true"])
    assert (blocked["status"], blocked["reason"]) == ("blocked", "command_not_allowlisted")
    assert server.call("approve", taskId=blocked["taskId"], phrase="APPROVE")["status"] == "blocked"


def test_a_read_that_fails_says_why(server):
    failed = server.call("read_file", path="absent")
    assert (failed["status"], "absent" in failed["error"]) == ("failed", True)


def test_what_is_remembered_is_recalled(server):
    stored = approved(server, "remember", key="tea", value="Green, no sugar", tags=["drinks"])
    (found,) = server.call("recall", query="Does she take sugar?", limit=1)["result"]["memories"]
    assert (found["id"], found["tags"]) == (stored["result"]["id"], ["drinks"])


def test_an_approval_that_has_expired_is_asked_for_again(machine):
    machine.env["MELRA_HARNESS_TOOLS"] = "1"
    machine.policy(approvalTtlMs=1)
    server = StdioServer(machine)
    asked = server.call("write_file", path="late", content="text")
    until(
        lambda: "expired" in str(server.call("melra_task_status", taskId=asked["taskId"])["next"])
    )
    machine.policy()
    again = server.call("approve", taskId=asked["taskId"], phrase=asked["phrase"])
    assert again["status"] == "approval_required"
    assert not (machine.work / "late").exists()
    done = server.call("approve", taskId=again["taskId"], phrase=again["phrase"])
    assert done["status"] == "verified_success"


def test_a_bad_argument_is_named_as_its_caller_wrote_it(server):
    said = server.error("recall", query="tea", limit=100_000)
    assert said.startswith("request_invalid: recall: limit: must be at most")


def test_in_enforced_mode_an_operator_takes_the_place_of_the_phrase(machine):
    machine.env |= {"MELRA_HARNESS_TOOLS": "1", "MELRA_MODE": "enforced"}
    machine.policy(sandbox="off")
    server = StdioServer(machine)
    asked = server.call("write_file", path="note", content="text")
    assert set(asked) == {"status", "taskId", "expiresAt", "detail"}
    machine.melra("approve", asked["taskId"])
    assert server.call("approve", taskId=asked["taskId"])["status"] == "verified_success"
