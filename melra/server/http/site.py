"""Where a server listens, the operator's token, and running the listener."""

import hmac
import os
import re
import secrets
import socket
import stat
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import anyio
import uvicorn
from starlette.types import ASGIApp

from melra.errors import ConfigurationError

_LOOPBACK = "127.0.0.1"
_BACKLOG = 1024
_TOKEN = re.compile(r"[!-~]{1,1000}")
# Longer than clients keep a connection, or one would now and then write to a closing one.
_KEEP_ALIVE_SECONDS = 120
_LAST_REPLIES_SECONDS = 2


@dataclass(frozen=True)
class Site:
    listener: socket.socket
    token: str = field(repr=False)
    port: int | None  # None on a Unix socket

    @property
    def hosts(self) -> tuple[str, ...]:
        suffix = "" if self.port in (None, 80) else f":{self.port}"
        return f"{_LOOPBACK}{suffix}", f"localhost{suffix}"

    @property
    def url(self) -> str:
        return f"http://{self.hosts[0]}"

    @property
    def console_key(self) -> str:
        """It only looks, since a link ends up in histories."""
        return self._derived("console")

    @property
    def console_path(self) -> str:
        return f"/?token={self.console_key}"

    @property
    def files_key(self) -> str:
        return self._derived("console files")

    @property
    def cookie_name(self) -> str:
        return f"melra_console_{self.port}"

    def is_token(self, text: str) -> bool:
        return is_same(text, self.token)

    async def serve(self, app: ASGIApp, *, until: Callable[[], Awaitable[object]]) -> None:
        config = uvicorn.Config(
            app,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_LAST_REPLIES_SECONDS,
        )
        server = _Server(config)
        async with anyio.create_task_group() as group:
            group.start_soon(server.serve, [self.listener])
            await until()
            server.should_exit = True

    def _derived(self, purpose: str) -> str:
        return hmac.new(self.token.encode(), f"melra {purpose}".encode(), "sha256").hexdigest()[:32]


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """They are the command's, which may first let running changes end."""
        yield


def is_same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def token_from(given: str | None) -> str:
    if given and not _TOKEN.fullmatch(given):
        message = "MELRA_HTTP_TOKEN must be up to 1,000 ASCII characters with no spaces; mend it"
        raise ConfigurationError("token_invalid", message)
    return given or secrets.token_urlsafe(32)


@contextmanager
def on_port(port: int, token: str) -> Iterator[Site]:
    # asyncio turns Nagle's delay off only for a socket that names its protocol.
    with socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind((_LOOPBACK, port))
            listener.listen(_BACKLOG)
        except OSError as error:
            message = f"cannot listen on port {port}: {error.strerror}. Choose another with --port"
            raise ConfigurationError("port_unavailable", message) from None
        yield Site(listener, token, listener.getsockname()[1])


@contextmanager
def on_socket(path: Path, token: str) -> Iterator[Site]:
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            _clear_if_stale(path)
            listener.bind(str(path))
            # Nobody can connect before `listen`, so its first mode is never of use to anyone.
            path.chmod(0o600)
            listener.listen(_BACKLOG)
            ours = path.stat()
        except OSError as error:
            raise _unusable(path, error.strerror or str(error)) from None
        try:
            yield Site(listener, token, None)
        finally:
            with suppress(OSError):
                if os.path.samestat(path.lstat(), ours):
                    path.unlink()


def _clear_if_stale(path: Path) -> None:
    """A server that was killed leaves its socket behind."""
    if not os.path.lexists(path):
        return
    if not stat.S_ISSOCK(path.lstat().st_mode):
        raise _unusable(path, "something that is not a socket is there")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(str(path))
        except ConnectionRefusedError:
            path.unlink()
            return
    raise _unusable(path, "another server is listening there")


def _unusable(path: Path, why: str) -> ConfigurationError:
    message = f"cannot listen at {path}: {why}. Choose another path for --socket"
    return ConfigurationError("socket_unavailable", message)
