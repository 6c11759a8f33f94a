"""MCP on stdin and stdout.

The SDK's own transport takes a line of any length, mends bytes that are not UTF-8, and leaves a
line that is not JSON unanswered.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp import types
from mcp.shared.message import SessionMessage
from msgspec import DecodeError, json
from pydantic import ValidationError

from melra.loops import Loop, in_thread
from melra.server.protocol import mcp_server
from melra.server.service import MAX_MESSAGE_BYTES, STOP_POLL_SECONDS, TOO_LARGE, Service

_EDGE_BYTES = 256
# Clients put a request's id first or last. With it, the one who sent too much can be told.
_ID = rb'"id"\s*:\s*(-?\d{1,18}|"[\w:.-]*")'
_ID_FIRST = re.compile(rb'\s*\{\s*(?:"(?:jsonrpc|method)"\s*:\s*"[^"]*"\s*,\s*)*' + _ID)
_ID_LAST = re.compile(_ID + rb'\s*(?:,\s*"jsonrpc"\s*:\s*"2.0"\s*)?\}\s*\Z')


def take_over() -> tuple[BinaryIO, int]:
    """Keeps both for the protocol, for good. Steps then read nothing, and print to stderr."""
    source, sink = os.fdopen(os.dup(0), "rb"), os.dup(1)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return source, sink


async def serve(service: Service, source: BinaryIO, sink: int) -> None:
    """When stdin ends, calls that are under way go on to their end, so none is left in doubt."""
    server = mcp_server(service)
    incoming, from_client = anyio.create_memory_object_stream[SessionMessage | Exception]()
    to_client, outgoing = anyio.create_memory_object_stream[SessionMessage]()
    wire = _Wire(incoming, to_client.clone())

    async def stop_when_done() -> None:
        while not (service.stopping.requested or wire.is_over):
            await anyio.sleep(STOP_POLL_SECONDS)
        service.stopping.drain()
        await service.stopped()
        with anyio.move_on_after(1):
            while wire.unanswered:
                await anyio.sleep(STOP_POLL_SECONDS)
        group.cancel_scope.cancel()

    loop = Loop.current()
    in_thread(lambda: wire.read(source, loop))
    with incoming, from_client, to_client, outgoing:
        async with anyio.create_task_group() as group:
            group.start_soon(stop_when_done)
            group.start_soon(wire.write, outgoing, sink)
            await server.run(from_client, to_client, server.create_initialization_options())


class _Wire:
    def __init__(
        self,
        to_server: ObjectSendStream[SessionMessage | Exception],
        to_client: ObjectSendStream[SessionMessage],
    ) -> None:
        self._to_server, self._to_client = to_server, to_client
        self._has_ended = False
        self.unanswered: set[object] = set()

    @property
    def is_over(self) -> bool:
        return self._has_ended and not self.unanswered

    def read(self, source: BinaryIO, loop: Loop) -> None:
        try:
            for message in _messages(source):
                anyio.from_thread.run(self._deliver, *message, token=loop.token)
        finally:
            self._has_ended = True

    async def write(self, outgoing: ObjectReceiveStream[SessionMessage], sink: int) -> None:
        async for each in outgoing:
            line = each.message.model_dump_json(by_alias=True, exclude_unset=True) + "\n"
            await anyio.to_thread.run_sync(_write_all, sink, line.encode(), abandon_on_cancel=True)
            if isinstance(each.message, types.JSONRPCResponse | types.JSONRPCError):
                self.unanswered.discard(each.message.id)

    async def _deliver(self, message: types.JSONRPCMessage, is_refusal: bool) -> None:
        if isinstance(message, types.JSONRPCRequest) or is_refusal:
            self.unanswered.add(getattr(message, "id", None))
        elif isinstance(message, types.JSONRPCNotification):
            withdrawn = (message.params or {}).get("requestId")
            if message.method == "notifications/cancelled" and isinstance(withdrawn, int | str):
                self.unanswered.discard(withdrawn)
        await (self._to_client if is_refusal else self._to_server).send(SessionMessage(message))


def _messages(source: BinaryIO) -> Iterator[tuple[types.JSONRPCMessage, bool]]:
    """Each message, and whether it is our refusal of a line and not the client's own."""
    while line := source.readline(MAX_MESSAGE_BYTES + 1):
        if len(line) > MAX_MESSAGE_BYTES and not line.endswith(b"\n"):
            tail = line[-_EDGE_BYTES:]
            while not tail.endswith(b"\n") and (more := source.readline(1 << 20)):
                tail = (tail + more)[-_EDGE_BYTES:]
            yield _refusal(line, tail, types.INVALID_REQUEST, TOO_LARGE), True
        elif line.strip():
            yield _parsed(line)


def _parsed(line: bytes) -> tuple[types.JSONRPCMessage, bool]:
    try:
        message = types.jsonrpc_message_adapter.validate_json(line, by_name=False)
        # A request with an id that cannot be one would pass for a notification.
        if isinstance(message, types.JSONRPCNotification) and "id" in json.decode(line):
            types.JSONRPCRequest.model_validate_json(line)
        return message, False
    except (ValidationError, DecodeError) as invalid:
        first = invalid.errors()[0] if isinstance(invalid, ValidationError) else None
        if first is None or first["type"] == "json_invalid":
            code, why = types.PARSE_ERROR, first["msg"] if first else str(invalid)
        else:
            code, why = types.INVALID_REQUEST, "that is not a JSON-RPC 2.0 message"
        remedy = "send one JSON object on each line, in UTF-8"
        return _refusal(line, line[-_EDGE_BYTES:], code, f"message_invalid: {why}; {remedy}"), True


def _refusal(head: bytes, tail: bytes, code: int, message: str) -> types.JSONRPCError:
    found, request_id = _ID_FIRST.match(head[:_EDGE_BYTES]) or _ID_LAST.search(tail), None
    with suppress(DecodeError):
        request_id = json.decode(found[1]) if found else None
    error = types.ErrorData(code=code, message=message)
    return types.JSONRPCError(jsonrpc="2.0", id=request_id, error=error)


def _write_all(sink: int, data: bytes) -> None:
    # A client that has gone changes nothing for the calls that it began.
    with suppress(BrokenPipeError, ConnectionResetError), open(sink, "wb", closefd=False) as file:
        file.write(data)
