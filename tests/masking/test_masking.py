"""What `inspect` leaves out shows up nowhere else, and stays exact for those who may see it."""

import json
import re

import pytest

import melra
from melra.api.views.approvals import entry
from melra.engine.secrets import Secrets
from tests.cli.terminal import Terminal
from tests.http.provider import get, post, reply
from tests.support.documents import command, definition, exists, file, node, typed, write
from tests.support.machine import last_task, phrase_for, until
from tests.support.server import HttpServer

# Nothing in its shape says that it is a secret.
SECRET = "swordfish"
KEY = "q7Zx91LkPw3Vb8aa"
INPUT = "${{ inputs.word }}"
CREATE = "import sys; open(sys.argv[1], 'w')"
WORD = {"inputs": {"word": {"default": SECRET}}}

APP = """
import subprocess, melra

@melra.read
def log_in(word: str | bytes): subprocess.run(["false", word], check=True)
@melra.read
def fetch() -> str: return "sword" + "fish"
@melra.read
def ramble(word: str): raise ValueError("." * 485 + word + " and the rest of it")
@melra.read
def mistype(word: str): raise TypeError(word)
def look(word: str): return melra.Unknown(f"no sign of {word}")
@melra.mutation(check=look)
def charge(word: str): raise OSError("it hung up")

@melra.workflow
def step_raises(word: str): log_in(word)
@melra.workflow
def body_raises(word: str): raise ValueError(f"{word} is wrong")
@melra.workflow
def step_has_a_bug(word: str): mistype(word)
@melra.workflow
def check_says(word: str): charge(word)
@melra.workflow
def as_bytes(word: str): log_in(("sword" + "fish").encode())
@melra.workflow
def cut_short(word: str): ramble(f"{word} and more words")
@melra.workflow
def result_in_an_error(word: str): raise ValueError(fetch())
@melra.workflow
def result_in_a_path(word: str):
    melra.effect({"goal": "Look", "operation": {"kind": "file", "action": "read", "path": fetch()}})
@melra.workflow
def in_a_question(word: str): melra.ask(f"Use {word}?", choices=[word, "no"])
@melra.workflow
def answer_in_an_error(word: str): raise ValueError(melra.ask("Which?", name="word"))
@melra.workflow
def later(word: str, then: str):
    melra.sleep(0.3)
    globals()[then](word)
"""


def onlookers(machine, run_id=None):
    """All that the command line shows with no `--reveal`."""
    looks = [("tasks",), ("status",), ("workflow", "list")]
    looks += [("inspect", task["id"]) for task in machine.melra("tasks")["tasks"]]
    looks += [("workflow", verb, run_id) for verb in ("inspect", "events", "graph") if run_id]
    return {" ".join(look): machine.call(*look).stdout for look in looks}


def assert_hidden(views, secret=SECRET):
    assert all(views.values())
    assert [name for name, text in views.items() if secret in text] == []


def run(machine, *nodes, flags=("--yes",), exit=0, **more):
    path = machine.save(definition(*nodes, **more))
    return machine.melra("workflow", "run", path, "--id", "r", *flags, exit=exit)


def test_a_webhook_given_as_an_input_keeps_only_its_host(machine, provider):
    hook = f"{provider.url}/services/{SECRET}"
    provider.on(f"POST /services/{SECRET}", reply())
    done = run(machine, node("post", post(INPUT)), inputs={"word": {"default": hook}})
    assert provider.count("POST") == 1
    assert_hidden(onlookers(machine, "r"))
    shown = machine.melra("inspect", last_task(done, "post"))
    assert shown["receipts"][0]["target"] == f"{provider.url}/[redacted]"
    revealed = machine.melra("inspect", last_task(done, "post"), "--reveal")
    assert revealed["task"]["contract"]["target"] == hook
    assert revealed["receipts"] == shown["receipts"]


@pytest.mark.parametrize(
    "nodes",
    [
        [node("a", file("read", INPUT) | {"goal": f"Read {INPUT}"})],
        [node("a", file("stat", ".", exists(f"out/{INPUT}.txt")))],
        [node("a", write(INPUT)), node("b", file("move", INPUT, destination=f"{INPUT}/x"), "a")],
        [node("a", file("stat", ".", {"type": "semantic", "question": f"Is {INPUT} fair?"}))],
        [typed("a", "human_input", prompt=f"Use {INPUT}?")],
        [typed("a", "delegation", assignee="someone", goal=f"Use {INPUT}")],
        [
            node("s", write("f", f"../{INPUT}")),
            node("r", file("read", "f"), "s"),
            node("a", file("read", "${{ nodes.r.result.content }}"), "r"),
        ],
    ],
    ids=["goal", "evidence", "move", "question", "prompt", "delegation", "denial"],
)
def test_an_input_is_masked_in_every_field_that_is_shown(machine, nodes):
    machine.call("workflow", "run", machine.save(definition(*nodes, **WORD)), "--id", "r", "--yes")
    assert SECRET in json.dumps(machine.inspect("r", "--reveal"))
    assert_hidden(onlookers(machine, "r"))


@pytest.mark.parametrize("source", ["result", "answer", "item"])
@pytest.mark.parametrize("place", ["url", "prompt"])
def test_what_an_expression_carried_is_masked(machine, provider, source, place):
    word = f"{SECRET} & chips"
    (machine.work / "word").write_text(word)
    first, value = {
        "result": (node("a", file("read", "word")), "nodes.a.result.content"),
        "answer": (typed("a", "human_input", prompt="Which?"), "nodes.a.result.value"),
        "item": (node("a", file("read", "word")), "[nodes.a.result.content][0]"),
    }[source]
    if place == "prompt":
        then = typed("b", "delegation", "a", assignee="x", goal=f"Use ${{{{ {value} }}}} now")
    elif source == "item":
        body = [get(provider.url + "/of/${{ item }}/now")]
        then = typed("b", "for_each", "a", items=f"[{value}]", body=body)
    else:
        then = node("b", get(f"{provider.url}/of/${{{{ {value} }}}}/now"), "a")
    answer = ("--input", f"a={word}") if source == "answer" else ()
    machine.call("workflow", "run", machine.save(definition(first, then)), "--id", "r", *answer)
    assert provider.count("GET") == (place == "url")
    assert_hidden(views := onlookers(machine, "r"))
    expected = "Use [redacted] now" if place == "prompt" else "/of/[redacted]/now"
    assert expected in "".join(views.values())


@pytest.mark.parametrize(
    ("word", "shown"),
    [("hunter2", "[redacted]"), ("4711", "[redacted]"), ("r", "[redacted]"), ("17", "17")],
)
def test_a_short_value_is_masked_in_a_urls_path_unless_a_small_number(
    machine, provider, word, shown
):
    provider.on(f"POST /pin/{word}/try", reply(403))
    sending = node("a", post(f"{provider.url}/pin/{INPUT}/try"))
    run(machine, sending, exit=2, inputs={"word": {"default": word}})
    assert provider.count("POST") == 1
    views = "".join(onlookers(machine, "r").values())
    assert set(re.findall("/pin/(.*?)/try", views)) == {shown}


def test_a_path_that_is_normalised_is_masked(machine):
    (machine.work / "word").write_text(f"a//{SECRET}")
    reading = node("b", file("read", "././out//${{ nodes.a.result.content }}/./x"), "a")
    run(machine, node("a", file("read", "word")), reading, exit=2)
    assert_hidden(views := onlookers(machine, "r"), SECRET[2:-2])
    assert "out/[redacted]/x" in views["tasks"]


def test_a_key_in_a_hidden_field_is_masked_in_the_same_request(machine, provider):
    asked = get(f"{provider.url}/bot{KEY}/me", headers={"X-Key": f"Key {KEY}"})
    machine.call("run", "--request", machine.save(asked | {"goal": f"Try {KEY}"}))
    assert provider.count("GET") == 1
    assert_hidden(onlookers(machine), KEY)


def test_an_operator_can_still_tell_what_a_task_was(machine):
    build = command("python3", "-c", CREATE, "bundle.tar", INPUT, evidence=[exists("bundle.tar")])
    build["goal"] = f"Build bundle.tar from {INPUT} for ${{{{ run.id }}}}"
    path = machine.save(definition(node("a", build), inputs={"word": {"default": "main"}}))
    done = machine.melra("workflow", "run", path, "--id", "release-of-may", "--yes")
    certificate = machine.melra("inspect", last_task(done, "a"))["certificate"]
    assert certificate["goal"] == "Build bundle.tar from main for release-of-may"
    assert certificate["evidence"][0]["summary"] == "bundle.tar exists"


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        *(
            (name, ("--set", f"word={SECRET}"))
            for name in ("step_raises", "body_raises", "step_has_a_bug", "check_says")
        ),
        ("in_a_question", ("--set", f"word={SECRET}")),
        ("cut_short", ("--set", "word=x")),
        ("as_bytes", ("--set", "word=x")),
        ("result_in_an_error", ("--set", "word=x")),
        ("result_in_a_path", ("--set", "word=x")),
        ("answer_in_an_error", ("--set", "word=x", "--input", f"word={SECRET}")),
    ],
)
def test_a_python_run_is_masked_for_all_but_its_driver(machine, name, flags):
    (machine.work / "app.py").write_text(APP)
    driver = machine.spawn("workflow", "run", f"app.py:{name}", "--id", "r", "--yes", *flags)
    secret = "x and more" if name == "cut_short" else SECRET
    assert secret in "".join(driver.communicate())
    revealed = machine.inspect("r", "--reveal")
    said = [(each.get("error"), each.get("prompt")) for each in revealed["nodes"].values()]
    assert secret in str([revealed.get("error"), said])
    assert_hidden(onlookers(machine, "r"), secret)


def test_the_verbose_log_and_the_feed_are_masked(machine):
    path = machine.save(definition(node("a", file("read", INPUT)), **WORD))
    done = machine.call("-v", "workflow", "run", path, "--id", "r")
    assert SECRET in json.loads(done.stdout)["error"]
    watcher = machine.spawn("watch", "r", "--last", "100")
    feed = ""
    while "workflow.failing" not in feed:
        feed += watcher.stdout.readline()
    assert_hidden({"-v": done.stderr, "watch": feed})
    assert "[redacted]" in done.stderr
    assert "[redacted]" in feed


def test_the_server_tells_only_whoever_planned_the_run(machine):
    reading = node("a", file("read", INPUT) | {"goal": f"Read {INPUT}"})
    asking = typed("q", "human_input", prompt=f"Use {INPUT}?")
    run(machine, asking, flags=("--id", "asks"), exit=4, **WORD)
    task = last_task(run(machine, reading, exit=2, **WORD), "a")
    server = HttpServer(machine)
    routes = ["waits", "workflows/asks", "tasks", f"tasks/{task}/receipts", f"tasks/{task}/events"]
    parts = ("", "/graph", "/nodes/a", "/events", "/outline", "/timeline", "/history")
    routes += [f"workflows/r{rest}" for rest in parts]
    views = {route: server.get(route) for route in routes}
    views |= {
        tool: server.call(tool, taskId=task) for tool in ("melra_task_status", "melra_receipt")
    }
    for tool in ("melra_workflow_status", "melra_workflow_advance"):
        views[tool] = server.call(tool, workflowId="r")
    assert_hidden({name: json.dumps(view) for name, view in views.items()})
    assert [len(server.get("tasks", search=word)["tasks"]) for word in ("Read", SECRET)] == [1, 0]
    assert SECRET in server.drive(server.plan_run(definition(reading, **WORD)))["error"]
    denied = server.plan(command("cat", f"/{SECRET}"))
    assert SECRET in denied["error"]
    assert SECRET not in json.dumps(server.call("melra_task_status", taskId=denied["id"]))
    server.stop()


def test_a_terminal_shows_the_approver_all_and_an_onlooker_nothing(machine):
    saving = node("a", write(INPUT) | {"goal": f"Save {INPUT}"})
    task_id = last_task(waiting := run(machine, saving, flags=(), exit=3, **WORD), "a")

    def on_a_terminal(*args):
        terminal = Terminal(machine, args, 120)
        try:
            if args[0] == "approve":
                terminal.expect(f"file.write on {SECRET}")
            else:
                terminal.finish()
            return terminal.text
        finally:
            terminal.close()

    looks = [("inspect", task_id), ("workflow", "inspect", "r"), ("tasks",)]
    assert_hidden({look: on_a_terminal(*look) for look in looks})
    assert f"Save {SECRET}" in on_a_terminal("approve", task_id)
    with machine.open_engine() as engine:
        state = engine._embedding._runtime.journal.stream("r").state
    assert entry(state.tasks[task_id], state.origin)["targets"] == [SECRET]

    # Looking at it again renews nothing, so the first phrase still does.
    machine.melra("workflow", "resume", "r", exit=3)
    machine.melra("workflow", "resume", "r", "--approval", phrase_for(waiting["nodes"]["a"]))
    assert (machine.work / SECRET).exists()


def test_policy_and_the_breaker_tell_masked_targets_apart(machine, provider):
    down = provider.on(f"POST /{SECRET}-down", reply(403))
    well = provider.on(f"POST /{SECRET}-well", reply())
    machine.policy(
        circuitBreaker={"threshold": 1, "cooldownMs": 600_000},
        preapproved=[{"capability": "http.post", "target": url} for url in (down, well)],
    )

    def send(url):
        sending = definition(node("a", post(INPUT)), inputs={"word": {"default": url}})
        return json.loads(machine.call("workflow", "run", machine.save(sending)).stdout)["status"]

    assert (send(down), send(well)) == ("failed", "verified_complete")
    assert_hidden(onlookers(machine))
    again = machine.task(post(down), exit=2)
    assert again["task"]["error"].startswith("circuit_open")
    assert provider.count("POST") == 2


@melra.read
def refuse(word: str):
    raise ValueError(f"{word} was refused")


@melra.workflow
def refused(word: str):
    refuse(word)


@melra.workflow
def unreadable(word: str):
    melra.effect(file("read", word))


@pytest.mark.parametrize("workflow", [refused, unreadable])
def test_the_logger_is_masked_and_the_callers_exception_is_not(machine, caplog, workflow):
    with machine.open_engine(workspace=machine.work) as engine:
        with pytest.raises(melra.RunFailed, match=SECRET) as failed:
            engine.run(workflow, SECRET)
        assert SECRET in str(failed.value.__cause__)
        engine.start(workflow, SECRET)
        until(lambda: "is failed" in caplog.text)
    assert "[redacted]" in caplog.text
    assert ("Traceback" in caplog.text) == (workflow is refused)
    assert SECRET not in caplog.text


@melra.read
def pay_out(accounts: dict):
    raise ValueError(f"cannot pay {accounts}")


@melra.workflow
def paid_out(accounts: dict):
    pay_out(accounts)


def test_a_name_that_is_data_and_a_fraction_are_masked_and_a_field_name_is_not(machine):
    with machine.open_engine(workspace=machine.work) as engine, pytest.raises(melra.RunFailed):
        engine.run(paid_out, {"bob@example.com": {"amount_due": 1298765.43}})
    (task,) = machine.melra("tasks")["tasks"]
    assert "cannot pay {'[redacted]': {'amount_due': [redacted]}}" in task["error"]


def test_the_workers_log_is_masked(machine):
    (machine.work / "app.py").write_text(APP)
    for name in ("step_raises", "body_raises", "step_has_a_bug"):
        flags = ("--id", name, "--set", f"word={SECRET}", "--set", f"then={name}", "--no-wait")
        machine.spawn("workflow", "run", "app.py:later", *flags).communicate()
        assert machine.inspect(name)["status"] == "running"
    worker = machine.spawn("worker", "--app", "app.py")
    lines = [worker.stderr.readline()]
    while sum("[redacted]" in line or SECRET in line for line in lines) < 3:
        lines.append(worker.stderr.readline())
        assert lines[-1], lines
    assert SECRET not in "".join(lines)


def test_the_arguments_of_a_step_that_goes_well_are_not_read(machine, monkeypatch):
    echo = melra.read(name="echo_a_word")(lambda word: word)
    body = melra.workflow(name="echo_words")(lambda word: echo(word))
    monkeypatch.delattr(Secrets, "for_request")
    with machine.open_engine(workspace=machine.work) as engine:
        assert engine.run(body, SECRET).result == SECRET
