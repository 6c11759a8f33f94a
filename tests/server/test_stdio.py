import json
import sys

import pytest

from melra.server.service import MAX_MESSAGE_BYTES
from tests.support.documents import command, effect, file, info, request, write
from tests.support.machine import is_alive, until
from tests.support.server import StdioServer, executing

PING = b'{"jsonrpc":"2.0","id":%s,"method":"ping","params":{"pad":"%s"}}'


@pytest.fixture(scope="module")
def server(shared):
    running = StdioServer(shared, "--app", "app.py", "-v")
    yield running
    replies, stderr = running.stop()
    assert replies == []
    assert "noise while loading" in stderr


def test_only_the_twelve_are_offered_by_default(server):
    assert len(server.rpc("tools/list", {})["result"]["tools"]) == 12
    assert server.code("read_file", path="a") == "tool_not_found"


def test_a_step_can_neither_write_to_the_protocol_nor_read_from_it(server):
    greeting = request({"kind": "python", "action": "call", "function": "greet", "args": ["you"]})
    assert server.do(greeting)["output"] == {"value": "hello you"}


@pytest.mark.parametrize(
    ("line", "code", "answered"),
    [
        (b"hello", -32700, None),
        (b'{"jsonrpc":"2.0","id":7,"method":"tools/ca', -32700, 7),
        (PING % (b"8", b"\xff"), -32700, 8),
        (PING % (b'"nine"', rb"\ud800"), -32700, "nine"),
        (b'{"id":10,"params":' + b"[" * 100_000, -32700, 10),
        (b"[]", -32600, None),
        (b"42", -32600, None),
        (b'{"id":11,"method":"ping"}', -32600, 11),
        (PING % (b"{}", b""), -32600, None),
        (b'{"jsonrpc":"2.0","id":12,"method":"no/such"}', -32601, 12),
        (b'{"jsonrpc":"2.0","id":13,"method":"tools/call","params":{"name":5}}', -32602, 13),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_malformed_message_is_answered_and_the_server_goes_on(server, line, code, answered):
    server.write(line)
    reply = server.receive()
    assert (reply["id"], reply["error"]["code"]) == (answered, code)
    assert server.plan(info())["status"] == "planned"


@pytest.mark.parametrize("form", [PING % (b"77", b"%s"), b'{"params":{"id":1,"pad":"%s"},"id":77}'])
def test_an_oversized_message_is_refused_to_its_sender(server, form):
    server.write(form % (b"x" * MAX_MESSAGE_BYTES))
    reply = server.receive()
    assert (reply["id"], reply["error"]["message"][:17]) == (77, "message_too_large")
    assert server.plan(info())["status"] == "planned"


def test_the_largest_file_fits_in_a_message(server, shared):
    server.do(write("large", "\n" * 10_485_760))
    assert (shared.work / "large").stat().st_size == 10_485_760


def test_a_cancelled_call_stops_its_read(server, shared):
    task = server.plan(command("cat", "silent"))
    call_id = server.begin("melra_execute", **executing(task))
    until(lambda: server.status(task) == "running")
    server.send(method="notifications/cancelled", params={"requestId": call_id})
    until(lambda: server.status(task) == "cancelled")


def test_a_cancelled_call_gives_its_change_a_moment_and_then_leaves_it_in_doubt(server, shared):
    tasks = {name: server.plan(effect(name, hold=True)) for name in ("brief", "endless")}
    calls = [server.begin("melra_execute", **executing(task)) for task in tasks.values()]
    until(lambda: set(tasks) <= set(shared.ledger))
    pid = shared.pid_of("endless")
    for call_id in calls:
        server.send(method="notifications/cancelled", params={"requestId": call_id})
    assert server.status(tasks["brief"]) == "running"
    shared.release("brief")
    until(lambda: server.status(tasks["endless"]) == "recovery_required")
    assert server.status(tasks["brief"]) == "verified_success"
    assert not is_alive(pid)


@pytest.mark.parametrize("listens", [True, False])
def test_when_its_client_goes_a_running_change_is_seen_through(machine, listens):
    server = StdioServer(machine)
    task = server.plan(effect("a", hold=True))
    server.begin("melra_execute", **executing(task))
    until(lambda: machine.ledger)
    server.process.stdin.close()
    if not listens:
        server.process.stdout.close()
    machine.release("a")
    assert server.process.wait() == 0
    assert server.process.stderr.read() == ""
    assert not listens or not json.loads(server.process.stdout.read())["result"]["isError"]
    assert machine.melra("inspect", task["id"])["task"]["status"] == "verified_success"


def test_sigterm_lets_a_change_end_and_takes_no_more_calls(machine):
    server = StdioServer(machine)
    server.begin("melra_execute", **executing(server.plan(effect("a", hold=True))))
    until(lambda: machine.ledger)
    server.process.terminate()
    until(lambda: server.result("melra_capabilities").get("isError"))
    assert server.code("melra_plan", **info()) == "server_stopping"
    machine.release("a")
    assert server.receive()["result"]["structuredContent"]["task"]["status"] == "verified_success"
    assert server.process.wait() == 0


def test_one_sigterm_ends_a_server_whose_client_has_stopped_reading(machine):
    (machine.work / "large").write_text("x" * 500_000)
    server = StdioServer(machine)
    server.begin("melra_execute", **executing(server.plan(file("read", "large"))))
    assert server.process.stdout.read(1)
    server.process.terminate()
    assert server.process.wait() == 0
    assert "get 5 s to end" in server.process.stderr.read()


def test_a_call_cancelled_by_its_id_as_text_does_not_keep_the_server_alive(machine):
    server = StdioServer(machine)
    task = server.plan(command("cat", "silent"))
    call_id = server.begin("melra_execute", **executing(task))
    until(lambda: server.status(task) == "running")
    server.send(method="notifications/cancelled", params={"requestId": str(call_id)})
    assert server.stop()[0] == []


def test_a_missing_extra_is_named_with_its_install_command(machine):
    without = "import sys; sys.modules['mcp'] = None; from melra.cli import main; main()"
    said = machine.error("-c", without, "serve", program=[sys.executable])
    assert said.startswith("melra: extra_missing: ")
    assert said.endswith("pip install '.[server]'\n")
    assert said.count("\n") == 1
