"""Who is let in, as a client that is not a browser finds it."""

import os
import re
import signal
import stat
from contextlib import closing
from hashlib import sha256
from pathlib import Path

import httpx
import pytest

from tests.approving.console import Console, ask, refusal, status
from tests.cli.terminal import Terminal
from tests.support.documents import effect
from tests.support.machine import until
from tests.support.postgres import KEY
from tests.support.server import TOKEN, HttpServer


@pytest.fixture
def shown(console):
    """A task that must still be waiting when the test ends."""
    task_id = ask(console.machine, effect("a"))
    yield console.sheet(task_id)
    assert status(console.machine, task_id) == "awaiting_approval"


def test_the_link_works_once_and_is_kept_out_of_the_browsers_arguments(machine):
    (browser := machine.root / "browser").write_text('#!/bin/sh\necho "$@" > a && mv a opened')
    browser.chmod(0o700)
    machine.env |= {"BROWSER": str(browser), "MELRA_HTTP_TOKEN": TOKEN}
    console = Console(machine, "--open")
    until((machine.work / "opened").exists)
    given = (machine.work / "opened").read_text().strip()
    page = Path(given.removeprefix("file://"))
    assert console.token not in given
    assert (console.link in page.read_text(), stat.S_IMODE(page.stat().st_mode)) == (True, 0o600)

    def enter(token):
        return console.http.post("/api/enter", json={"token": token})

    assert console.http.get(console.link).is_success
    assert refusal(enter(TOKEN)) == refusal(enter("")) == (401, "link_unknown")
    assert (console.enter().waiting(), page.exists()) == ([], False)
    assert enter(console.token).json() == {"key": console.key}
    del console.http.headers["Authorization"]
    assert refusal(enter(console.token)) == (401, "link_used")
    assert refusal(enter(console.key)) == (401, "link_unknown")
    said = console.stop()
    assert (said.count("a browser came in"), said.count("refused a link")) == (1, 1)
    assert not machine.home.exists()


def test_only_the_key_reads_or_decides(console, shown):
    cookie = {"Cookie": f"key={console.key}"}
    for given in ("", "Bearer null", f"Bearer {console.token}", f"Bearer {console.key[:-1]}"):
        headers = {"Authorization": given, **cookie}
        replies = [
            console.http.get(f"/api/tasks?token={console.key}", headers=headers),
            console.http.get(f"/api/tasks/{shown['id']}", headers=headers),
            console.http.get(f"/api/tasks/{shown['id']}/revealed", headers=headers),
            console.http.post("/api/approvals/list", json={}, headers=headers),
            console.send_verdict(shown, "approve", headers=headers),
        ]
        assert {refusal(each) for each in replies} == {(401, "unauthorized")}


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Host": "rebound.test"}, "host_not_allowed"),
        ({"Origin": "http://127.0.0.1:1"}, "origin_not_allowed"),
        ({"Origin": "null"}, "origin_not_allowed"),
        ({"Sec-Fetch-Site": "same-site"}, "origin_not_allowed"),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, "origin_not_allowed"),
    ],
)
def test_even_the_key_is_no_use_from_elsewhere(console, shown, headers, code):
    assert refusal(console.http.get("/api/tasks", headers=headers)) == (403, code)
    assert refusal(console.send_verdict(shown, "approve", headers=headers)) == (403, code)


def test_no_reply_is_kept_framed_or_referred_from(console):
    for path in ("/", "/assets/main.js", "/api/tasks", "/api/tasks/none", "/none"):
        headers = console.http.get(path).headers
        policy = headers["Content-Security-Policy"]
        assert ("frame-ancestors 'none'" in policy, "unsafe" in policy) == (True, False)
        assert (headers["Cache-Control"], headers["Referrer-Policy"]) == ("no-store", "no-referrer")
        assert "Set-Cookie" not in headers


def test_a_bad_request_is_named_and_decides_nothing(console, shown):
    path = "/api/approvals/decide"
    query = {"verdict": "approve", "version": shown["version"]}
    assert console.http.get(path, params=query).status_code == 404
    for body in (b"", b"[]", b'{"verdict": "approve"}', b'{"version": "\xff"}', b'{"x": 1}'):
        assert refusal(console.http.post(path, content=body)) == (400, "request_invalid")
    assert "$.verdict" in console.send_verdict(shown, "maybe").text
    assert "<= 1000" in console.send_verdict(shown, "approve", reason="x" * 1001).text
    for body in (b" " * 1_100_000, iter([b" " * 1_100_000])):
        assert console.http.post("/api/enter", content=body).status_code == 413
    too_many = {"verdict": "approve", "versions": dict.fromkeys(map(str, range(101)), "")}
    assert "<= 100" in console.http.post(path, json=too_many).text
    assert httpx.get(f"{console.base}/assets/%2e%2e/errors.py", trust_env=False).status_code == 404


def test_a_port_that_cannot_be_used_is_named(console, machine):
    assert machine.code("console", "--port", console.port) == "port_unavailable"
    assert machine.code("console", "--port", 65536) == "usage"


def test_on_a_terminal_enter_gives_a_new_link_in_place_of_the_last_and_ctrl_c_ends_it(machine):
    def enter(said):
        base, token = re.search(r"^  (http://127\.0\.0\.1:\d+)/#([\w-]{43})$", said, re.M).groups()
        return httpx.post(f"{base}/api/enter", json={"token": token}, trust_env=False)

    with closing(Terminal(machine, ["console"], columns=40)) as terminal:
        first = terminal.expect("The link works once")
        terminal.type("\n")
        second = terminal.expect("/#") + "/#" + terminal.expect("\n")
        assert (refusal(enter(first)), enter(second).status_code) == ((401, "link_unknown"), 200)
        terminal.process.send_signal(signal.SIGINT)
        terminal.finish(exit=0)


def test_another_process_gets_a_link_that_works_once_and_leaves_no_token_in_the_home(console):
    def enter(link):
        body, stranger = {"token": link.partition("#")[2]}, {"Authorization": ""}
        return console.http.post("/api/enter", json=body, headers=stranger)

    link, stale = console.new_link(), console.new_link()
    (folder,) = console.machine.home.glob("console-*")
    assert {(it.read_text(), stat.S_IMODE(it.stat().st_mode)) for it in folder.iterdir()} == {
        ("", 0o600)
    }
    assert link.partition("#")[2] not in str([*folder.iterdir()])
    key = enter(link).json()["key"]
    assert (key != console.key, refusal(enter(link))) == (True, (401, "link_used"))
    assert console.http.get("/api/tasks", headers={"Authorization": f"Bearer {key}"}).is_success
    os.utime(next(folder.iterdir()), (0, 0))
    assert refusal(enter(stale)) == (401, "link_unknown")
    assert console.waiting() == []


def test_a_link_is_only_to_be_had_from_a_console_that_lives(machine):
    assert machine.code("console", "--link") == "console_not_running"
    console = Console(machine).enter()
    task_id = ask(machine, effect("a"))  # This makes the home, and the store.
    until(lambda: machine.call("console", "--link").returncode == 0)
    assert console.waiting() == [task_id]
    console.process.kill()
    console.process.wait()
    assert machine.code("console", "--link") == "console_not_running"


def test_neither_key_of_melra_serve_reveals_or_decides(console, shown):
    server, task = HttpServer(console.machine), f"tasks/{shown['id']}"
    for client in (server, server.client(server.shown["console"].partition("=")[2])):
        for path in (f"{task}/revealed", f"{task}/outcome", "offers", "workspaces", "limits"):
            assert refusal(client.http.get(f"/api/{path}")) == (404, "route_not_found")
        for path in ("approvals/sheets", "approvals/decide", "decisions/decide"):
            assert client.http.post(f"/api/{path}", json={}).status_code == 405
        assert refusal(client.http.get("/api/tasks?workspace=/")) == (400, "query_invalid")
        assert console.http.get("/api/tasks", headers=client.http.headers).status_code == 401
    server.stop()


def test_a_link_takes_the_key_that_a_decision_does(machine):
    machine.env["MELRA_PAYLOAD_KEY"] = KEY
    ask(machine, effect("a"))
    console = Console(machine).enter()
    assert console.new_link()
    del machine.env["MELRA_PAYLOAD_KEY"]
    assert machine.code("console", "--link") == "payload_key_missing"
    (folder,) = machine.home.glob("console-*")
    (folder / f"{sha256(b'mine').hexdigest()}-guess.html").touch()
    entered = console.http.post("/api/enter", json={"token": "mine"})
    assert refusal(entered) == (401, "link_unknown")
