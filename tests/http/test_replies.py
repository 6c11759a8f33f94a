"""What each reply, and each way of not getting one, makes of a task."""

import gzip

import pytest

from tests.engine.harness import finish
from tests.http.provider import (
    closed_port,
    endless,
    equals,
    get,
    hang_up,
    http,
    post,
    raw,
    reply,
    reset,
    stall,
)
from tests.support.documents import node
from tests.support.machine import until

OK = b"HTTP/1.1 200 OK\r\n"
GZIP = {"Content-Encoding": "gzip"}


def ending(done):
    return done["task"]["status"], done["task"]["error"].partition(":")[0]


@pytest.mark.parametrize(
    ("status", "ends"),
    [
        (200, "partial"),
        *((status, "failed") for status in (400, 404, 422)),
        *((status, "recovery_required") for status in (302, 307, 408, 409, 499, 500, 503)),
    ],
)
def test_a_reply_to_a_change_that_its_evidence_does_not_accept(machine, provider, status, ends):
    url = provider.on("POST /", reply(status, headers={"Location": "/", "Retry-After": "0"}))
    task = machine.task(post(url, equals("status", 201), idempotencyKey="k"), "--yes", exit=2)[
        "task"
    ]
    assert task["status"] == ends
    assert machine.melra("run", "--task", task["id"], "--yes", exit=2)["task"]["status"] == ends
    assert len(provider.calls) == 1


@pytest.mark.parametrize(
    ("fields", "ends"),
    [
        ({}, "failed"),
        ({"headers": {"x-idempotency-key": "k"}}, "recovery_required"),
        ({"json": {"idempotency_key": "k"}}, "recovery_required"),
        ({"json": [{"payment": {"idempotencyKey": "k"}}]}, "recovery_required"),
        ({"content": '{"idempotency_key": "k"}'}, "recovery_required"),
        ({"content": "a=1&pay%5Bidempotency_key%5D=k"}, "recovery_required"),
        ({"json": {"title": "On idempotency keys"}}, "failed"),
    ],
)
def test_a_conflict_is_doubt_if_the_request_had_a_key(machine, provider, fields, ends):
    done = machine.task(post(provider.on("POST /", reply(409)), **fields), "--yes", exit=2)
    assert (ending(done), len(provider.calls)) == ((ends, "http_status"), 1)


def test_a_conflict_is_doubt_if_the_key_is_in_the_query(machine, provider):
    sent = post(provider.on("POST /", reply(409)) + "?idempotency_key=k")
    assert ending(machine.task(sent, "--yes", exit=2)) == ("recovery_required", "http_status")


@pytest.mark.parametrize(
    ("status", "sent"), [(400, 4), (402, 4), (404, 4), (409, 4), (422, 4), (401, 3), (403, 3)]
)
def test_only_a_refusal_that_is_not_about_the_request_opens_the_circuit(
    machine, provider, status, sent
):
    url = provider.on("POST /", reply(status))
    endings = [ending(machine.task(post(url), "--yes", exit=2))[1] for _ in range(4)]
    assert endings == ["http_status"] * sent + ["circuit_open"] * (4 - sent)
    assert len(provider.calls) == sent


@pytest.mark.parametrize("status", [201, 303, 409, 503])
def test_evidence_may_accept_any_reply(machine, provider, status):
    machine.task(post(provider.on("POST /", reply(status)), equals("status", status)), "--yes")
    machine.task(get(provider.on("GET /", reply(status)), equals("status", status)))
    assert len(provider.calls) == 2


def test_a_redirect_is_not_followed(machine, provider, other):
    url = provider.on("GET /", reply(302, headers={"Location": other.url}))
    done = machine.task(get(url), exit=2)
    assert (done["task"]["status"], done["output"]["headers"]["location"]) == ("partial", other.url)
    assert other.connections == 0


@pytest.mark.parametrize(
    "trouble", [reply(503), reply(499), hang_up], ids=["503", "499", "hang-up"]
)
def test_a_read_is_retried(machine, provider, trouble):
    done = machine.task(http("GET", provider.on("GET /", trouble, reply(200, b"here"))))
    assert (done["output"]["content"], len(provider.calls)) == ("here", 2)


def test_a_read_is_not_retried_after_a_404_or_beyond_its_budget(machine, provider):
    assert machine.task(http("GET", provider.url), exit=2)["task"]["status"] == "partial"
    failing = http("GET", provider.on("GET /a", reply(500)), budget={"maxRetries": 1})
    assert ending(machine.task(failing, exit=2)) == ("failed", "http_status")
    assert len(provider.calls) == 3


LOST = {
    "hangs up": hang_up,
    "resets": reset,
    "stops in the headers": raw(OK + b"Content-Le"),
    "stops in the body": raw(OK + b"Content-Length: 9\r\n\r\nhalf"),
    "stops between chunks": raw(OK + b"Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n"),
    "is not HTTP": raw(b"\x00\xff nonsense\r\n\r\n"),
    "has endless headers": endless(OK, b"X-A: " + b"a" * 999 + b"\r\n"),
    "is not gzip": reply(200, b"plain", GZIP),
    "stops in its gzip": reply(200, gzip.compress(b"abc" * 99)[:-9], GZIP),
    "has junk after its gzip": endless(
        OK + b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(b"a"), b"junk" * 99, 0.001
    ),
}


@pytest.mark.parametrize("how", LOST)
def test_a_change_whose_reply_is_lost_is_in_doubt(machine, provider, how):
    done = machine.task(post(provider.on("POST /", LOST[how]), timeoutMs=5000), "--yes", exit=2)
    assert ending(done) == ("recovery_required", "http_reply_lost")
    assert provider.connections == 1


def test_a_hang_up_before_reading_is_doubt_too_since_we_cannot_know(machine, provider):
    provider.reads_requests = False
    done = machine.task(post(provider.url, content="a"), "--yes", exit=2)
    assert ending(done) == ("recovery_required", "http_reply_lost")
    assert (provider.connections, provider.calls) == (1, [])


def test_a_change_that_could_not_connect_has_failed(machine):
    done = machine.task(post(url := closed_port()), "--yes", exit=2)
    assert ending(done) == ("failed", "http_not_sent")
    assert url.removeprefix("http://") in done["task"]["error"]


SLOW = {
    "stalls": stall,
    "trickles its body": endless(OK + b"\r\n", b"a", 0.02),
    "trickles its headers": endless(OK + b"X-A: ", b"a", 0.02),
    "never gets to the point": endless(b"", b"HTTP/1.1 102 Processing\r\n\r\n", 0.02),
}


@pytest.mark.parametrize("how", SLOW)
def test_the_timeout_is_for_the_whole_exchange(machine, provider, how):
    done = machine.task(post(provider.on("POST /", SLOW[how]), timeoutMs=400), "--yes", exit=2)
    assert ending(done) == ("recovery_required", "timed_out")
    assert len(provider.calls) == 1


@pytest.mark.parametrize(
    ("method", "ends"), [("POST", "recovery_required"), ("GET", "budget_exhausted")]
)
def test_a_budget_cuts_a_request_short(machine, provider, method, ends):
    url = provider.on(f"{method} /", stall)
    sent = http(method, url, equals("status", 200), budget={"maxDurationMs": 500})
    assert ending(machine.task(sent, "--yes", exit=2)) == (ends, "budget_exhausted")
    assert len(provider.calls) == 1


def test_a_cancel_ends_a_read_and_leaves_a_change_in_doubt(machine, provider):
    read, change = provider.on("GET /", stall), provider.on("POST /", stall)
    forever = {"timeoutMs": 600_000}
    run_id = machine.plan(
        node("read", get(read, **forever)), node("change", post(change, **forever))
    )
    driver = machine.spawn("workflow", "resume", run_id, "--yes")
    until(lambda: len(provider.calls) == 2)
    machine.call("workflow", "cancel", run_id)
    _, run, _ = finish(driver)
    assert run["status"] == "recovery_required"
    assert machine.task_statuses(run, "read") == ["cancelled"]
    assert machine.task_statuses(run, "change") == ["recovery_required"]
    assert len(provider.calls) == 2


def test_odd_headers_are_kept_as_text(machine, provider):
    url = provider.on("GET /", raw(b"HTTP/1.1 200 \xff\r\nA: \xff\r\nB: 1\r\nb: 2\r\n\r\n"))
    assert machine.task(get(url))["output"]["headers"] == {"a": "ÿ", "b": "1, 2"}
