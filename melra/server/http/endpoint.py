"""`/mcp`: Streamable HTTP.

It keeps no sessions, so a client carries on when its server is replaced. That leaves the SDK unable
to match a cancellation with its call, which is done here.
"""

import asyncio
import secrets
from typing import Any

from mcp import types
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from msgspec import DecodeError, Struct, json
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send

from melra.server.http.guard import admitted
from melra.server.http.responses import adding_headers, json_response, refusal
from melra.server.protocol import SCOPE_KEY, Visitor, mcp_server
from melra.server.service import MAX_MESSAGE_BYTES, TOO_LARGE, Service

_SESSION = "mcp-session-id"


class _Params(Struct, rename="camel"):
    request_id: int | str | None = None


class _Envelope(Struct):
    method: str = ""
    id: int | str | None = None
    params: _Params | None = None


class Endpoint:
    def __init__(self, service: Service) -> None:
        self.manager = StreamableHTTPSessionManager(
            mcp_server(service),
            json_response=True,
            stateless=True,
            max_request_body_size=MAX_MESSAGE_BYTES,
            # From 2026-07-28, hanging up is how a client cancels.
            json_cancel_on_disconnect=True,
        )
        self._under_way: dict[tuple[Any, ...], asyncio.Future[None]] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        if request.method != "POST":
            refused = refusal(405, "method_not_allowed", "use POST", {"Allow": "POST"})
            await refused(scope, receive, send)
        elif (body := await _body_of(request)) is None:
            error = {"code": types.INVALID_REQUEST, "message": TOO_LARGE}
            refused = json_response({"jsonrpc": "2.0", "id": None, "error": error}, 413)
            await refused(scope, receive, send)
        else:
            await self._handle(request, body, send)

    async def _handle(self, request: Request, body: bytes, send: Send) -> None:
        scope, envelope = request.scope, _envelope_of(body)
        caller, withdrawn = admitted(scope).caller, asyncio.Future[None]()
        session = request.headers.get(_SESSION)
        if envelope.method == "notifications/cancelled" and envelope.params:
            meant = (caller, session, envelope.params.request_id)
            self._under_way.pop(meant, withdrawn).set_result(None)
        unread = [{"type": "http.request", "body": body}]

        async def receive() -> Message:
            return unread.pop() if unread else await request.receive()

        if envelope.method == "initialize":
            # It only tells one client's request ids from another's. Any server takes any.
            send = adding_headers(send, Headers({_SESSION: secrets.token_hex(16)}))
        key = (caller, session, envelope.id)
        if session and envelope.method == "tools/call":
            self._under_way[key] = withdrawn
        scope[SCOPE_KEY] = Visitor(caller, withdrawn)
        try:
            await self.manager.handle_request(scope, receive, send)
        finally:
            if self._under_way.get(key) is withdrawn:
                del self._under_way[key]


async def _body_of(request: Request) -> bytes | None:
    """None if it is too large."""
    if int(request.headers.get("content-length", 0)) > MAX_MESSAGE_BYTES:
        return None
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_MESSAGE_BYTES:
            return None
    return bytes(body)


def _envelope_of(body: bytes) -> _Envelope:
    try:
        return json.decode(body, type=_Envelope)
    except (DecodeError, UnicodeDecodeError, RecursionError):
        return _Envelope()  # The SDK says what is wrong with it.
