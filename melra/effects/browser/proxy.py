"""A browser's only way out: a SOCKS5 proxy (RFC 1928) that applies the destination check.

It sees connections, not requests, so it does not matter what asked for one: a redirect, a frame,
a worker or a WebSocket. The browser hands over the name unresolved. And since the proxy lives in
the engine's process, a browser whose engine has died can reach nothing.
"""

import asyncio
import socket
from asyncio import StreamReader, StreamWriter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from ipaddress import ip_address

import httpcore

from melra.effects.browser.tunnel import End, Tunnel
from melra.effects.http.connecting import CheckedNetwork
from melra.effects.http.destination import Destination
from melra.errors import MelraError
from melra.loops import in_thread
from melra.policy.destinations import refusal_of_address, refusal_of_host
from melra.policy.model import Policy
from melra.urls import plain_host

NOT_ALLOWED = "browser_domain_not_allowed"
UNANSWERED = "browser_reply_lost"
Network = Callable[[Policy], httpcore.NetworkBackend]

_MAX_CONNECTIONS = 512
_CONNECT_SECONDS = 30
_GREETING_SECONDS = 10

_VERSION, _CONNECT, _BY_NAME = 5, 1, 3
_NO_LOGIN = b"\x05\x00"
_GRANTED, _DENIED = (b"\x05" + code + b"\x00\x01" + bytes(6) for code in (b"\x00", b"\x02"))


class Proxy:
    """`on_failure` is told of each connection that was refused, could not be made, or broke.

    `is_resend` is asked about what a tunnel cannot read for itself.
    """

    def __init__(
        self,
        policy: Callable[[], Policy],
        on_failure: Callable[[Destination, MelraError], None],
        is_resend: Callable[[Tunnel, Destination], Awaitable[bool]],
        network: Network = CheckedNetwork,
    ) -> None:
        self.permits_resending = True  # see `tunnel.py`
        self._policy = policy
        self._on_failure = on_failure
        self._is_resend = is_resend
        self._network = network
        self._listener: asyncio.Server | None = None
        self._tunnels: set[asyncio.Task[None]] = set()
        self._is_cut = False

    async def listen(self) -> int:
        self._listener = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        return int(self._listener.sockets[0].getsockname()[1])

    def cut(self) -> None:
        """Lets nothing more through. It keeps its port, so that nobody else can answer there."""
        self._is_cut = True
        for tunnel in self._tunnels:
            tunnel.cancel()

    def close(self) -> None:
        self.cut()
        if self._listener:
            self._listener.close()

    def _accept(self, reader: StreamReader, writer: StreamWriter) -> None:
        if self._is_cut or len(self._tunnels) >= _MAX_CONNECTIONS:
            writer.close()
            return
        tunnel = asyncio.create_task(self._serve(reader, writer))
        self._tunnels.add(tunnel)
        tunnel.add_done_callback(self._tunnels.discard)
        tunnel.add_done_callback(lambda _: writer.close())

    async def _serve(self, reader: StreamReader, writer: StreamWriter) -> None:
        with suppress(OSError, EOFError, ValueError):
            async with asyncio.timeout(_GREETING_SECONDS):
                destination = await _read_destination(reader, writer)
            try:
                far_end = await self._connect(destination)
            except MelraError as error:
                self._on_failure(destination, error)
                writer.write(_DENIED)
                return
            writer.write(_GRANTED)
            await self._relay(destination, End(reader, writer), far_end)

    async def _connect(self, destination: Destination) -> socket.socket:
        network = self._network(self._check(destination.host))
        # On a thread of its own, since nothing can interrupt the resolving of a name.
        connecting = in_thread(lambda: network.connect_tcp(*destination, _CONNECT_SECONDS))
        try:
            stream = await asyncio.shield(asyncio.wrap_future(connecting))
        except MelraError as error:
            raise MelraError(NOT_ALLOWED, error.message) from None
        except (httpcore.ConnectError, httpcore.ConnectTimeout) as error:
            message = f"{destination} cannot be reached: {error}"
            raise MelraError("browser_unreachable", message) from None
        connected: socket.socket = stream.get_extra_info("socket")
        return connected

    async def _relay(self, destination: Destination, browser: End, far_end: socket.socket) -> None:
        address = far_end.getpeername()[0]
        server = End(*await asyncio.open_connection(sock=far_end))
        tunnel = Tunnel(browser, server, lambda: self.permits_resending)

        async def before_sending() -> None:
            is_in_question = tunnel.is_encrypted and not self.permits_resending
            if is_in_question and await self._is_resend(tunnel, destination):
                tunnel.break_off()
                what = "answered 408 or 421, or hung up, and the request was not sent again"
                raise MelraError(UNANSWERED, f"{destination} {what}")
            # A connection is used again and again, and may outlast the policy that allowed it.
            self._check(destination.host, address)

        try:
            if what_it_did := await tunnel.carry(before_sending):
                raise MelraError(UNANSWERED, f"{destination} {what_it_did}")
        except MelraError as error:
            self._on_failure(destination, error)

    def _check(self, host: str, address: str | None = None) -> Policy:
        policy = self._policy()
        refusal = refusal_of_host(policy, host)
        if refusal is None and address:
            refusal = refusal_of_address(policy, ip_address(address))
        if refusal:
            raise MelraError(NOT_ALLOWED, f"{host} {refusal}")
        return policy


async def _read_destination(reader: StreamReader, writer: StreamWriter) -> Destination:
    version, methods = await reader.readexactly(2)
    if version != _VERSION:
        raise ValueError("not SOCKS5")
    await reader.readexactly(methods)
    writer.write(_NO_LOGIN)
    _, command, _, form, length = await reader.readexactly(5)
    # Chromium writes even an address as a name.
    if (command, form) != (_CONNECT, _BY_NAME):
        raise ValueError("not a connection to a name")
    host = (await reader.readexactly(length)).decode("ascii")
    return Destination(plain_host(host), int.from_bytes(await reader.readexactly(2)))
