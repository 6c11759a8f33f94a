"""One connection through the proxy, carried both ways.

Chromium sends a request again, even a POST, if the answer is 421, or if on a connection that has
been used before it is 408 or the server hangs up. One click would then place two orders. A request
that gets a bad answer is not sent again, so the tunnel can give one in place of those. Inside TLS
it can see only the hanging up, and `resending.py` sees the rest.
"""

import asyncio
import re
import time
from asyncio import StreamReader, StreamWriter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")

_CHUNK_BYTES = 64 * 1024
_GOODBYE_SECONDS = 0.1
_PARTING_SECONDS = 1
_HANDSHAKE_REPLIES = 2
# Inside TLS it is nonsense, which does as well.
_BAD_GATEWAY = b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
# How a lone alert begins: up to TLS 1.2, and in 1.3, where only its length gives it away.
_TLS_ALERTS = (b"\x15\x03", b"\x17\x03\x03\x00\x13")
_TLS_HANDSHAKE = b"\x16"
_REQUEST_LINE = re.compile(rb"([A-Z]+) /\S* HTTP/1\.1\r\n")
_INVITATION_TO_RESEND = re.compile(rb"HTTP/1\.[01] (408|421)\b")
_HUNG_UP = "hung up without an answer"


class End(NamedTuple):
    reader: StreamReader
    writer: StreamWriter


class Tunnel:
    def __init__(self, browser: End, server: End, permits_resending: Callable[[], bool]) -> None:
        self.is_encrypted: bool | None = None  # until the browser has spoken
        self.dropped_at: float | None = None  # when the browser hung up after a reply
        self._browser = browser
        self._server = server
        self._permits_resending = permits_resending
        self._is_unanswered = False  # the browser was the last to speak
        self._is_read = True  # its last request, as far as that can be seen
        self._replies = 0  # turns that the server has taken

    @property
    def is_past_handshake(self) -> bool:
        return self._replies >= _HANDSHAKE_REPLIES

    async def carry(self, before_sending: Callable[[], Awaitable[None]]) -> str | None:
        """Until either end is done. Says what the server did, if a resend was forestalled."""
        sending = asyncio.create_task(self._send(before_sending))
        replying = asyncio.create_task(self._reply())
        try:
            await asyncio.wait([sending, replying], return_when=asyncio.FIRST_COMPLETED)
            if not (sending.done() or self._is_unanswered or self._permits_resending()):
                # Only once the browser has hung up too has it made up its mind about the reply.
                with suppress(OSError):
                    self._browser.writer.write_eof()
                await asyncio.wait([sending], timeout=_PARTING_SECONDS)
            if sending.done():
                sending.result()
                if not self._is_unanswered:
                    self.dropped_at = time.monotonic()
                return None
            if not self._is_unanswered or self._permits_resending():
                return None
            self.break_off()
            return replying.result()
        finally:
            sending.cancel()
            replying.cancel()
            # What is still in its buffer must not be sent after a cut.
            self._server.writer.transport.abort()

    def break_off(self) -> None:
        """Whatever the browser awaits here fails, in a way that it does not try again."""
        with suppress(RuntimeError):  # it has been told already that the server has gone
            self._browser.writer.write(_BAD_GATEWAY)

    async def _send(self, before_sending: Callable[[], Awaitable[None]]) -> None:
        with suppress(OSError):
            while chunk := await self._browser.reader.read(_CHUNK_BYTES):
                if self.is_encrypted is None:
                    self.is_encrypted = chunk.startswith(_TLS_HANDSHAKE)
                if not self._is_unanswered and (line := _REQUEST_LINE.match(chunk)):
                    self._is_read = line[1].decode() in SAFE_METHODS
                await before_sending()
                self._is_unanswered = True
                self._server.writer.write(chunk)
                await self._server.writer.drain()

    async def _reply(self) -> str:
        with suppress(OSError):
            while chunk := await self._next_reply():
                is_guarded = self._is_unanswered and not (
                    self._is_read or self._permits_resending()
                )
                if is_guarded and (invitation := _INVITATION_TO_RESEND.match(chunk)):
                    return f"answered {invitation[1].decode()}, and the request was not sent again"
                self._replies += self._is_unanswered
                self._is_unanswered = False
                self._browser.writer.write(chunk)
                await self._browser.writer.drain()
        return _HUNG_UP

    async def _next_reply(self) -> bytes:
        """A goodbye in TLS is no answer, and to the browser it would be the hanging up itself."""
        chunk = await self._server.reader.read(_CHUNK_BYTES)
        if self._is_unanswered and chunk.startswith(_TLS_ALERTS):
            with suppress(TimeoutError):
                async with asyncio.timeout(_GOODBYE_SECONDS):
                    more = await self._server.reader.read(1)
                return more and chunk + more
        return chunk
