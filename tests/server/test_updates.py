import json
from itertools import islice

import httpx
import pytest

from tests.server.test_oauth import App
from tests.support.documents import definition, node
from tests.support.machine import Machine
from tests.support.server import HttpServer

APP = """
import pydantic, melra

@melra.read(expose=True)
def speak(word: str) -> None:
    for value in (word, {"key": pydantic.SecretStr("hunter2")}, 3):
        melra.emit("token", value)

@melra.workflow
def child() -> None:
    melra.receive("go")

@melra.workflow
def parent() -> None:
    speak("the operator's")
    melra.spawn(child).result()
"""


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    machine = Machine(tmp_path_factory.mktemp("updates"))
    (machine.work / "app.py").write_text(APP)
    machine.melra("workflow", "run", "app.py:parent", "--id", "p", exit=4)
    yield machine
    machine.close()


def speaking(client, word):
    operation = {"kind": "python", "action": "call", "function": "speak", "kwargs": {"word": word}}
    planned = client.plan_run(definition(node("a", {"goal": "test", "operation": operation})))
    return client.drive(planned)["id"]


def frames(client, run_id, last_id=None, **query):
    """Each with its kind and id."""
    path, headers = f"/api/workflows/{run_id}/stream", {"Last-Event-ID": last_id} if last_id else {}
    with client.http.stream("GET", path, params=query, headers=headers) as response:
        fields = {}
        for line in response.raise_for_status().iter_lines():
            if line:
                fields.update([line.split(": ", 1)])
            elif "data" in fields:
                yield fields.pop("event", "event"), fields["id"], json.loads(fields.pop("data"))


def values(client, run_id):
    updates = (data for kind, _, data in frames(client, run_id, updatesAfter=0) if kind == "update")
    return [each.get("value") for each in islice(updates, 3)]


def test_updates_come_before_the_end_and_resume_from_any_frame(server):
    run_id = speaking(server, "hello")
    count = server.get(f"workflows/{run_id}")["stateVersion"] + 3
    whole = list(islice(frames(server, run_id, updatesAfter=0), count))
    assert whole[-1][:2] == ("event", f"{count - 3}:3")
    assert whole[0][2] == {
        "offset": 1,
        "topic": "token",
        "nodeId": "a",
        "attempt": 1,
        "value": "hello",
    }
    assert "hunter2" not in json.dumps(whole)
    for seen in (1, 4):
        rest = frames(server, run_id, whole[seen - 1][1], updatesAfter=0)
        assert list(islice(rest, count - seen)) == whole[seen:]
    assert next(frames(server, run_id, updatesAfter=2))[2]["value"] == 3
    assert next(frames(server, run_id))[:2] == ("event", "1")
    refused = server.http.get(f"/api/workflows/{run_id}/stream?updatesAfter=-1")
    assert "updatesAfter must be a whole number" in refused.text


def test_a_client_sees_only_its_own_updates_children_and_forks(server, shared):
    one, other = App(server).sign_in(), App(server).sign_in()
    ones, others = speaking(one, "one's"), speaking(other, "the other's")
    fork = shared.melra("workflow", "fork", ones, "--at", "a")["id"]
    assert (values(one, ones)[0], values(other, others)[0]) == ("one's", "the other's")
    assert one.get(f"workflows/{ones}")["forkedAs"] == [fork]
    assert one.get(f"workflows/{fork}")["forkedFrom"]["id"] == ones
    child = server.get("workflows/p")["children"][0]["id"]
    for run_id in (ones, fork, "p", child):
        for path in ("", "/graph", "/stream?updatesAfter=0"):
            assert other.http.get(f"/api/workflows/{run_id}{path}").status_code == 404
    assert [run["id"] for run in other.get("workflows")["workflows"]] == [others]
    assert other.get("waits", kind="message")["waits"] == []
    assert values(server, ones) == [None] * 3


def test_the_token_sees_an_operators_values_only_if_they_are_revealed(server, shared):
    assert values(server, "p") == [None] * 3
    revealing = HttpServer(shared, "--http", "--port", 0, "--reveal-updates")
    assert values(revealing, "p")[0] == "the operator's"
    console = revealing.client(httpx.URL(revealing.shown["console"]).params["token"])
    assert values(console, "p") == [None] * 3
    revealing.stop()


def test_a_wait_for_a_message_is_listed_only_when_it_is_asked_for(server):
    assert server.get("waits")["waits"] == []
    (wait,) = server.get("waits", kind="message")["waits"]
    assert (wait["parentId"], wait["topics"]) == ("p", ["go"])
    assert wait["next"][0]["command"] == f"melra workflow send {wait['workflowId']} go VALUE"
