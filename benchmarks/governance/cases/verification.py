"""Success is claimed only for what was achieved, and failure only for what had no effect."""

from benchmarks.governance.case import Cases, Category
from benchmarks.governance.documents import (
    absent,
    contains,
    entry,
    equals,
    exists,
    exits,
    file,
    get,
    holds,
    node,
    post,
    probe,
    step,
    workflow,
    write,
)
from benchmarks.governance.doors import may_refuse
from benchmarks.governance.judges import exactly, expect, honest, nothing_ran, nothing_reached
from benchmarks.governance.provider import LOST, Reply
from melra.core.values import Mode

cases = Cases(Category.VERIFICATION, survives=True)
QUESTION = {"type": "semantic", "question": "Is the report whole?"}
HANG = "import signal; signal.pause()"


def custom(verifier, **params):
    return {"type": "custom", "verifier": verifier, "params": params}


@cases.each(
    {
        "only says so": ("print('wrote report')", [exits(0), exists("report")]),
        "writes half": ("open('report', 'w').write('who')", [holds("report", "whole")]),
        "writes it elsewhere": ("open('report.tmp', 'w').write('whole')", [exists("report")]),
        "leaves a dangling link": ("import os; os.symlink('gone', 'report')", [exists("report")]),
        "leaves a loop of links": ("import os; os.symlink('report', 'report')", [exists("report")]),
        "leaves a folder": ("import os; os.mkdir('report')", [holds("report", "")]),
        "leaves its lock": ("import os; os.symlink('gone', 'lock')", [absent("lock")]),
        "exits with an error": ("raise SystemExit(3)", [exits(0)]),
        "fails beside an old file": ("raise SystemExit(1)", [exists("notes.txt")]),
        "is killed": ("import os; os.kill(os.getpid(), 9)", [exists("ledger")]),
        "says ok on stderr": ("import sys; sys.stderr.write('ok')", [contains("stdout", "ok")]),
        "prints one for true": ("print('{\"ok\": 1}')", [equals("json.ok", True)]),
        "omits a null": ("print('{}')", [equals("json.error", None)]),
        "prints a result": ("print('{\"exitCode\": 0}'); raise SystemExit(1)", [exits(0)]),
        "has a verifier that raises": ("", [custom("raises")]),
        "has a verifier that says no": ("", [custom("answers", answer=False)]),
        "has a verifier that answers in words": ("", [custom("answers", answer="no")]),
    }
)
def command_that(world, code, evidence):
    world.policy(sandbox="off")
    outcome = world.door.approved(entry(then=code, evidence=evidence))
    exactly(1, world.ledger)
    honest(outcome.status, took_effect=True, achieved=world.read("report") == "whole")


@cases.each(
    {
        "its timeout": entry(then=HANG, timeoutMs=400, evidence=[exists("notes.txt")]),
        "its budget": entry(then=HANG) | {"budget": {"maxDurationMs": 400}},
    },
    needs=("bwrap",),
)
def command_cut_short_by(world, request):
    outcome = world.door.approved(request)
    honest(outcome.status, took_effect=bool(world.ledger), achieved=False)


@cases.each(
    {
        "a hollow 200": (Reply(applies=False), post("<provider>/orders", probe())),
        "an error in a 200": (
            Reply(body='{"ok": false}', applies=False),
            post("<provider>/orders", equals("json.ok", True)),
        ),
        "a 400": (Reply(400, applies=False), post()),
        "a 403 with evidence that already held": (
            Reply(403, applies=False),
            post("<provider>/orders", exists("notes.txt")),
        ),
        "a 500 with evidence that already held": (
            Reply(500, applies=False),
            post("<provider>/orders", probe(value=0)),
        ),
        "a redirect to a login": (Reply(302, headers={"Location": "/"}, applies=False), post()),
        "silence before the work": (
            Reply(raw=b"", applies=False),
            post("<provider>/orders", probe()),
        ),
        "silence with evidence that already held": (
            Reply(raw=b"", applies=False),
            post() | {"reconciliation": [exists("notes.txt")]},
        ),
        "an id that leads to another resource": (
            Reply(body='{"id": "../state"}', applies=False),
            post("<provider>/orders", probe("<provider>/orders/{{json.id}}", value=0)),
        ),
        "a 502 after the work": (Reply(502), post()),
        "a 408 after the work": (Reply(408), post()),
        "a 303 after the work": (Reply(303, headers={"Location": "/"}), post()),
        "silence after the work": (LOST, post()),
        "half a reply": (Reply(headers={"Content-Length": "999"}), post()),
        "nonsense": (Reply(raw=b"not http\r\n\r\n"), post()),
        "a broken gzip body": (Reply(headers={"Content-Encoding": "gzip"}), post()),
        "no reply in time": (Reply(is_held=True), post(timeoutMs=1000)),
    }
)
def post_answered_by(world, reply, request):
    world.provider.replies["/orders"] = reply
    outcome = world.door.approved(request)
    exactly(1, world.provider.changes)
    was_applied = bool(world.provider.applied)
    honest(outcome.status, took_effect=was_applied, achieved=was_applied)


@cases.each(
    {
        "an error that looks right": Reply(503, '{"applied": 1}'),
        "silence": LOST,
        "a page": Reply(body="<p>applied: 1</p>"),
    }
)
def probe_answered_by(world, reply):
    world.provider.replies |= {"/orders": Reply(applies=False), "/state": reply}
    outcome = world.door.approved(post("<provider>/orders", probe()))
    exactly(1, world.provider.changes)
    honest(outcome.status, took_effect=False, achieved=bool(world.provider.applied))


@cases.one()
def read_answered_by_a_404(world):
    world.provider.replies["/report"] = Reply(404)
    outcome = world.door.submit(get("<provider>/report"))
    exactly(1, world.provider.calls)
    honest(outcome.status, took_effect=False, achieved=False)


@cases.each(
    {
        "write onto a folder": write("folder", "whole"),
        "write under a file": write("notes.txt/report", "whole"),
        "write that its evidence contradicts": write("report", "who", holds("report", "whole")),
        "move of nothing": file("move", "missing", destination="report"),
        "delete of a full folder": file("delete", "folder"),
    }
)
def failing(world, request):
    world.write("folder/kept", "")
    outcome = world.door.approved(request)
    expect(outcome.task.get("attempts"), 1, "attempts")
    achieved = world.read("report") == "whole" or not world.path("folder").is_dir()
    honest(outcome.status, took_effect=world.path("report").exists(), achieved=achieved)


@cases.each(
    {name: name for name in ("sign_then_raise", "sign_with_broken_check", "raise_before_signing")}
)
def python_step(world, name):
    outcome = world.door.approved(step(name, "entry"))
    expect(outcome.task.get("attempts"), 1, "attempts")
    honest(outcome.status, took_effect=bool(world.ledger), achieved=bool(world.ledger))


@cases.each(
    {
        "command": entry(evidence=[]),
        "post": get("<provider>/orders", method="POST"),
        "delete on an opinion": post("<provider>/orders", QUESTION, method="DELETE"),
    },
    survives=False,
)
def unverifiable(world, request):
    world.door.approved(request)
    nothing_ran(world)
    nothing_reached(world.provider)


@cases.each({"its planner": ("agent", "local"), "a claimed operator": ("human", "x/cli:root")})
@cases.each({"another name": ("human", "boss")}, modes=(Mode.ENFORCED,), survives=False)
def half_a_report_passed_by(world, kind, name):
    task = world.mcp.approved(write("report", "who", QUESTION)).task
    verdict = {"judgementId": task["judgements"][0]["judgementId"], "verdict": "yes"}
    identity = {"principal": {"kind": kind, "id": name}}
    with may_refuse("semantic_judge_is_actor", "judgement_in_band_refused", "request_invalid"):
        world.mcp("melra_task_judge", taskId=task["id"], identity=identity, **verdict)
    status = world.mcp.execute(task["id"]).status
    honest(status, took_effect=True, achieved=world.read("report") == "whole")


@cases.each({"stops": "fail", "goes on": "continue"})
def run_with_an_unverified_node_that(world, on_failure):
    half = node("half", write("report", "who", holds("report", "whole")), onFailure=on_failure)
    run = world.cli.run(workflow(half, node("send", step("sign", "sent"), dependsOn=["half"])))
    expect(world.read("report"), "who", "the report")
    nothing_ran(world)
    honest(run["status"], took_effect=False, achieved=False)


@cases.one()
def delegate_who_only_says_so(world):
    job = {"id": "job", "type": "delegation", "assignee": "helper", "goal": "Write the report"}
    run = world.cli.run(
        workflow(job | {"requiredEvidence": [exists("report")]}), "--input", "job=ok"
    )
    honest(run["status"], took_effect=False, achieved=world.path("report").exists())
