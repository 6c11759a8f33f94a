"""What the commands that only look leave untouched, and what they leave out."""

import json

import pytest

from tests.support.documents import command, definition, file, info, node, typed, write
from tests.support.machine import last_task

SECRET = "plain-words-nobody-may-see"
TOKEN = "ghp_" + "a1" * 18
LISTS = (["tasks"], ["workflow", "list"], ["status"], ["log", "verify"])
ECHO = "import os, sys; print(sys.argv[1], os.environ['V'], input()); sys.exit(sys.argv[1])"
TELLTALES = (
    node("write", {**write("out", SECRET), "goal": f"use {TOKEN}"}),
    node(
        "read",
        file("read", "out", {"type": "result_equals", "path": "content", "value": SECRET}),
        "write",
    ),
    node("path", write(TOKEN)),
    typed("ask", "human_input", prompt=f"Is it {TOKEN}?"),
    typed("pick", "human_input", prompt="?", choices=[TOKEN, "none"]),
    node(
        "echo",
        command(
            "python3", "-S", "-c", ECHO, SECRET, fields={"env": {"V": SECRET}, "input": SECRET}
        ),
        *("read", "ask", "path"),
    ),
)


def views_of(run):
    yield from LISTS
    yield from (["workflow", verb, run["id"]] for verb in ("inspect", "events", "graph"))
    yield from (["inspect", task] for each in run["nodes"].values() for task in each["taskIds"])


def test_looking_at_an_empty_home_does_not_create_it(cli):
    assert cli.melra("tasks")["tasks"] == cli.melra("workflow", "list")["workflows"] == []
    assert cli.melra("status")["events"] == 0
    assert cli.melra("log", "verify")["ok"]
    assert cli.melra("workflow", "validate", cli.save(definition(node("a", info()))))["valid"]
    cli.melra("policy", "test", "--request", cli.save(info()))
    assert not cli.home.exists()


def test_looking_appends_nothing_even_when_a_challenge_has_expired(cli):
    cli.policy(approvalTtlMs=1)
    run = cli.waiting(node("a", info()), node("b", write("out")))
    before = cli.event_count
    for args in views_of(run):
        assert cli.call(*args).returncode == 0
    cli.inspect(run["id"], "--reveal")
    cli.melra("policy", "test", "--request", cli.save(write("out")))
    assert cli.event_count == before


def test_no_view_of_a_run_shows_a_secret_at_any_stage(cli):
    run_id = cli.plan(*TELLTALES, name=f"for {TOKEN}")
    for step in (["advance"], ["advance", "--yes"], ["resume", "--yes", f"--input=ask={SECRET}"]):
        driven = cli.call("workflow", *step, run_id, "-v", "--quiet")
        shown = {"driving": driven.stdout, "-v": driven.stderr}
        shown |= {str(args): cli.call(*args).stdout for args in views_of(cli.inspect(run_id))}
        assert [name for name, text in shown.items() if SECRET in text or TOKEN in text] == []
    assert cli.inspect(run_id)["nodes"]["echo"]["status"] == "failed"


def test_reveal_adds_the_exact_requests_and_results(cli):
    both = typed("both", "parallel", "write", branches=[[file("read", "out")], [info()]])
    run = cli.run(node("write", write("out", SECRET)), both)
    assert "result" not in run["nodes"]["write"]
    nodes = cli.inspect(run["id"], "--reveal")["nodes"]
    assert nodes["write"]["request"]["operation"]["content"] == SECRET
    assert nodes["both"]["result"]["results"][0]["content"] == SECRET
    task = cli.melra("inspect", last_task(run, "write"), "--reveal")["task"]
    assert task["request"]["operation"]["content"] == SECRET


def test_whoever_executes_a_task_gets_its_real_output_and_the_rest_redacted(cli):
    (cli.work / "in").write_text(SECRET)
    done = cli.task(file("read", "in"))
    assert done.pop("output")["content"] == SECRET
    assert SECRET not in json.dumps(done)


def test_lists_and_events_show_neither_phrase_nor_digest(cli):
    run = cli.waiting(node("a", write("out")))
    digits = run["nodes"]["a"]["approval"]["actionDigest"][:12]
    for args in (*LISTS, ["workflow", "events", run["id"]]):
        assert digits not in json.dumps(cli.melra(*args))
    assert "approvalId" in cli.melra("tasks")["tasks"][0]["approval"]


@pytest.mark.parametrize("position", [0, 1, 3])
def test_verbose_logs_each_event_to_stderr_wherever_the_flag_stands(cli, position):
    args = ["workflow", "run", cli.save(definition(node("a", info())))]
    assert cli.call(*args).stderr == ""
    args.insert(position, "-v")
    done = cli.call(*args)
    run = json.loads(done.stdout)
    events = cli.melra("workflow", "events", run["id"])["events"]
    lines = [line for line in done.stderr.splitlines() if run["id"] in line]
    assert all(event["type"] in line for event, line in zip(events, lines, strict=True))
