"""What is accepted, how it is classified, and exactly what reaches the server."""

import json

import pytest

from melra.evidence.redaction import redact
from melra.urls import fault_in
from tests.http.provider import equals, get, http, post, probe, reply
from tests.support.documents import definition, node

SPEND = {"provider": "bank", "amount": 1, "currency": "EUR"}


def test_a_request_arrives_as_written_and_its_result_has_every_field(machine, provider):
    url = provider.on("POST /orders", reply(201, {"id": 7}, {"X-Trace": "t1"})) + "?q=a b"
    body = {"name": 'Zoë "Z"\n', "tags": [1, None, False]}
    sent = post(url, equals("json.id", 7), json=body, headers={"X-A": "é"}, idempotencyKey="k1")
    done = machine.task(sent, "--yes")

    (call,) = provider.calls
    assert (call.path, json.loads(call.body)) == ("/orders?q=a%20b", body)
    assert call.headers["Content-Type"] == "application/json"
    assert call.headers["Idempotency-Key"] == "k1"
    assert call.headers["X-A"].encode("latin-1").decode() == "é"
    assert done["output"].pop("headers")["x-trace"] == "t1"
    assert done["output"] == {
        "success": True,
        "status": 201,
        "statusText": "Created",
        "content": '{"id": 7}',
        "bytes": 9,
        "truncated": False,
        "url": f"{provider.url}/orders?q=a%20b",
        "method": "POST",
        "credentials": [],
    }
    assert done["receipt"]["target"] == f"{provider.url}/orders"


@pytest.mark.parametrize(
    ("fields", "body"),
    [
        ({"json": False}, b"false"),
        ({"json": ""}, b'""'),
        ({"content": "é"}, "é".encode()),
        ({}, b""),
    ],
)
def test_a_body_is_sent_even_if_it_is_falsy(machine, provider, fields, body):
    machine.task(post(provider.on("POST /", reply()), **fields), "--yes")
    assert [call.body for call in provider.calls] == [body]


@pytest.mark.parametrize(
    ("method", "fields", "effect"),
    [
        ("GET", {}, "read"),
        ("HEAD", {}, "read"),
        ("GET", {"json": {}}, "mutate"),
        ("GET", {"spend": SPEND}, "mutate"),
        ("GET", {"headers": {"X-HTTP-Method-Override": "PUT"}}, "mutate"),
        ("POST", {"headers": {"X-HTTP-Method-Override": " delete"}}, "destructive"),
        ("PUT", {}, "mutate"),
        ("DELETE", {}, "destructive"),
    ],
)
def test_only_a_plain_get_or_head_is_a_read(machine, provider, method, fields, effect):
    sent = http(method, f"{provider.url}/a/../b?q=1#f", equals("status", 200), fields=fields)
    said = machine.melra("policy", "test", "--request", machine.save(sent))
    assert said["decision"]["effect"] == effect
    assert said["classified"] == {
        "capability": f"http.{method.lower()}",
        "target": f"{provider.url}/b",
    }


@pytest.mark.parametrize(
    ("url", "says"),
    [
        ("example.test/a", "must begin with"),
        ("ftp://example.test/", "must begin with"),
        ("http:///a", "must begin with"),
        ("http://example.test:0/", "port"),
        ("http://example.test:65536/", "port"),
        ("http://exa mple.test/", "host"),
        ("http://example.test/a\r\nX: y", "is not a URL"),
        ("http://me:secret@example.test/", "credentials"),
        ("http://example.test/a/%2e%2E/b", "encoded"),
    ],
)
def test_a_url_that_cannot_be_meant_is_refused(url, says):
    assert says in (fault_in(url) or "")


@pytest.mark.parametrize(
    ("fields", "place"),
    [
        ({"headers": {"X-A": "a\r\nX-B: b"}}, "headers.X-A"),
        ({"headers": {"X A": "a"}}, "headers"),
        ({"headers": {"X-A\n": "a"}}, "headers"),
        ({"headers": {"HOST": "elsewhere"}}, "headers.HOST"),
        ({"headers": {"Content-Length": "0"}}, "headers.Content-Length"),
        ({"idempotencyKey": "a\nb"}, "idempotencyKey"),
        ({"content": "a", "json": 1}, "json"),
        ({"spend": SPEND | {"amount": -1}}, "spend.amount"),
        ({"maxResponseBytes": 2**26 + 1}, "maxResponseBytes"),
    ],
)
def test_a_bad_field_is_named_and_nothing_is_sent(machine, provider, fields, place):
    sent = machine.save(post(provider.url, **fields))
    assert f"operation.{place}" in machine.error("run", "--request", sent, "--yes")
    assert provider.connections == 0


def test_a_change_needs_evidence_and_then_approval(machine, provider):
    url = provider.on("POST /", reply())
    denied = machine.task(http("POST", url), "--yes", exit=4)
    assert denied["task"]["policyDecision"]["reason"] == "mutation_requires_evidence"
    machine.task(post(url, reconciliation=[probe(url)]), exit=3)
    assert provider.connections == 0


def test_a_value_from_another_node_stays_one_part_of_the_url(machine, provider):
    first = provider.on("GET /first", reply(200, {"id": "../a b?c=d#e"}))
    provider.on("GET /items/..%2Fa%20b%3Fc%3Dd%23e", reply())
    second = provider.url + "/items/${{ from_json(nodes.a.result.content).id }}"
    flow = definition(node("a", get(first)), node("b", get(second)))
    assert machine.melra("workflow", "run", machine.save(flow))["status"] == "verified_complete"


@pytest.mark.parametrize(
    "url",
    [
        "https://example.test/a?q=it's-private",
        "https://example.test/a?q=very private",
        "https://example.test/a b?q=private",
        "https://example.test/@?private",
        "https://example.test/a#private",
        "${{ inputs.api }}/a?q=private",
    ],
)
def test_a_query_is_hidden_whatever_it_contains(url):
    shown, hidden = redact(get(url, probe(url)))
    assert "private" not in json.dumps(shown)
    assert shown["operation"]["url"].startswith(url[:18])
    assert "url" in hidden
