"""One connection through the proxy, carried both ways without being read.

If a server hangs up on a connection that has been used before, Chromium sends the request again,
even a POST. One click would then place two orders. A request that gets a bad answer is not sent
again, so the tunnel can give one in place of none.
"""

import asyncio
from asyncio import StreamReader, StreamWriter
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

_CHUNK_BYTES = 64 * 1024
_GOODBYE_SECONDS = 0.1
# Inside TLS it is nonsense, which does as well.
_BAD_GATEWAY = b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
# How a lone alert begins: up to TLS 1.2, and in 1.3, where only its length gives it away.
_TLS_ALERTS = (b"\x15\x03", b"\x17\x03\x03\x00\x13")


class End(NamedTuple):
    reader: StreamReader
    writer: StreamWriter


class Tunnel:
    def __init__(self, browser: End, server: End) -> None:
        self._browser = browser
        self._server = server
        self._is_unanswered = False  # the browser was the last to speak

    async def carry(self, before_sending: Callable[[], object]) -> bool:
        """Until either end is done. True if the server has left the browser without an answer."""
        sending = asyncio.create_task(self._send(before_sending))
        replying = asyncio.create_task(self._reply())
        try:
            await asyncio.wait([sending, replying], return_when=asyncio.FIRST_COMPLETED)
            if sending.done():
                sending.result()
            return self._is_unanswered and replying.done()
        finally:
            sending.cancel()
            replying.cancel()
            # What is still in its buffer must not be sent after a cut.
            self._server.writer.transport.abort()

    def forestall_resending(self) -> None:
        self._browser.writer.write(_BAD_GATEWAY)

    async def _send(self, before_sending: Callable[[], object]) -> None:
        with suppress(OSError):
            while chunk := await self._browser.reader.read(_CHUNK_BYTES):
                before_sending()
                self._is_unanswered = True
                self._server.writer.write(chunk)
                await self._server.writer.drain()

    async def _reply(self) -> None:
        with suppress(OSError):
            while chunk := await self._next_reply():
                self._is_unanswered = False
                self._browser.writer.write(chunk)
                await self._browser.writer.drain()

    async def _next_reply(self) -> bytes:
        """A goodbye in TLS is no answer, and to the browser it would be the hanging up itself."""
        chunk = await self._server.reader.read(_CHUNK_BYTES)
        if self._is_unanswered and chunk.startswith(_TLS_ALERTS):
            with suppress(TimeoutError):
                async with asyncio.timeout(_GOODBYE_SECONDS):
                    more = await self._server.reader.read(1)
                return more and chunk + more
        return chunk
