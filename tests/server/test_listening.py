"""Who gets in over HTTP, and what the listener survives."""

import json
import socket
import stat
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx
import pytest

from melra.server.service import MAX_MESSAGE_BYTES
from tests.support.documents import command, effect, info
from tests.support.machine import MELRA, until
from tests.support.server import HANDSHAKE, HttpServer, executing

PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
JSON = {"Content-Type": "application/json"}
ROUTES = ["/", "/mcp", "/api/tasks", "/api/workflows/a/stream", "/assets/index.html", "/nowhere"]


def raw_post(server, body, length=None):
    connection = socket.create_connection(("127.0.0.1", server.port))
    head = (
        f"POST /mcp HTTP/1.1\r\nHost: 127.0.0.1:{server.port}\r\nAccept: application/json\r\n"
        f"Authorization: Bearer {server.token}\r\nContent-Type: application/json\r\n"
        f"Content-Length: {length or len(body)}\r\n\r\n"
    )
    connection.sendall(head.encode() + body)
    return connection


def executing_message(task):
    params = {"name": "melra_execute", "arguments": executing(task)}
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


@pytest.mark.parametrize("path", ROUTES)
@pytest.mark.parametrize(
    "authorization", [None, "Bearer", "Bearer a.b.c", b"Bearer \xff", "Basic eA=="]
)
def test_every_route_needs_the_token(server, path, authorization):
    headers = {"Authorization": authorization} if authorization else {}
    with server.client(None).http as http:
        for method in ("GET", "POST"):
            reply = http.request(method, path, headers=headers)
            assert (reply.status_code, reply.json()["error"]["code"]) == (401, "unauthorized")
            assert reply.headers["WWW-Authenticate"].startswith("Bearer ")


@pytest.mark.parametrize("path", [*ROUTES, "/register", "/consent"])
def test_another_host_or_origin_is_refused_even_with_the_token(server, path):
    here = f"127.0.0.1:{server.port}"
    hosts = ["example.com", f"example.com:{server.port}", "127.0.0.1:1", f"{here}.example.com"]
    origins = ["null", "https://example.com", "http://127.0.0.1:1", f"http://{here}.example.com"]
    for headers in [*({"Host": each} for each in hosts), *({"Origin": each} for each in origins)]:
        assert server.http.post(path, json=PING, headers=headers).status_code == 403


def test_its_own_names_are_accepted(server):
    for host in (f"127.0.0.1:{server.port}", f"LocalHost:{server.port}"):
        headers = {"Host": host, "Origin": f"http://{host}"}
        assert server.http.post("/mcp", json=PING, headers=headers).json()["result"] == {}


def test_the_consoles_link_can_look_and_do_no_more(server):
    key = httpx.URL(server.shown["console"]).params["token"]
    assert server.client(None).http.get("/api/tasks", params={"token": key}).status_code == 401
    assert "tasks" in server.client(key).get("tasks")
    assert server.client(key).http.post("/mcp", json=PING).status_code == 401


def test_the_cookie_which_other_ports_get_too_opens_files_and_no_work(server):
    key = httpx.URL(server.shown["console"]).params["token"]
    browser = server.client(None).http
    page = browser.get(server.shown["console"])
    assert {"HttpOnly", "SameSite=lax"} <= set(page.headers["Set-Cookie"].split("; "))
    assert server.token not in page.headers["Set-Cookie"] + str(server.shown)
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert browser.get("/assets/main.js").status_code == 200
    again = browser.get("/")
    assert (again.status_code, key in again.text + str(again.headers)) == (200, False)
    assert browser.get("/api/tasks").status_code == 401
    assert browser.post("/mcp", json=PING).status_code == 401
    (cookie,) = browser.cookies.values()
    assert server.client(cookie).http.get("/api/tasks").status_code == 401
    assert browser.post("/", data={"token": cookie}).status_code == 401


def test_calls_beyond_what_open_files_allow_are_turned_away_and_none_fails(machine):
    limited = ["bash", "-c", 'ulimit -n 96; exec "$@"', "-", *MELRA]
    machine.spawn = partial(machine.spawn, program=limited)
    server, names = HttpServer(machine), list("abcd")
    tasks = [server.plan(effect(name, hold=True)) for name in [*names, "extra"]]
    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(server.call, "melra_execute", **executing(t)) for t in tasks[:-1]]
        until(lambda: sorted(machine.ledger) == names)
        assert server.code("melra_execute", **executing(tasks[-1])) == "server_busy"
        machine.release(*names)
    assert {call.result()["task"]["status"] for call in calls} == {"verified_success"}


def test_only_the_consoles_own_files_are_served(server):
    assert server.http.get("/assets/index.html").status_code == 200
    assert server.http.get("/assets/%2e%2e/service.py").status_code == 404
    assert server.http.get("/assets/%00").status_code == 404


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"\xff", b'{"id":1}', b'{"a":' + b"[" * 99_999])
def test_a_malformed_message_is_refused_and_the_server_goes_on(server, body):
    reply = server.http.post("/mcp", content=body, headers=JSON)
    assert (reply.status_code, reply.json()["error"]["code"] in (-32700, -32600, -32602)) == (
        400,
        True,
    )
    assert server.plan(info())["status"] == "planned"


def test_an_oversized_message_is_refused_whether_or_not_it_says_so(server):
    with raw_post(server, b"", length=MAX_MESSAGE_BYTES + 1) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    reply = server.http.post("/mcp", content=(b" " * 2**20 for _ in range(33)), headers=JSON)
    assert (reply.status_code, reply.json()["error"]["message"][:17]) == (413, "message_too_large")
    assert server.plan(info())["status"] == "planned"


def test_a_client_that_vanishes_leaves_its_change_to_end(server, shared):
    raw_post(server, b'{"jsonrpc"', length=100).close()
    task = server.plan(effect("orphan", hold=True))
    with raw_post(server, json.dumps(executing_message(task)).encode()):
        until(lambda: "orphan" in shared.ledger)
    assert server.status(task) == "running"
    shared.release("orphan")
    until(lambda: server.status(task) == "verified_success")


def test_a_cancellation_reaches_only_its_own_clients_call(server, shared):
    opening = {**PING, "method": "initialize", "params": HANDSHAKE}
    sessions = [server.http.post("/mcp", json=opening).headers["Mcp-Session-Id"] for _ in range(2)]
    tasks = [server.plan(command("cat", "silent")) for _ in sessions]

    def post(session, message):
        return server.http.post("/mcp", json=message, headers={"Mcp-Session-Id": session})

    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
    with ThreadPoolExecutor() as pool:
        calls = [
            pool.submit(post, s, executing_message(t)) for s, t in zip(sessions, tasks, strict=True)
        ]
        until(lambda: [server.status(task) for task in tasks] == ["running"] * 2)
        assert post(sessions[0], cancel).status_code == 202
        calls[0].result()
        assert [server.status(task) for task in tasks] == ["cancelled", "running"]
        post(sessions[1], cancel)


def test_a_taken_port_is_named(server, shared):
    assert shared.code("serve", "--http", "--port", server.port) == "port_unavailable"


@pytest.mark.parametrize(
    ("flags", "env", "code"),
    [
        (["--port", 1], {}, "usage"),
        (["--http", "--open", "--socket", "s"], {}, "usage"),
        (["--http"], {"MELRA_HTTP_PORT": "http"}, "setting_invalid"),
        (["--http"], {"MELRA_HTTP_PORT": "65536"}, "setting_invalid"),
        (["--http"], {"MELRA_HTTP_OAUTH": "maybe"}, "setting_invalid"),
        (["--http"], {"MELRA_HTTP_TOKEN": "two words"}, "token_invalid"),
        (["--socket", "effect.py"], {}, "socket_unavailable"),
        (["--socket", "nowhere/s"], {}, "socket_unavailable"),
        (["--socket", "s" * 200], {}, "socket_unavailable"),
        ([], {"MELRA_WORKSPACE": "nowhere"}, "workspace_invalid"),
        ([], {"MELRA_POLICY": "effect.py"}, "policy_invalid"),
    ],
)
def test_a_bad_setting_is_named_before_anything_listens(machine, flags, env, code):
    machine.env |= env
    assert machine.code("serve", *flags) == code
    assert (machine.work / "effect.py").is_file()


def test_with_no_token_given_it_makes_one_and_open_shows_the_console(machine):
    browser = machine.root / "browser"
    browser.write_text(
        f'#!/bin/sh\necho "$1" > {machine.root}/a && mv {machine.root}/a {machine.root}/opened'
    )
    browser.chmod(0o700)
    machine.env |= {"MELRA_HTTP_TOKEN": "", "MELRA_HTTP_PORT": "0", "MELRA_HTTP_OAUTH": "0"}
    machine.env["BROWSER"] = str(browser)
    server = HttpServer(machine, "--http", "--open")
    assert len(server.token) > 40
    until((machine.root / "opened").exists)
    assert (machine.root / "opened").read_text().strip() == server.shown["console"]
    refused = server.client(None).http.post("/register", json={})
    assert (refused.status_code, refused.headers["WWW-Authenticate"]) == (
        401,
        'Bearer realm="melra"',
    )
    server.stop()


def test_a_socket_is_private_needs_the_token_and_is_taken_over_only_from_the_dead(machine):
    path = machine.work / "s"
    first = HttpServer(machine, "--socket", "s")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert first.client(None).http.post("/mcp", json=PING).status_code == 401
    assert "another server" in machine.error("serve", "--socket", "s")
    task = first.plan(effect("a"))
    first.process.kill()
    first.process.wait()

    second = HttpServer(machine, "--socket", "s")
    assert second.call("melra_execute", **executing(task))["task"]["status"] == "verified_success"
    second.stop()
    assert not path.exists()
