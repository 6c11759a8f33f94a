"""A server that the client starts, and talks to on its stdin and stdout.

The SDK's own transport keeps neither the exit code nor what was said, and kills the server sooner
than a change that was cancelled may take to record its outcome.
"""

import codecs
import os
import signal
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream, Process
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp import types
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

from melra.client.errors import READ_THE_STATUS, Disconnected
from melra.errors import MelraError, UsageError

_Path = str | os.PathLike[str]
_Incoming = SessionMessage | Exception
_Channels = tuple[MemoryObjectReceiveStream[_Incoming], MemoryObjectSendStream[SessionMessage]]

# -P keeps the current directory, where an agent may write, off the server's import path.
_OUR_OWN = (sys.executable, "-P", "-m", "melra")
_SECONDS_BEFORE = {signal.SIGTERM: 2, signal.SIGKILL: 15}
_LAST_WORDS_SECONDS = 1
_LAST_WORDS_CHARS = 2000
_POLL_SECONDS = 0.01
_BROKEN = (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)


class StdioRoute:
    def __init__(
        self,
        command: _Path | None,
        args: Sequence[_Path] | None,
        workspace: _Path | None,
        data_directory: _Path | None,
        env: Mapping[str, _Path] | None,
    ) -> None:
        if isinstance(args, str):
            raise UsageError("client_invalid", 'args is a list, such as ["serve", "--app", "a.py"]')
        program = _OUR_OWN if command is None else (command,)
        self._argv = [*program, *(["serve"] if args is None else args)]
        self._env = _environment(workspace, data_directory, env or {})
        # Its arguments may hold a secret.
        self.name = "`melra serve`" if command is None else f"`{os.fspath(command)}`"
        self._said = ""
        self._ending: str | None = None

    @asynccontextmanager
    async def open(self) -> AsyncIterator[_Channels]:
        self._said, self._ending = "", None
        process = await self._start()
        assert process.stdin is not None
        to_client, incoming = anyio.create_memory_object_stream[_Incoming]()
        outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()
        with to_client, incoming, outgoing, from_client:
            try:
                async with anyio.create_task_group() as group:
                    group.start_soon(_write, from_client, process.stdin)
                    group.start_soon(self._listen, process, to_client)
                    try:
                        yield incoming, outgoing
                    finally:
                        incoming.close()
                        with anyio.CancelScope(shield=True):
                            await _stop(process)
                        group.cancel_scope.cancel()
            finally:
                # If the stop was itself interrupted.
                _signal(process, signal.SIGKILL)
                with anyio.CancelScope(shield=True):
                    await process.aclose()

    def refuse_if_gone(self) -> None:
        if self._ending:
            message = f"{self.name} {self._ending}, so nothing was sent. Open the client again"
            raise Disconnected("server_exited", message + self._last_words())

    def why_lost(self, cause: BaseException | None, call: str | None) -> MelraError:
        what = f"{self.name} {self._ending or 'stopped listening, or garbled an answer'}"
        if call is None:
            remedy = "Mend what it says" if self._said.strip() else "Check `command` and `args`"
            message = f"{what} before it answered. {remedy}{self._last_words()}"
            return Disconnected("server_not_started", message)
        message = f"{what} during {call}, {READ_THE_STATUS}. For that, open the client again"
        return Disconnected("outcome_unknown", message + self._last_words())

    def without_secrets(self, text: str) -> str:
        return text

    async def _start(self) -> Process:
        try:
            # In a session of its own, so that Ctrl-C reaches it only through the caller.
            return await anyio.open_process(self._argv, env=self._env, start_new_session=True)
        except (OSError, ValueError, TypeError) as error:
            why = getattr(error, "strerror", None) or error
            remedy = "Check `command`, `args` and `env`; with no command, this Python's is used"
            message = f"cannot start {self.name}: {why}. {remedy}"
            raise Disconnected("server_not_started", message) from None

    async def _listen(self, process: Process, to_client: MemoryObjectSendStream[_Incoming]) -> None:
        """Calls learn that the server has gone only once it is known why."""
        assert process.stdout is not None
        assert process.stderr is not None
        with to_client:
            async with anyio.create_task_group() as group:
                group.start_soon(self._relay, process.stderr)
                await _read(process.stdout, to_client)
                await _has_exited(process, _LAST_WORDS_SECONDS)
                # A child of its own may hold the pipe open.
                group.cancel_scope.deadline = anyio.current_time() + _LAST_WORDS_SECONDS
            self._ending = _ending(process.returncode)

    async def _relay(self, stderr: ByteReceiveStream) -> None:
        decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        with suppress(*_BROKEN):
            async for chunk in stderr:
                self._said = (self._said + (text := decode(chunk)))[-_LAST_WORDS_CHARS:]
                if sys.stderr is not None:
                    with suppress(OSError, ValueError):
                        print(text, end="", file=sys.stderr, flush=True)

    def _last_words(self) -> str:
        return f". It said:\n{self._said.strip()}" if self._said.strip() else ""


def _environment(
    workspace: _Path | None, home: _Path | None, more: Mapping[str, _Path]
) -> dict[str, str]:
    """All of ours, as an `Engine` here would see it: a policy's credentials are read from it."""
    # A test that names its own home must not be able to reach production.
    ignored = () if home is None else ("MELRA_DATABASE_URL", "MELRA_POLICY")
    env = {name: value for name, value in os.environ.items() if name not in ignored}
    env |= {name: str(value) for name, value in more.items()}
    given = {"MELRA_WORKSPACE": workspace, "MELRA_HOME": home}
    return env | {name: os.fspath(path) or "." for name, path in given.items() if path is not None}


async def _write(messages: MemoryObjectReceiveStream[SessionMessage], sink: ByteSendStream) -> None:
    async for each in messages:
        line = each.message.model_dump_json(by_alias=True, exclude_unset=True) + "\n"
        # The reader tells every call of the server's end.
        with suppress(*_BROKEN):
            await sink.send(line.encode())


async def _read(source: ByteReceiveStream, to_client: MemoryObjectSendStream[_Incoming]) -> None:
    unfinished = bytearray()
    with suppress(*_BROKEN):
        async for chunk in source:
            unfinished += chunk
            if b"\n" in chunk:
                *lines, unfinished = unfinished.split(b"\n")
                for line in lines:
                    with suppress(*_BROKEN):  # Once the client has left, this only drains.
                        await _deliver(line, to_client)


async def _deliver(line: bytearray, to_client: MemoryObjectSendStream[_Incoming]) -> None:
    try:
        message = types.jsonrpc_message_adapter.validate_json(line, by_name=False)
    except ValidationError:
        # A launcher may print a banner. But if this was an answer, its call would wait for ever.
        if b'"jsonrpc"' in line:
            to_client.close()
    else:
        await to_client.send(SessionMessage(message))


async def _stop(process: Process) -> None:
    assert process.stdin is not None
    with suppress(*_BROKEN), anyio.move_on_after(_LAST_WORDS_SECONDS):
        await process.stdin.aclose()
    for number, seconds in _SECONDS_BEFORE.items():
        if not await _has_exited(process, seconds):
            _signal(process, number)


def _signal(process: Process, number: int) -> None:
    if process.returncode is None:
        # To the group, since the command may be a launcher.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, number)


async def _has_exited(process: Process, seconds: float) -> bool:
    # On asyncio, `wait` also waits for every holder of its pipes.
    with anyio.move_on_after(seconds):
        while process.returncode is None:
            await anyio.sleep(_POLL_SECONDS)
    return process.returncode is not None


def _ending(code: int | None) -> str:
    if code is None:
        return "closed its stdout"
    return f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
