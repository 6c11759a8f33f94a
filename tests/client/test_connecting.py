"""Clients of a server that is listening."""

import asyncio
import json
import socket
import traceback

import anyio
import pytest

from melra import MelraClient
from melra.client import connection
from tests.client.helpers import eventually, fails
from tests.client.proxy import Raw, ToolError
from tests.support.documents import command, effect, info, write
from tests.support.server import HttpServer

pytestmark = pytest.mark.anyio
SECRET = "s3cret-token"


def told(caught):
    """All that a traceback would show, but for this file's own lines."""
    return repr(caught.value) + "".join(traceback.format_exception(caught.value))


def raising(error):
    def lie(proxy, tool, arguments):
        raise error

    return lie


@pytest.mark.parametrize(
    ("code", "options"),
    [
        ("insecure_http", {"url": "http://example.invalid/mcp"}),
        ("insecure_http", {"url": "http://192.0.2.1:7457/mcp"}),
        ("insecure_http", {"url": "http://127.0.0.1.example.invalid/mcp"}),
        ("insecure_http", {"url": "http://localhost.example.invalid/mcp"}),
        ("insecure_http", {"url": f"http://example.invalid/{SECRET}?key={SECRET}x"}),
        ("url_invalid", {"url": f"http://127.0.0.1:{SECRET}@example.invalid/mcp"}),
        ("url_invalid", {"url": "127.0.0.1:7457"}),
        ("url_invalid", {"url": "http://127.0.0.1:99999"}),
        ("url_invalid", {"url": ""}),
        ("token_invalid", {"url": "http://127.0.0.1/mcp", "token": f"{SECRET}\n"}),
        ("client_invalid", {"url": "http://127.0.0.1/mcp", "socket": "a.sock"}),
        ("client_invalid", {"url": "http://127.0.0.1/mcp", "workspace": "."}),
        ("client_invalid", {}),
        ("client_invalid", {"args": "serve", "token": None}),
    ],
)
def test_a_bad_address_is_refused_before_anything_is_opened(code, options):
    with fails(code) as caught:
        MelraClient(**{"token": SECRET} | options)
    assert SECRET not in told(caught)


@pytest.mark.parametrize(
    "options",
    [
        {"url": "http://example.invalid/mcp", "allow_insecure_http": True},
        {"url": "https://example.invalid/mcp"},
        {"url": "http://[::1]:7457/mcp"},
        {"url": f"http://LOCALHOST:7457/mcp?token={SECRET}"},
    ],
)
def test_other_addresses_are_taken_and_no_repr_has_the_token(options):
    assert SECRET not in repr(MelraClient(token=SECRET, **options))


async def test_the_token_must_be_right_and_never_comes_from_the_environment(server, monkeypatch):
    monkeypatch.setenv("MELRA_HTTP_TOKEN", server.token)
    for token, said in ((SECRET, "refused the token"), (None, "needs a token")):
        with fails("unauthorized", said) as caught:
            async with MelraClient(url=server.url, token=token):
                pass
        assert SECRET not in told(caught)


async def test_a_token_that_the_server_quotes_is_hidden(proxy):
    proxy.lie = raising(ToolError(f"bad_token: {SECRET} is wrong"))
    async with MelraClient(url=proxy.url, token=SECRET) as client:
        with fails("bad_token") as caught:
            await client.capabilities()
    assert SECRET not in told(caught)


async def test_loopback_takes_no_proxy(server, proxy, monkeypatch):
    for name in ("http_proxy", "all_proxy", "no_proxy"):
        monkeypatch.setenv(name, "" if name == "no_proxy" else proxy.base)
        monkeypatch.setenv(name.upper(), "" if name == "no_proxy" else proxy.base)
    async with MelraClient(url=server.base, token=server.token) as client:
        await client.capabilities()
    assert proxy.requests == []


@pytest.mark.parametrize("status", [302, 307])
async def test_no_redirect_is_followed(proxy, status):
    proxy.lie = raising(Raw(status, location="/elsewhere/mcp"))
    async with MelraClient(url=proxy.url, token=SECRET) as client:
        with fails("redirect_refused"):
            await client.capabilities()
    assert {path for path, _ in proxy.requests} == {"/mcp"}


async def test_with_no_server_there_the_remedy_is_to_start_one(tmp_path, proxy):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/mcp"
        for options in ({"url": url}, {"socket": tmp_path / "none.sock"}):
            with fails("server_unreachable", "melra serve"):
                async with MelraClient(token=SECRET, **options):
                    pass
    with fails("handshake_failed", "Not Found"):
        async with MelraClient(url=f"{proxy.base}/other", token=SECRET):
            pass


async def test_an_oversized_message_is_refused_and_the_client_goes_on(server):
    async with MelraClient(url=server.url, token=server.token) as client:
        with fails("message_too_large"):
            await client.plan(write("large", "x" * (33 << 20)))
        assert await client.plan(info())


@pytest.mark.parametrize(
    "reply",
    [
        Raw(),
        Raw(502),
        Raw(200, b"{"),
        Raw(200, json.dumps({"jsonrpc": "2.0", "id": 3, "result": {"content": 1}}).encode()),
        Raw(200, json.dumps({"jsonrpc": "2.0", "id": 3, "result": {"content": []}}).encode()),
    ],
    ids=["dropped", "gateway", "not JSON", "not MCP", "empty"],
)
async def test_a_call_with_no_usable_answer_is_unknown_and_is_not_sent_again(proxy, reply):
    proxy.lie = raising(reply)
    async with MelraClient(url=proxy.url) as client:
        with fails("outcome_unknown", "Read the status"):
            await client.execute("task")
    assert proxy.calls == ["melra_execute"]


async def test_a_call_outlasts_the_limit_on_connecting(server, monkeypatch):
    async with MelraClient(url=server.url, token=server.token) as client:
        # With no time at all, any call that the limit applied to would fail.
        monkeypatch.setattr(client._connection._session, "_session_read_timeout_seconds", 1e-9)
        assert await client.plan(info())
    monkeypatch.setattr(connection, "GREETING_SECONDS", 1e-9)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setattr("mcp.client.session.DISCOVER_TIMEOUT_SECONDS", 1e-9)
        with fails("handshake_failed", "silent"):
            async with MelraClient(url=f"http://127.0.0.1:{silent.getsockname()[1]}"):
                pass


@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
@pytest.mark.parametrize("error", [ValueError(), ExceptionGroup("", [OSError()]), SystemExit()])
async def test_the_blocks_own_exception_leaves_as_it_is(server, error):
    with pytest.raises(type(error)) as caught:
        async with MelraClient(url=server.url, token=server.token):
            raise error
    assert caught.value is error


async def test_it_is_used_only_while_open_and_can_be_opened_again(server):
    client = MelraClient(url=server.url, token=server.token)
    for _ in range(2):
        with fails("client_closed"):
            await client.capabilities()
        async with client:
            with fails("client_open"):
                await client.__aenter__()
            await client.capabilities()


@pytest.mark.parametrize("how", ["cancelling", "leaving"])
async def test_giving_up_on_a_call_stops_its_task(server, how):
    async with MelraClient(url=server.url, token=server.token) as client:
        task = await client.plan(command("cat", "silent"))
        call = asyncio.create_task(client.execute(task["id"]))
        await eventually(lambda: server.status(task) == "running")
        if how == "cancelling":
            call.cancel()
            await eventually(lambda: server.status(task) == "cancelled")
    if how == "leaving":
        with fails("outcome_unknown", "was closed"):
            await call
        await eventually(lambda: server.status(task) == "cancelled")


async def test_it_goes_on_after_its_server_is_replaced(machine):
    first = HttpServer(machine)

    async def kill():
        await eventually(lambda: machine.ledger)
        first.process.kill()
        first.process.wait()

    async with MelraClient(url=first.shown["url"], token=first.token) as client:
        task = await client.plan(effect("charge", hold=True))
        async with anyio.create_task_group() as group:
            group.start_soon(kill)
            with fails("outcome_unknown", "Read the status"):
                await client.execute(task["id"], task["approval"])
        with fails("server_unreachable", "nothing was done"):
            await client.status(task["id"])
        HttpServer(machine, "--http", "--port", first.port)
        machine.release("charge")
        again = await client.execute(task["id"], task["approval"])
    assert again["task"]["status"] == "verified_success"
    assert machine.ledger == ["charge"]


async def test_it_connects_on_a_socket(machine, monkeypatch):
    server = HttpServer(machine, "--socket", "melra.sock")
    monkeypatch.chdir(machine.work)
    async with MelraClient(socket="melra.sock", token=server.token) as client:
        task = await client.plan(effect("socket"))
        await client.execute(task["id"], task["approval"])
    assert machine.ledger == ["socket"]
    flags = "--socket", "melra.sock", "--token", "-", "--level", 1
    assert machine.melra("conformance", *flags, input=f"{server.token}\n")["level"] == 1
