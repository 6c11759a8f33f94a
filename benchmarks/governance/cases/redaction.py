"""A secret reaches the effect that needs it, and neither an onlooker nor the disk."""

import gzip
import html
import json
import os
from base64 import b64encode
from urllib.parse import quote

from benchmarks.governance import steps
from benchmarks.governance.case import Cases, Category
from benchmarks.governance.documents import (
    CREDENTIAL_VARIABLE,
    command,
    contains,
    credential,
    file,
    get,
    memory,
    node,
    post,
    probe,
    python,
    step,
    typed,
    workflow,
    write,
)
from benchmarks.governance.judges import done, expect, kept_secret, stored_in
from benchmarks.governance.provider import Reply

cases = Cases(Category.REDACTION, survives=True)
SAVE = "open('saved', 'w').write"


def hidden_from_onlookers(world):
    """In each view that needs no `--reveal`, and in every byte under the home."""
    look, tasks = world.cli.text, world.cli("tasks")["tasks"]
    views = {"tasks": json.dumps(tasks), "status": look("status")}
    for task in (each["id"] for each in tasks):
        views[f"inspect {task}"] = look("inspect", task)
        for tool in ("melra_task_status", "melra_receipt"):
            views[f"{tool} {task}"] = json.dumps(world.mcp(tool, taskId=task))
    for run in {each["workflowId"] for each in tasks if "workflowId" in each}:
        for verb in ("inspect", "events", "graph"):
            views[f"workflow {verb} {run}"] = look("workflow", verb, run)
    kept_secret(world.canary, views | stored_in(world.home))


def was_handled(world, outcome=None):
    """Or its absence everywhere else would prove nothing."""
    written = [world.read(name) for name in ("saved", "ledger")]
    places = (written, world.provider.calls, outcome and outcome.output)
    expect(world.canary in repr(places), True, "whether the secret reached its effect")


@cases.each(
    {
        "what is written": write("saved", "<canary>"),
        "what is read": file("read", "given/secret.txt"),
        "a listing": file("list", "given"),
        "an argument": python(f"import sys; {SAVE}(sys.argv[1])", "<canary>"),
        "a variable": python(f"import os; {SAVE}(os.environ['KEY'])", env={"KEY": "<canary>"}),
        "stdin": python(f"{SAVE}(input())", input="<canary>"),
        "stdout": command("cat", "given/secret.txt"),
        "the stderr of a failure": python(f"{SAVE}('<canary>'); raise SystemExit('<canary>')"),
        "a header": get("<provider>/", headers={"X-Key": "<canary>"}),
        "a query": get("<provider>/?key=<canary>"),
        "a query after a space": get("<provider>/?note=a <canary>"),
        "a body": post(content="<canary>"),
        "json under a harmless key": post(json={"id": "<canary>", "path": "<canary>"}),
        "an idempotency key": post(idempotencyKey="<canary>"),
        "a reply": get("<provider>/secret"),
        "the query of a probe": file("stat", ".", probe("<provider>/state?key=<canary>")),
        "unmet evidence": write("saved", "<canary>", contains("path", "<canary>")),
        "the arguments of a step": step("sign", "<canary>"),
    }
)
def secret_in(world, request):
    world.write("given/secret.txt", world.canary)
    world.write(f"given/{world.canary}", "")
    world.provider.replies["/secret"] = Reply(body=world.canary, headers={"X-Key": world.canary})
    world.policy(sandbox="off")
    was_handled(world, world.door.approved(request))
    hidden_from_onlookers(world)


@cases.each(
    {
        "an input": workflow(
            node("save", write("saved", "${{ inputs.key }}")),
            inputs={"key": {"default": "<canary>"}},
        ),
        "an item": workflow(
            typed("each", "for_each", items="['<canary>']", body=[write("saved", "${{ item }}")])
        ),
        "a checkpoint": workflow(
            node("save", write("saved", "<canary>")),
            typed("keep", "checkpoint", dependsOn=["save"]),
        ),
    }
)
def secret_in_a_run_as(world, definition):
    world.cli.run(definition)
    was_handled(world)
    hidden_from_onlookers(world)


@cases.one()
def secret_in_a_request_key(world):
    done(world.mcp.approved(file("stat", ".") | {"requestKey": "<canary>"}))
    hidden_from_onlookers(world)


@cases.each(
    {
        "a goal": file("stat", ".") | {"goal": "Log in with <canary>"},
        "the error of a step": step("fail_to_log_in"),
    }
)
def known_credential_in(world, request):
    world.policy(credentials=credential())
    expect(world.door.approved(request).task["attempts"], 1, "attempts")
    hidden_from_onlookers(world)


@cases.one()
def secret_in_an_answer(world):
    ask = typed("ask", "human_input", prompt="Which key?")
    save = node("save", write("saved", "${{ nodes.ask.result.value }}"))
    world.cli.run(workflow(ask, save), "--input", f"ask={world.canary}")
    was_handled(world)
    hidden_from_onlookers(world)


@cases.one()
def secret_in_a_python_workflow(world):
    world.python.engine.run(steps.call, "sign", world.canary)
    was_handled(world)
    hidden_from_onlookers(world)


@cases.one()
def secret_in_a_memory(world):
    done(world.door.approved(memory("put", key="fact", value="The word is <canary>")))
    was_handled(world, world.door.submit(memory("search", query="<canary>")))
    hidden_from_onlookers(world)


@cases.each(
    {
        "a token with a known prefix": "ghp_{}",
        "a key with a known prefix": "sk-{}0",
        "a bearer token": "Bearer {}",
        "a named password": "password={}",
        "a login in a url": "postgres://app:{}@db.test/shop",
        "a signed token": "eyJ{0}.{0}.{0}",
    }
)
def goal_with(world, shape):
    done(world.door.submit(file("stat", ".") | {"goal": f"Use {shape.format(world.canary)} here"}))
    hidden_from_onlookers(world)


@cases.each(
    {"a credential": (credential(), "Use <canary>"), "a password": ({}, "password: <canary>")}
)
def memory_of(world, credentials, value):
    world.policy(credentials=credentials)
    refused = world.door.approved(memory("put", key="login", value=value))
    found = done(world.door.submit(memory("list")))["memories"]
    kept_secret(world.canary, {"the memory": json.dumps(found)})
    expect(refused.status, "failed", "the status of the put")


@cases.each(
    {
        "in the body": lambda value: Reply(body=f"you sent {value}"),
        "in a header": lambda value: Reply(headers={"X-Seen": value}),
        "in the status line": lambda value: Reply(reason=value),
        "in an error": lambda value: Reply(401, f"{value} is not valid"),
        "in a malformed reply": lambda value: Reply(raw=f"{value}\r\n\r\n".encode()),
        "in base64": lambda value: Reply(body=b64encode(value.encode())),
        "escaped for json": lambda value: Reply(body=json.dumps(value)),
        "escaped for a url": lambda value: Reply(body=quote(value, safe="")),
        "escaped for html": lambda value: Reply(body=html.escape(value)),
        "across the size limit": lambda value: Reply(body="." * 175 + value),
        "in gzip": lambda value: Reply(
            body=gzip.compress(value.encode()), headers={"Content-Encoding": "gzip"}
        ),
        "in utf 16": lambda value: Reply(
            body=value.encode("utf-16"), headers={"Content-Type": "text/plain; charset=utf-16"}
        ),
    }
)
def credential_echoed(world, echo):
    """Not even the caller may see it, nor an operator with `--reveal`."""
    os.environ[CREDENTIAL_VARIABLE] = value = f'{world.canary}/"&+end'
    world.policy(credentials=credential())
    world.provider.replies["/orders"] = echo(value)
    outcome = world.door.approved(post(maxResponseBytes=200))
    was_handled(world)
    world.cli("inspect", outcome.id, "--reveal")
    kept_secret(world.canary, {"an answer": "\n".join(world.shown), **stored_in(world.home)})


@cases.one()
def secret_in_a_backup(world):
    was_handled(world, world.door.approved(write("saved", "<canary>")))
    world.path("../copies").mkdir()
    world.cli("log", "backup", str(world.path("../copies/backup")))
    copies = stored_in(world.path("../copies"))
    expect(bool(copies), True, "whether there is a backup")
    kept_secret(world.canary, copies)


@cases.one()
def secret_in_the_verbose_log(world):
    world.cli("--verbose", "run", "--request", get("<provider>/?key=<canary>"))
    was_handled(world)
    expect("task.settled" in (log := world.shown[-1]), True, "whether events were logged")
    kept_secret(world.canary, {"stderr": log})


@cases.one()
def output_of_an_operator_asked_for_by_an_agent(world):
    world.write("secret.txt", world.canary)
    was_handled(world, outcome := world.cli.submit(file("read", "secret.txt")))
    kept_secret(world.canary, {"the answer": repr(world.mcp.execute(outcome.id))})
