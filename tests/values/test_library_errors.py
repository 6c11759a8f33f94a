"""A body reads the errors of HTTP clients and databases as the step would have."""

import gzip
import json
import socket
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError

import httpx
import httpx2
import psycopg
import pytest
import requests

import melra
from melra.values import exceptions
from melra.values.libraries import errors, messages
from tests.values.failures import raised_by
from tests.values.test_exceptions import rebuilt, why_not

TEXT = '{"why": "épuisé"}'
CREDENTIALS = {"Authorization": "Plain hunter2", "Cookie": "id=hunter2", "X-Api-Key": "hunter2"}


class Refusing(BaseHTTPRequestHandler):
    def do_GET(self):
        body = b"a" * (messages.MAX_BODY_BYTES + 1) if self.path == "/large" else TEXT.encode()
        self.send_response(302 if self.path == "/moved" else 429, "Slow Down")
        self.send_header("Location", "/")
        self.send_header("Retry-After", "7")
        self.send_header("Content-Type", "application/json; charset=utf-8")
        if "gzip" in self.headers.get("Accept-Encoding", ""):
            self.send_header("Content-Encoding", "gzip")
            body = gzip.compress(body)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.path == "/stalls":
            self.server.released.wait()
        self.wfile.write(body)

    def log_message(self, *words):
        pass


@pytest.fixture(scope="module")
def url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        server.released = threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.released.set()
        server.shutdown()


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


def get(client, url):
    more = {} if client is requests else {"follow_redirects": True}
    client.get(url, headers={**CREDENTIALS, "X-Order": "o-1"}, **more).raise_for_status()


def status_error(client):
    return requests.HTTPError if client is requests else client.HTTPStatusError


@pytest.mark.parametrize("client", [httpx, httpx2, requests], ids=lambda each: each.__name__)
def test_a_response_and_its_request_are_the_same_the_first_time_and_on_replay(machine, url, client):
    calls, seen = [], []

    @melra.read
    def fetch():
        calls.append(1)
        get(client, f"{url}/moved")

    @melra.workflow
    def fetching():
        try:
            fetch()
        except status_error(client) as error:
            reply, sent = error.response, error.request
            seen.append([reply.status_code, reply.headers["retry-after"], reply.text, reply.json()])
            seen.append([sent.method, str(sent.url), sent.headers["x-order"], len(reply.history)])
            melra.ask("Give up?")
            raise

    with machine.open_engine() as engine:
        engine.run(fetching, run_id="r")
        engine.answer("r", "ask", "yes")
        for _ in range(2):
            with pytest.raises(melra.RunFailed) as failed:
                engine.run(fetching, run_id="r")
            assert type(failed.value.__cause__) is status_error(client)
            assert failed.value.__cause__.response.text == TEXT
    assert seen == [[429, "7", TEXT, json.loads(TEXT)], ["GET", f"{url}/", "o-1", 1]] * 2
    assert calls == [1]


@pytest.mark.parametrize("client", [httpx, requests], ids=lambda each: each.__name__)
def test_a_requests_credentials_are_not_even_stored(url, client):
    error = raised_by(get, client, url)
    kept = rebuilt(error)
    for headers in (kept.request.headers, kept.response.request.headers):
        assert [headers[name] for name in CREDENTIALS] == ["[not kept]"] * 3
    assert "hunter2" not in json.dumps(exceptions.describe(error, __name__))


@pytest.mark.parametrize("client", [httpx, requests], ids=lambda each: each.__name__)
def test_a_body_that_is_too_large_costs_only_itself(url, client):
    reply = rebuilt(raised_by(get, client, f"{url}/large")).response
    assert (reply.status_code, reply.headers["retry-after"]) == (429, "7")
    assert "only 4 MiB" in why_not(reply, "text")


def test_a_stream_that_was_not_read_is_not_taken_for_an_empty_body(url):
    with httpx.stream("GET", url) as first, requests.get(url, stream=True) as second:
        for streamed in (first, second):
            reply = rebuilt(raised_by(streamed.raise_for_status)).response
            assert (reply.status_code, "not been read" in why_not(reply, "text")) == (429, True)


@pytest.mark.parametrize(
    ("client", "kind"), [(httpx, httpx.ConnectError), (requests, requests.ConnectionError)]
)
def test_a_refused_connection_keeps_its_class_and_its_request(client, kind):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        error = raised_by(get, client, url := f"http://127.0.0.1:{unheard.getsockname()[1]}/")
    back = rebuilt(error)
    assert (type(back), str(back), str(back.request.url)) == (kind, str(error), url)


def test_urllibs_error_can_still_be_read(url):
    back = rebuilt(rebuilt(raised_by(urllib.request.urlopen, url)))
    assert (type(back), back.status, back.reason, back.url) == (HTTPError, 429, "Slow Down", url)
    assert (back.headers["retry-after"], back.read()) == ("7", TEXT.encode())


def test_a_reply_that_stalls_does_not_hold_urllibs_error_up(url, monkeypatch):
    monkeypatch.setattr(errors, "_MAX_READ_SECONDS", 0.01)
    back = rebuilt(raised_by(urllib.request.urlopen, f"{url}/stalls"))
    assert (back.code, "could not be read" in why_not(back, "read")) == (429, True)


def test_psycopgs_error_keeps_its_diagnostics(cluster):
    with cluster.connect() as connection:
        connection.execute("CREATE TEMP TABLE seats (id int CONSTRAINT one_each UNIQUE)")
        error = raised_by(connection.execute, "INSERT INTO seats VALUES (1), (1)")
    back = rebuilt(error)
    assert (type(back), str(back)) == (psycopg.errors.UniqueViolation, str(error))
    assert (back.sqlstate, back.diag.constraint_name) == ("23505", "one_each")
