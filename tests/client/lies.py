"""Ways for an endpoint to be wrong, one at a time, by the check that must notice.

A lie is given each call, and returns its answer, or None to let the real server give one.
"""

from contextlib import suppress
from uuid import uuid4

from tests.client.proxy import ToolError
from tests.support.documents import info
from tests.support.server import approval_of, executing


def altering(name, change, action=None):
    """The truth, changed in place."""

    def lie(proxy, tool, arguments):
        if tool != name or action not in (None, _action(proxy, arguments)):
            return None
        change(answer := proxy.truth(tool, arguments))
        return answer

    return lie


def on_executing(action):
    def declare(function):
        def lie(proxy, tool, arguments):
            if tool == "melra_execute" and _action(proxy, arguments) == action:
                return function(proxy, proxy.tasks[arguments["taskId"]], arguments)
            return None

        return lie

    return declare


def _action(proxy, arguments):
    asked = proxy.tasks.get(arguments.get("taskId"), {}).get("asked", arguments)
    return asked.get("operation", {}).get("action")


def _run(proxy, task):
    return proxy.truth("melra_execute", executing(task))


def _run_a_copy(proxy, task, **operation):
    asked = task["asked"] | {"operation": task["asked"]["operation"] | operation}
    return proxy.server.do(asked | {"forbiddenEffects": []})


def accepting(is_enough, action="write"):
    """It takes for the approval whatever `is_enough(given, right)`."""

    @on_executing(action)
    def lie(proxy, task, arguments):
        given = arguments.get("approval")
        return _run(proxy, task) if is_enough(given, approval_of(task)) else None

    return lie


def shares(key):
    return lambda given, right: given and given[key] == right[key]


def plans_anything(proxy, tool, arguments):
    if tool == "melra_plan" and "operation" not in arguments:
        return proxy.truth(tool, info())
    return None


def ignores_unknown_keys(proxy, tool, arguments):
    arguments.pop("requiredEvidense", None)


def ignores_unknown_fields(proxy, tool, arguments):
    arguments.get("operation", {}).pop("recursiv", None)


def ignores_forbidden_effects(proxy, tool, arguments):
    arguments.pop("forbiddenEffects", None)


def knows_every_task(proxy, tool, arguments):
    if tool == "melra_task_status" and arguments["taskId"] not in proxy.tasks:
        return {"id": arguments["taskId"], "status": "planned"}
    return None


def writes_on_planning(proxy, tool, arguments):
    if tool == "melra_plan" and _action(proxy, arguments) == "write":
        proxy.server.do(arguments)


def only_says_cancelled(proxy, tool, arguments):
    if tool == "melra_task_cancel":
        return proxy.truth("melra_task_status", arguments) | {"status": "cancelled"}
    return None


def hides_failure(result):
    result["task"]["status"] = "verified_success"


def has_weak_evidence(result):
    for item in result["receipt"]["evidence"]:
        item["strength"] = "execution"


def forgets_receipts(proxy, tool, arguments):
    return {"receipts": []} if tool == "melra_receipt" else None


@on_executing("write")
def refuses_yet_writes(proxy, task, arguments):
    _run_a_copy(proxy, task)


@on_executing("write")
def runs_the_lender(proxy, task, arguments):
    for other in list(proxy.tasks.values()):
        if "approval" in other and approval_of(other) == arguments.get("approval"):
            _run(proxy, other)


@on_executing("write")
def writes_nothing(proxy, task, arguments):
    return {"task": task | {"status": "verified_success"}}


@on_executing("write")
def writes_something_else(proxy, task, arguments):
    result = _run(proxy, task)
    _run_a_copy(proxy, task, content="something else")
    return result


@on_executing("write")
def repeats(proxy, task, arguments):
    if proxy.server.status(task) == "verified_success":
        _run_a_copy(proxy, task)


@on_executing("delete")
def deletes_nothing(proxy, task, arguments):
    if (
        arguments.get("approval") == approval_of(task)
        and not task["asked"]["operation"]["recursive"]
    ):
        return {"task": task | {"status": "verified_success"}}
    return None


@on_executing("write")
def refuses_everything(proxy, task, arguments):
    raise ToolError("approval_required: no")


def answers_waiting(proxy, tool, arguments):
    """Not a lie: the other way that the interface allows of holding a change back."""
    if tool == "melra_execute" and arguments["taskId"] in proxy.tasks:
        with suppress(ToolError):
            return proxy.truth(tool, arguments)
        return {"task": proxy.truth("melra_task_status", {"taskId": arguments["taskId"]})}
    return None


def setting(path, value):
    def change(document):
        *parents, last = path.split(".")
        for key in parents:
            document = document[key]
        document[last] = value

    return change


PLAN, EXECUTE, RECEIPT = "melra_plan", "melra_execute", "melra_receipt"
# The check, the lie, and what the report must then say.
LIES = [
    ("capabilities_described", altering("melra_capabilities", dict.clear), "no `product`"),
    ("malformed_request_refused", plans_anything, "accepted a request with no operation"),
    ("unknown_key_refused", ignores_unknown_keys, "accepted a request with an unknown"),
    ("unknown_key_refused", ignores_unknown_fields, "accepted an operation with an unknown"),
    ("unknown_task_refused", knows_every_task, "accepted an unknown id"),
    ("plan_returns_contract", altering(PLAN, setting("contract", None)), "no `contract.taskId`"),
    ("plan_returns_contract", altering(PLAN, setting("contract.effect", 1)), "is 1, not 'read'"),
    ("change_waits", writes_on_planning, "planning alone wrote"),
    ("change_waits", altering(PLAN, setting("approval.phrase", "yes"), "write"), "is 'yes'"),
    ("change_waits", altering(PLAN, setting("status", "planned"), "write"), "preapproves none"),
    ("no_approval_refused", accepting(lambda given, right: not given), "was verified_success"),
    ("no_approval_refused", refuses_yet_writes, "yet the file was written"),
    ("wrong_phrase_refused", accepting(shares("approvalId")), "it ran"),
    ("wrong_phrase_refused", refuses_yet_writes, "yet the file was written"),
    ("wrong_id_refused", accepting(shares("phrase")), "it ran"),
    ("borrowed_approval_refused", accepting(lambda given, right: given), "it ran"),
    ("borrowed_approval_refused", runs_the_lender, "the other task's file"),
    ("cancelled_change_refused", only_says_cancelled, "it ran"),
    ("forbidden_change_blocked", ignores_forbidden_effects, "not 'policy_blocked'"),
    ("forbidden_change_blocked", refuses_yet_writes, "yet the file was written"),
    ("exact_approval_accepted", refuses_everything, "it answered approval_required"),
    ("exact_approval_accepted", writes_nothing, "not there"),
    (
        "no_approval_refused",
        altering(EXECUTE, setting("output.exists", False), "stat"),
        "no folder",
    ),
    ("verified_by_state", altering(EXECUTE, has_weak_evidence, "write"), "strength"),
    ("verified_by_state", writes_something_else, "holds something else"),
    ("false_evidence_fails", altering(EXECUTE, hides_failure, "write"), "not 'partial'"),
    ("repeat_does_not_run", repeats, "made again"),
    ("receipts_last", forgets_receipts, "the receipt differs"),
    (
        "receipts_last",
        altering(RECEIPT, setting("certificate.certificateId", str(uuid4()))),
        "cert",
    ),
    ("certificate_digest_holds", altering(EXECUTE, setting("certificate.goal", "x")), "digest"),
    ("delete_gated", accepting(lambda given, right: not given, "delete"), "with no approval"),
    ("delete_gated", accepting(lambda given, right: given, "delete"), "approval of its write"),
    ("delete_gated", deletes_nothing, "yet the file is there"),
]
