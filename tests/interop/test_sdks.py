"""Clients that are not ours, over each transport that they have. The ledger counts the effects."""

import os
import signal
from contextlib import closing
from functools import partial

import pytest
from jsonschema import Draft202012Validator

from tests.engine.harness import QuickMachine
from tests.interop.python_sdk import PythonSdk
from tests.interop.sdk import NoAnswer
from tests.interop.typescript_sdk import TypeScriptSdk
from tests.support.documents import command, definition, effect, exists, file, node, typed, write
from tests.support.machine import is_alive, statuses, until
from tests.support.server import HttpServer, approval_of, executing

STDIO, HTTP, SOCKET = None, ("--http", "--port", 0), ("--socket", "melra.sock")
WAYS = {
    "python-stdio": (PythonSdk, STDIO),
    "python-http": (PythonSdk, HTTP),
    # With the handshake, a call is cancelled by a message and not by hanging up.
    "python-socket-handshake": (partial(PythonSdk, mode="legacy"), SOCKET),
    "typescript-stdio": (TypeScriptSdk, STDIO),
    "typescript-http": (TypeScriptSdk, HTTP),
}


class Pair:
    """An SDK and its server."""

    def __init__(self, machine, make_sdk, flags):
        self.machine, self.sdk, self._flags, self._server = machine, make_sdk(machine), flags, None

    def start(self):
        if self._flags is STDIO:
            self.sdk.spawn()
        else:
            self._server = HttpServer(self.machine, *self._flags)
            self.sdk.connect(self._server)

    def kill_server(self):
        pid = self._server.process.pid if self._server else self.machine.pid_of("server")
        os.kill(pid, signal.SIGKILL)
        until(lambda: not is_alive(pid))

    def replace_server(self):
        """A client over HTTP is told nothing, and carries on as it was."""
        if self._flags is STDIO:
            self.sdk.spawn()
        else:
            flags = ("--http", "--port", self._server.port) if self._flags is HTTP else self._flags
            self._server = HttpServer(self.machine, *flags)

    def close(self):
        self.sdk.close()
        if self._server:
            self._server.stop()


@pytest.fixture(scope="module", params=WAYS)
def pair(request, tmp_path_factory):
    with closing(QuickMachine(tmp_path_factory.mktemp("interop"))) as machine:
        os.mkfifo(machine.work / "silent")
        with closing(Pair(machine, *WAYS[request.param])) as made:
            made.start()
            yield made


@pytest.fixture
def sdk(pair):
    return pair.sdk


@pytest.fixture
def effects(pair):
    """Gives those that have happened during this test."""
    before = len(pair.machine.ledger)
    return lambda: pair.machine.ledger[before:]


def test_it_is_told_the_tools_and_how_to_use_them(sdk):
    tools = {tool["name"]: tool for tool in sdk.tools()}
    assert len(tools) == 12
    assert tools.keys() == set(sdk.call("melra_capabilities")["tools"])
    assert tools["melra_execute"]["annotations"]["destructiveHint"]
    plan = Draft202012Validator(tools["melra_plan"]["inputSchema"])
    assert plan.is_valid(write("a"))
    assert not plan.is_valid(write("a") | {"gaol": "x"})
    assert "Never retry doubt" in sdk.instructions()


def test_a_change_waits_for_its_approval_and_happens_once(sdk, effects):
    task = sdk.plan(effect("once"))
    assert sdk.code("melra_execute", taskId=task["id"]) == "approval_required"
    assert effects() == []
    done = sdk.call("melra_execute", **executing(task))
    assert done["certificate"]["result"] == "VERIFIED_SUCCESS"
    assert sdk.call("melra_execute", **executing(task)) == done
    assert sdk.call("melra_receipt", taskId=task["id"])["receipts"] == [done["receipt"]]
    assert effects() == ["once"]


def test_large_and_odd_text_comes_back_as_it_went(sdk):
    content = 'é\u2028"\\\r\n\U0001f600' * 20_000
    sdk.do(write("text", content))
    assert sdk.do(file("read", "text"))["output"]["content"] == content


def test_a_bad_call_is_an_error_that_a_model_can_read(sdk):
    assert "goal" in sdk.error("melra_plan", gaol="x")
    assert sdk.code("melra_plam") == "tool_not_found"


def test_a_workflow_waits_for_approvals_and_an_answer(sdk, effects):
    nodes = (
        node("first", effect("first")),
        typed("ask", "human_input", "first", prompt="Go on?"),
        node("last", effect("last"), "ask"),
    )
    run = sdk.drive(sdk.plan_run(definition(*nodes, outputs={"said": "nodes.ask.result.value"})))
    assert (run["status"], effects()) == ("awaiting_input", ["first"])
    run = sdk.drive(sdk.advance(run, inputs=[{"nodeId": "ask", "value": "yes"}]))
    assert (run["status"], run["outputs"]) == ("verified_complete", {"said": "yes"})
    assert effects() == ["first", "last"]


def test_cancelling_a_call_stops_its_read(sdk):
    task = sdk.plan(command("cat", "silent"))
    call = sdk.begin("melra_execute", **executing(task))
    until(lambda: sdk.status(task) == "running")
    sdk.abandon(call)
    # A read that is stopped is planned again, for the moment before it is cancelled.
    until(lambda: sdk.status(task) not in ("running", "planned"))
    assert sdk.status(task) == "cancelled"


def test_cancelling_a_change_that_has_begun_leaves_it_in_doubt(sdk, pair, effects):
    task = sdk.plan(effect("stopped", hold=True))
    call = sdk.begin("melra_execute", **executing(task))
    until(effects)
    pid = pair.machine.pid_of("stopped")
    sdk.call("melra_task_cancel", taskId=task["id"])
    assert call.result()["structuredContent"]["task"]["status"] == "recovery_required"
    assert not is_alive(pid)
    assert effects() == ["stopped"]


def test_a_workflow_outlives_its_server_and_repeats_nothing(sdk, pair, effects):
    nodes = (
        node("reserve", effect("reserve")),
        node("charge", effect("charge", hold=True, evidence=[exists("charge.done")]), "reserve"),
        node("ship", effect("ship"), "charge"),
    )
    run = sdk.plan_run(definition(*nodes))
    while "approval" not in run["nodes"]["charge"]:
        run = sdk.advance(run)
    approvals = [approval_of(run["nodes"]["charge"])]
    call = sdk.begin("melra_workflow_advance", workflowId=run["id"], approvals=approvals)
    until(lambda: "charge" in effects())
    pair.kill_server()
    pair.machine.release("charge")
    with pytest.raises(NoAnswer):
        call.result()
    until(pair.machine.no_attempt_is_running)

    pair.replace_server()
    run = sdk.drive(sdk.call("melra_workflow_advance", workflowId=run["id"])["run"])
    assert statuses(run) == dict.fromkeys(("reserve", "charge", "ship"), "verified_complete")
    assert effects() == ["reserve", "charge", "ship"]
    assert pair.machine.melra("log", "verify")["ok"]


@pytest.mark.parametrize("make_sdk", [PythonSdk, TypeScriptSdk])
def test_its_own_oauth_flow_signs_it_in_until_it_is_revoked(machine, make_sdk):
    server = HttpServer(machine)
    with closing(make_sdk(machine)) as sdk:
        sdk.sign_in(server)
        (client,) = machine.melra("clients")["clients"]
        receipt = sdk.do(effect("signed"))["receipt"]
        assert receipt["principal"] == f"harness:{sdk.app}#{client['id']}/agent:local"
        operators = server.plan(write("theirs"))
        assert sdk.code("melra_task_status", taskId=operators["id"]) == "task_not_found"

        waiting = sdk.plan(effect("too-late"))
        machine.melra("clients", "revoke", client["id"])
        with pytest.raises(NoAnswer, match=r"(?i)auth|allows it only once"):
            sdk.call("melra_execute", **executing(waiting))
    assert machine.ledger == ["signed"]
    server.stop()
