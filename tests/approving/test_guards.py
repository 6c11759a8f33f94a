"""Who is let in, as a client that is not a browser finds it."""

import re
import signal
import stat
from contextlib import closing
from pathlib import Path

import httpx
import pytest

from tests.approving.console import Console, ask, refusal, status
from tests.cli.terminal import Terminal
from tests.support.documents import effect
from tests.support.machine import until
from tests.support.server import TOKEN


@pytest.fixture
def shown(console):
    """A task that must still be waiting when the test ends."""
    task_id = ask(console.machine, effect("a"))
    yield console.get(f"tasks/{task_id}")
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
    assert refusal(enter(console.token)) == (401, "link_used")
    assert refusal(enter(console.key)) == (401, "link_unknown")
    said = console.stop()
    assert "a browser came in" in said
    assert "refused the link" in said
    assert not machine.home.exists()


def test_only_the_key_reads_or_decides(console, shown):
    cookie = {"Cookie": f"key={console.key}"}
    for given in ("", "Bearer null", f"Bearer {console.token}", f"Bearer {console.key[:-1]}"):
        headers = {"Authorization": given, **cookie}
        replies = [
            console.http.get(f"/api/tasks?token={console.key}", headers=headers),
            console.http.get(f"/api/tasks/{shown['id']}", headers=headers),
            console.decide(shown, "approve", headers=headers),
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
    assert refusal(console.decide(shown, "approve", headers=headers)) == (403, code)


def test_no_reply_is_kept_framed_or_referred_from(console):
    for path in ("/", "/page/main.js", "/api/tasks", "/api/tasks/none", "/none"):
        headers = console.http.get(path).headers
        policy = headers["Content-Security-Policy"]
        assert ("frame-ancestors 'none'" in policy, "unsafe" in policy) == (True, False)
        assert (headers["Cache-Control"], headers["Referrer-Policy"]) == ("no-store", "no-referrer")
        assert "Set-Cookie" not in headers


def test_a_bad_request_is_named_and_decides_nothing(console, shown):
    path = f"/api/tasks/{shown['id']}/decision"
    query = {"verdict": "approve", "version": shown["version"]}
    assert console.http.get(path, params=query).status_code == 405
    for body in (b"", b"[]", b'{"verdict": "approve"}', b'{"version": "\xff"}', b'{"x": 1}'):
        assert refusal(console.http.post(path, content=body)) == (400, "request_invalid")
    assert "$.verdict" in console.decide(shown, "maybe").text
    assert "<= 1000" in console.decide(shown, "approve", reason="x" * 1001).text
    for body in (b" " * 20_000, iter([b" " * 20_000])):
        assert console.http.post("/api/enter", content=body).status_code == 413
    assert refusal(console.decide(shown | {"id": "none"}, "approve")) == (404, "task_not_found")
    assert httpx.get(f"{console.base}/page/%2e%2e/door.py", trust_env=False).status_code == 404


def test_a_port_that_cannot_be_used_is_named(console, machine):
    assert machine.code("console", "--port", console.port) == "port_unavailable"
    assert machine.code("console", "--port", 65536) == "usage"


def test_on_a_terminal_it_prints_the_link_whole_and_ctrl_c_ends_it(machine):
    with closing(Terminal(machine, ["console"], columns=40)) as terminal:
        said = terminal.expect("The link works once")
        assert re.search(r"^  http://127\.0\.0\.1:\d+/#[\w-]{43}$", said, re.MULTILINE)
        terminal.process.send_signal(signal.SIGINT)
        terminal.finish(exit=0)
