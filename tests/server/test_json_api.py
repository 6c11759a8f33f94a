import json
import socket
from collections import Counter
from contextlib import ExitStack
from functools import partial
from itertools import islice
from urllib.parse import quote

import pytest

from melra.api import listings
from melra.engine.runtime import Runtime
from melra.engine.settings import Settings
from melra.log.store import Window
from melra.server.http.event_stream import MAX_STREAMS
from tests.support.documents import definition, effect, info, node, typed, undo, write
from tests.support.machine import last_task, until
from tests.support.server import HttpServer


def frames(response):
    """Each event of a stream, with the id that it came under."""
    fields = {}
    for line in response.iter_lines():
        if line:
            fields.update([line.split(": ", 1)])
        elif "data" in fields:
            yield int(fields["id"]), json.loads(fields.pop("data"))


def pages(server, path, **query):
    while True:
        page = server.get(path, **query)
        yield [row["id"] for row in page[path]]
        if not page["truncated"]:
            return
        query["before"] = page["before"]


@pytest.fixture(scope="module")
def waiting(server):
    nodes = node("a", info()), node("b", write("out", "the contents"), "a"), undo("b")
    return server.advance(server.advance(server.plan_run(definition(*nodes))))


def test_it_shows_what_the_command_line_does(server, shared):
    run = shared.run(node("a", effect("a")))
    task = shared.melra("inspect", last_task(run, "a"))
    assert server.get(f"workflows/{run['id']}") == shared.inspect(run["id"])
    events = shared.melra("workflow", "events", run["id"])["events"]
    assert server.get(f"workflows/{run['id']}/events")["events"] == events
    assert server.get(f"tasks/{last_task(run, 'a')}") == task.pop("task")
    assert server.get(f"tasks/{last_task(run, 'a')}/receipts") == task
    assert server.get("capabilities")["tools"] == server.call("melra_capabilities")["tools"]


def test_it_never_shows_a_phrase_a_digest_or_contents_and_appends_nothing(server, shared, waiting):
    run, task = f"workflows/{waiting['id']}", f"tasks/{last_task(waiting, 'b')}"
    paths = ["summary", "workflows", "tasks", run, f"{run}/graph", f"{run}/events", task]
    before = shared.melra("status")["events"]
    shown = json.dumps(
        [server.get(path) for path in (*paths, f"{task}/events", f"{task}/receipts")]
    )
    assert waiting["nodes"]["b"]["approval"]["actionDigest"][:12] not in shown
    assert "the contents" not in shown
    assert f"melra approve {last_task(waiting, 'b')}" in shown
    assert shared.melra("status")["events"] == before


def test_a_graph_has_its_edges(server, waiting):
    edges = server.get(f"workflows/{waiting['id']}/graph")["edges"]
    assert edges == [["a", "b", "dependsOn"], ["b", "undo-b", "undoneBy"]]


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE", "OPTIONS", "HEAD"])
def test_anything_but_get_is_refused(server, method):
    for path in ("/api", "/api/tasks", "/api/nowhere"):
        reply = server.http.request(method, path)
        assert (reply.status_code, reply.headers["Allow"]) == (405, "GET")


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("tasks?limit=0", 400, "from 1 to 1,000"),
        ("tasks?limit=1001", 400, "from 1 to 1,000"),
        ("tasks?limit=²", 400, "whole number"),
        ("tasks?status=parked", 400, "no status 'parked'"),
        ("tasks?limt=1", 400, "Did you mean 'limit'?"),
        ("tasks?before=gone", 404, "no task"),
        (f"tasks?search={'a' * 201}", 400, "at most 200"),
        ("tasks?label=a=b", 400, "no parameter 'label'"),
        ("workflows?label=a", 400, "NAME=VALUE"),
        ("workflows?label=a=b&label=a=c", 400, "each name once"),
        ("workflows?since=2030-01-31T09:00", 400, "with a zone"),
        ("tasks/%ff%00", 404, "no task"),
        ("workflows/a?reveal=1", 400, "no parameter 'reveal'"),
        ("workflows/a/events?after=-1", 400, "whole number"),
        (f"workflows/a/events?after={10**30}", 400, "whole number"),
        ("workflows/a/stream", 404, "no workflow"),
        ("nowhere", 404, "/api/tasks"),
    ],
)
def test_a_bad_query_is_named(server, path, status, words):
    reply = server.http.get(f"/api/{path}")
    assert (reply.status_code, words in reply.json()["error"]["message"]) == (status, True)


def test_runs_are_listed_by_name_label_and_time(server, shared):
    path = shared.save(definition(node("a", info()), name="sought"))
    for name, size in (("small", "s"), ("large", "l")):
        labels = "--label", "shop=paris", "--label", f"size={size}"
        last = shared.melra("workflow", "run", path, "--id", name, *labels)

    def found(**query):
        return [name for page in pages(server, "workflows", limit=1, **query) for name in page]

    assert found(name="sought") == found(label="shop=paris") == ["large", "small"]
    assert found(label=["size=s", "shop=paris"]) == found(name="sought", search="sma") == ["small"]
    assert found(since=last["createdAt"]) == ["large"]
    assert found(name="sough") == found(since="2999-01-01T00:00+01:00") == []


def test_any_id_that_a_person_chose_can_be_asked_for(server, shared):
    name = "a/events?é#%2F"
    shared.melra("workflow", "plan", shared.save(definition(node("a", info()))), "--id", name)
    assert server.get(f"workflows/{quote(name, safe='')}")["id"] == name
    assert server.get("workflows", search="É#")["workflows"][0]["id"] == name


@pytest.mark.parametrize("limit", [1, 2, 5, 1000])
def test_pages_give_each_row_once_and_newest_first(server, limit):
    word = f"Paged{limit}!"
    tasks = [server.plan(info(goal=f"{word} %_' {n}"))["id"] for n in range(5)]
    runs = [server.plan_run(definition(node("a", info()), name=word))["id"] for _ in range(5)]
    for path, ids in (("tasks", tasks), ("workflows", runs)):
        for query in ({}, {"status": "planned"}, {"search": word.upper()}):
            found = [name for page in pages(server, path, limit=limit, **query) for name in page]
            assert found[:5] == ids[::-1]
            assert len(set(found)) == len(found)
        assert len(found) == 5


def test_a_search_needs_every_word_and_sees_nothing_that_is_redacted(server, waiting):
    def found(words):
        return [task["id"] for task in server.get("tasks", search=words)["tasks"]]

    assert found("out file.write") == found(f"{waiting['id']} out") == [last_task(waiting, "b")]
    assert found("out system.info") == found("contents") == []


def test_a_search_that_runs_out_says_where_to_go_on(machine, monkeypatch):
    run = machine.run(*(node(f"n{number}", info()) for number in range(7)))
    monkeypatch.setattr(listings, "MAX_SEARCHED", 4)
    monkeypatch.setattr(listings, "_SEARCHED_AT_ONCE", 2)
    with Runtime(Settings(machine.home)) as runtime:
        first = listings.list_tasks(runtime, Window(10), "n0")
        second = listings.list_tasks(runtime, Window(10, before=first["before"]), "n0")
    assert (first["tasks"], first["truncated"], second["truncated"]) == ([], True, False)
    assert [task["id"] for task in second["tasks"]] == [last_task(run, "n0")]


def test_events_are_paged(server, waiting):
    path, last = f"workflows/{waiting['id']}/events", waiting["stateVersion"]
    page = server.get(path, after=2, limit=3)
    assert ([event["sequence"] for event in page["events"]], page["truncated"]) == ([3, 4, 5], True)
    assert server.get(path, after=last - 1, limit=1)["truncated"] is False
    assert server.get(path, after=last + 5) == {"events": [], "truncated": False}


def test_a_server_sees_only_its_own_workspace(server, shared):
    before = server.get("summary")
    (elsewhere := shared.root / "elsewhere").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(shared.env, "MELRA_WORKSPACE", str(elsewhere))
        run = shared.run(node("a", info(goal="foreign")), name="foreign")
        done = shared.task(info(goal="foreign", requestKey="foreign"))
    shared.melra("log", "rebuild")
    assert server.get("summary") == before
    assert "foreign" not in json.dumps([server.get("tasks"), server.get("workflows")])
    for task_id in (last_task(run, "a"), done["task"]["id"]):
        for tool in ("execute", "task_status", "task_cancel", "receipt"):
            assert server.code(f"melra_{tool}", taskId=task_id) == "task_not_found"
        for tail in ("", "/receipts", "/events"):
            assert server.http.get(f"/api/tasks/{task_id}{tail}").status_code == 404
    for tool in ("advance", "status", "cancel"):
        assert server.code(f"melra_workflow_{tool}", workflowId=run["id"]) == "workflow_not_found"
    for tail in ("", "/graph", "/events", "/stream"):
        assert server.http.get(f"/api/workflows/{run['id']}{tail}").status_code == 404
    assert (
        server.code("melra_receipt", receiptId=done["receipt"]["receiptId"]) == "receipt_not_found"
    )
    assert "elsewhere" not in server.error(
        "melra_plan", **info(goal="foreign", requestKey="foreign")
    )


def test_a_stream_follows_another_process_and_resumes_with_no_gap(server, shared):
    run_id = shared.plan(typed("ask", "human_input", prompt="?"), node("b", info(), "ask"))
    path = f"/api/workflows/{run_id}/stream"
    with server.http.stream("GET", path) as response:
        assert response.headers["Content-Type"].startswith("text/event-stream")
        stream = frames(response)
        seen = [next(stream)]
        asking = shared.resume(run_id, exit=4)
        seen += islice(stream, asking["stateVersion"] - 2)
    ended = shared.resume(run_id, "--input", "ask=yes")
    with server.http.stream(
        "GET", f"{path}?after=1", headers={"Last-Event-ID": str(seen[-1][0])}
    ) as response:
        seen += islice(frames(response), ended["stateVersion"] - len(seen))
    assert seen == list(enumerate(shared.melra("workflow", "events", run_id)["events"], 1))


def test_streams_that_are_dropped_are_freed(server, waiting):
    def opens():
        with server.http.stream("GET", f"/api/workflows/{waiting['id']}/stream?after=999") as reply:
            return reply.status_code == 200 and next(reply.iter_lines())

    for _ in range(MAX_STREAMS + 10):
        until(opens)


def test_a_caller_can_hold_no_more_streams_than_the_limit(machine):
    server, run_id = HttpServer(machine), machine.plan(node("a", info()))
    request = (
        f"GET /api/workflows/{run_id}/stream HTTP/1.1\r\nHost: 127.0.0.1:{server.port}\r\n"
        f"Authorization: Bearer {server.token}\r\n\r\n"
    )
    with ExitStack() as stack:
        connect = partial(socket.create_connection, ("127.0.0.1", server.port))
        burst = [stack.enter_context(connect()) for _ in range(MAX_STREAMS + 5)]
        for each in burst:
            each.sendall(request.encode())
        assert Counter(each.recv(12)[-3:] for each in burst) == {b"200": MAX_STREAMS, b"503": 5}


def test_a_damaged_run_hides_no_other_and_an_open_stream_does_not_hold_up_a_stop(machine):
    sound, damaged = (machine.run(node("a", info()))["id"] for _ in range(2))
    machine.sql("UPDATE events SET payload = x'00' WHERE stream = ?", damaged)
    server = HttpServer(machine)
    assert [("error" in run) for run in server.get("workflows")["workflows"]] == [True, False]
    assert len(server.get("tasks", search="system.info")["tasks"]) == 1
    assert server.http.get(f"/api/workflows/{damaged}").json()["error"]["code"] == "log_damaged"
    assert server.code("melra_workflow_status", workflowId=damaged) == "log_damaged"
    with server.http.stream("GET", f"/api/workflows/{sound}/stream") as response:
        events = frames(response)
        assert next(events)
        server.stop()
        assert list(events)
