"""The official Python SDK, on an event loop in another thread."""

import sys
import threading
from contextlib import ExitStack

import httpx
import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.oauth import BrowserAuth
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from tests.interop.sdk import NoAnswer, Sdk, consent, stdio_parameters


class PythonSdk(Sdk):
    app = "python-app"

    def __init__(self, machine, mode="auto"):
        self._machine, self._mode, self._stack = machine, mode, ExitStack()
        self._portal = self._stack.enter_context(start_blocking_portal())

    def spawn(self):
        parameters = StdioServerParameters(**stdio_parameters(self._machine))
        self._connect(stdio_client(parameters, errlog=sys.__stderr__))

    def connect(self, server):
        self._connect_to(server, headers={"Authorization": f"Bearer {server.token}"})

    def sign_in(self, server):
        links = []

        def browse(link):
            httpx.get(consent(server, link), trust_env=False).raise_for_status()

        async def open_url(link):
            links.append(link)
            if len(links) > 1:
                raise PermissionError("the person allows it only once")
            threading.Thread(target=browse, args=(link,)).start()

        self._connect_to(server, auth=BrowserAuth("Python App", open_url=open_url))

    def instructions(self):
        return self._client.instructions

    def tools(self):
        return _as_sent(self._portal.call(self._client.list_tools))["tools"]

    def begin(self, tool, /, **arguments):
        async def call():
            try:
                return _as_sent(await self._client.call_tool(tool, arguments))
            except Exception as error:
                raise NoAnswer(repr(error)) from error

        return self._portal.start_task_soon(call)

    def abandon(self, call):
        call.cancel()

    def close(self):
        self._stack.close()

    def _connect_to(self, server, **credentials):
        direct = httpx2.AsyncHTTPTransport(uds=server.shown.get("socket"))
        http = self._enter(httpx2.AsyncClient(transport=direct, timeout=100, **credentials))
        url = f"{server.base}/mcp"
        self._connect(
            streamable_http_client(url, http_client=http, keep_open_on_network_error=True)
        )

    def _connect(self, transport):
        self._client = self._enter(Client(transport, mode=self._mode))

    def _enter(self, manager):
        return self._stack.enter_context(self._portal.wrap_async_context_manager(manager))


def _as_sent(model):
    return model.model_dump(mode="json", by_alias=True, exclude_unset=True)
