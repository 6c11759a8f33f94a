"""Which requests share a connection, and what comes of a server closing one."""

import os
import socket
import threading
from http.server import HTTPServer

import pytest

from melra.effects.adapter import NoResult
from melra.effects.attempt import Attempt
from melra.effects.http import pool
from melra.effects.http.adapter import HttpAdapter
from melra.effects.http.connecting import CheckedNetwork
from melra.effects.http.credentials import Broker
from melra.effects.http.model import HttpOperation
from melra.effects.http.sending import send
from melra.policy.model import Policy
from tests.http.provider import Call, Provider, raw, reply, reset
from tests.support.machine import until


@pytest.fixture(autouse=True)
def keep_alive(monkeypatch):
    monkeypatch.setattr(Call, "protocol_version", "HTTP/1.1")
    monkeypatch.setattr(Call, "disable_nagle_algorithm", True)
    monkeypatch.setattr(pool, "IDLE_SECONDS", 600)
    monkeypatch.setattr(pool, "LIFE_SECONDS", 600)
    yield
    pool.POOL.close()


def ask(method, url, *, repeats=False, policy=None, network=None, **fields):
    attempt = Attempt("task")
    attempt.repeats = repeats
    operation = HttpOperation(kind="http", action="request", method=method, url=url, **fields)
    return send(operation, Broker(policy or Policy(), None), attempt, network)


def close_unanswered(call):
    call.close_connection = True


def is_closed(call):
    return call.connection.fileno() < 0


def test_only_what_may_be_sent_twice_is_sent_on_a_used_connection(provider):
    for method, repeats in [("GET", 0), ("POST", 1), ("POST", 0), ("GET", 0), ("DELETE", 0)]:
        assert ask(method, provider.url, repeats=repeats)["status"] == 404
    first, second, third, fourth, fifth = (call.client_address for call in provider.calls)
    assert first == second != third == fourth != fifth
    assert provider.connections == 3


@pytest.mark.parametrize("trouble", [close_unanswered, reset])
@pytest.mark.parametrize(("method", "repeats"), [("GET", False), ("PUT", True)])
def test_a_stale_connection_is_replaced(provider, trouble, method, repeats):
    def stale(call):
        close_unanswered(call)
        trouble(call)

    url = provider.on(f"{method} /", reply(), stale, reply(201))
    assert [ask(method, url, repeats=repeats)["status"] for _ in range(2)] == [200, 201]
    assert provider.connections == 2


def test_a_server_that_drops_each_second_request_never_costs_a_change(provider):
    def once(call):
        is_second = hasattr(call, "has_served")
        call.has_served = True
        (close_unanswered if is_second else reply(201))(call)

    url = provider.on("POST /", once)
    assert [ask("POST", url)["status"] for _ in range(5)] == [201] * 5
    assert len(provider.calls) == 5


def test_a_repeatable_change_that_was_sent_is_never_said_to_have_had_no_effect(provider):
    def go_away(call):
        provider.close()
        close_unanswered(call)

    url = provider.on("PUT /", reply(), go_away)
    ask("PUT", url, repeats=True)
    with pytest.raises(NoResult, match="http_reply_lost") as ended:
        ask("PUT", url, repeats=True)
    assert not ended.value.no_effect


@pytest.mark.parametrize(
    "first",
    [raw(b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\na" * 2), reply(200, b"a" * 200_000)],
    ids=["answered twice", "cut"],
)
def test_what_is_left_of_one_reply_is_not_taken_for_the_next(provider, first):
    url = provider.on("GET /", first, reply(200, b"b"))
    assert [ask("GET", url, max_response_bytes=1)["content"] for _ in range(2)] == ["a", "b"]


def test_a_new_policy_judges_the_address_again(provider):
    url, strict = f"http://api.test:{provider.server_port}", Policy(allow_localhost=False)
    ask("GET", url, network=CheckedNetwork(Policy(), lambda *_: ["127.0.0.1"]))
    with pytest.raises(NoResult, match="http_domain_not_allowed"):
        ask("GET", url, policy=strict, network=CheckedNetwork(strict, lambda *_: ["127.0.0.1"]))
    assert len(provider.calls) == 1


def test_a_server_that_attends_to_one_connection_is_not_kept_waiting(monkeypatch):
    monkeypatch.setattr(Provider, "process_request", HTTPServer.process_request)
    provider = Provider()
    try:
        for method in ("GET", "POST", "POST", "GET"):
            assert ask(method, provider.url, timeout_ms=5000)["status"] == 404
    finally:
        pool.POOL.close()
        provider.close()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_leaves_its_parents_connection_alone(provider):
    ask("GET", provider.url)
    if not (child := os.fork()):
        try:
            ask("GET", provider.url)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    ask("GET", provider.url)
    before, forked, after = (call.client_address for call in provider.calls)
    assert before == after != forked


def test_the_pool_is_bounded_and_closed_with_the_engine(provider, other, monkeypatch):
    monkeypatch.setattr(pool, "MAX_IDLE", 1)
    ask("GET", provider.url)
    ask("GET", other.url)
    until(lambda: is_closed(provider.calls[0]))
    assert not is_closed(other.calls[0])
    HttpAdapter(None).close()
    until(lambda: is_closed(other.calls[0]))
    assert "melra-http" not in [thread.name for thread in threading.enumerate()]


@pytest.mark.parametrize("limit", ["IDLE_SECONDS", "LIFE_SECONDS"])
def test_a_connection_is_not_kept_for_long(provider, monkeypatch, limit):
    pool.POOL.close()
    monkeypatch.setattr(pool, limit, 0.01 if limit == "IDLE_SECONDS" else 0)
    ask("GET", provider.url)
    until(lambda: is_closed(provider.calls[0]))


def test_the_timeout_ends_a_body_that_is_not_being_read():
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(NoResult, match="timed_out") as ended:
            ask("POST", url, content="a" * 30_000_000, timeout_ms=300)
    assert not ended.value.no_effect
