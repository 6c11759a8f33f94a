"""MCP on stdin and stdout.

The SDK's own transport takes a line of any length, mends bytes that are not UTF-8, and leaves a
line that is not JSON unanswered.
"""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import BinaryIO, NamedTuple

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp import types
from mcp.shared.message import SessionMessage
from msgspec import DecodeError, json
from pydantic import ValidationError

from melra.server.capacity import shorten_pauses
from melra.server.protocol import mcp_server
from melra.server.service import MAX_MESSAGE_BYTES, STOP_POLL_SECONDS, TOO_LARGE, Service
from melra.server.threads import CallThreads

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

    shorten_pauses()
    with incoming, from_client, to_client, outgoing:
        async with anyio.create_task_group() as group:
            group.start_soon(stop_when_done)
            group.start_soon(wire.read, source)
            group.start_soon(wire.write, outgoing, sink)
            await server.run(from_client, to_client, server.create_initialization_options())


class _Refusal(NamedTuple):
    """Our answer to a line that is no message."""

    error: types.JSONRPCError


class _Wire:
    """Each direction has a daemon thread, so a client that is stuck cannot hold up the exit."""

    def __init__(
        self,
        to_server: ObjectSendStream[SessionMessage | Exception],
        to_client: ObjectSendStream[SessionMessage],
    ) -> None:
        self._to_server, self._to_client = to_server, to_client
        self._reader, self._writer = CallThreads(), CallThreads()
        self._has_ended = False
        # By id, as text, since the SDK takes 3 and "3" for the same request.
        self.unanswered = Counter[str]()

    @property
    def is_over(self) -> bool:
        return self._has_ended and not self.unanswered

    async def read(self, source: BinaryIO) -> None:
        next_message = partial(next, _messages(source), None)
        with suppress(OSError):
            while message := await self._reader.start(next_message):
                await self._deliver(message)
        self._has_ended = True

    async def write(self, outgoing: ObjectReceiveStream[SessionMessage], sink: int) -> None:
        async for each in outgoing:
            await self._writer.start(partial(_write, sink, message := each.message))
            if isinstance(message, types.JSONRPCResponse | types.JSONRPCError):
                self._strike_off(message.id)

    async def _deliver(self, message: types.JSONRPCMessage | _Refusal) -> None:
        match message:
            case _Refusal(error):
                self.unanswered[str(error.id)] += 1
                await self._to_client.send(SessionMessage(error))
                return
            case types.JSONRPCRequest():
                self.unanswered[str(message.id)] += 1
            case types.JSONRPCNotification(method="notifications/cancelled"):
                self._strike_off((message.params or {}).get("requestId"))
        await self._to_server.send(SessionMessage(message))

    def _strike_off(self, request_id: object) -> None:
        self.unanswered -= Counter([str(request_id)])


def _messages(source: BinaryIO) -> Iterator[types.JSONRPCMessage | _Refusal]:
    while line := source.readline(MAX_MESSAGE_BYTES + 1):
        if len(line) > MAX_MESSAGE_BYTES and not line.endswith(b"\n"):
            tail = line[-_EDGE_BYTES:]
            while not tail.endswith(b"\n") and (more := source.readline(1 << 20)):
                tail = (tail + more)[-_EDGE_BYTES:]
            yield _refusal(line, tail, types.INVALID_REQUEST, TOO_LARGE)
        elif line.strip():
            yield _parsed(line)


def _parsed(line: bytes) -> types.JSONRPCMessage | _Refusal:
    try:
        message = types.jsonrpc_message_adapter.validate_json(line, by_name=False)
        # A request with an id that cannot be one would pass for a notification.
        if isinstance(message, types.JSONRPCNotification) and "id" in json.decode(line):
            types.JSONRPCRequest.model_validate_json(line)
        return message
    except (ValidationError, DecodeError) as invalid:
        first = invalid.errors()[0] if isinstance(invalid, ValidationError) else None
        if first is None or first["type"] == "json_invalid":
            code, why = types.PARSE_ERROR, first["msg"] if first else str(invalid)
        else:
            code, why = types.INVALID_REQUEST, "that is not a JSON-RPC 2.0 message"
        remedy = "send one JSON object on each line, in UTF-8"
        return _refusal(line, line[-_EDGE_BYTES:], code, f"message_invalid: {why}; {remedy}")


def _refusal(head: bytes, tail: bytes, code: int, message: str) -> _Refusal:
    found, request_id = _ID_FIRST.match(head[:_EDGE_BYTES]) or _ID_LAST.search(tail), None
    with suppress(DecodeError):
        request_id = json.decode(found[1]) if found else None
    error = types.ErrorData(code=code, message=message)
    return _Refusal(types.JSONRPCError(jsonrpc="2.0", id=request_id, error=error))


def _write(sink: int, message: types.JSONRPCMessage) -> None:
    line = message.model_dump_json(by_alias=True, exclude_unset=True) + "\n"
    # A client that has gone changes nothing for the calls that it began.
    with suppress(OSError), open(sink, "wb", closefd=False) as file:
        file.write(line.encode())
