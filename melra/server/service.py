"""What every transport shares: the engine, the tools, and the calls that are under way."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any, TypeVar

import anyio

from melra.api.caller_scope import CallerScope
from melra.api.read_only import ReadOnlyViews
from melra.core.values import Caller, Mode
from melra.engine.driver import BodyBug
from melra.engine.interruption import Interruption
from melra.engine.runtime import Runtime
from melra.errors import MelraError, NotFound, Refused
from melra.server.capacity import make_room
from melra.server.recent import Borrowed, RecentStreams
from melra.server.threads import CallThreads
from melra.server.tools import ordinary, tasks, workflows
from melra.server.tools.remedies import for_tools
from melra.server.tools.tool import Call, Tool
from melra.shown import Json
from melra.spec.suggestions import suggest

# Room for a file of the default `maxFileBytes`, even as base64 or with many escapes.
MAX_MESSAGE_BYTES = 32 * 1024 * 1024
TOO_LARGE = f"message_too_large: the limit is {MAX_MESSAGE_BYTES >> 20} MiB; send less at a time"
STOP_POLL_SECONDS = 0.1
# What they do queues for one lock, so more threads would only wait.
_BRIEF_CALLS_AT_ONCE = 8
_IDLE_THREAD_SECONDS = 10

T = TypeVar("T")
_log = logging.getLogger(__name__)


class Service:
    """`looking` has a connection of its own, so that a long look never holds up a commit."""

    def __init__(
        self,
        runtime: Runtime,
        looking: Runtime,
        *,
        ordinary_names: bool,
        reveals_updates: bool = False,
    ) -> None:
        self.runtime, self.looking = runtime, looking
        self.read_only = ReadOnlyViews(looking.journal)
        self.workspace = runtime.policies.root_for_new_work()
        self.tools: dict[str, Tool] = tasks.TOOLS | workflows.TOOLS
        self.tools |= ordinary.TOOLS if ordinary_names else {}
        self.has_ordinary_names = ordinary_names
        self.reveals_updates = reveals_updates  # of runs that their viewer has not planned
        self.is_enforced = runtime.settings.mode is Mode.ENFORCED
        self.stopping = Interruption()
        self._recent = RecentStreams(runtime.journal)
        self._brief_calls = asyncio.Semaphore(_BRIEF_CALLS_AT_ONCE)
        self._threads = CallThreads(_IDLE_THREAD_SECONDS)
        self._calls: dict[int, Call] = {}
        self._admitted = 0
        self._executing, self._max_executing = 0, make_room()

    async def call(
        self,
        name: str,
        arguments: Mapping[str, Any],
        caller: Caller,
        protocol_version: str,
        withdrawn: asyncio.Future[None] | None = None,
    ) -> Json:
        """Cancelling it withdraws the call, and waits for its outcome to be logged."""
        tool = self._admit(name)
        caller_scope = CallerScope(self.runtime, self.workspace, caller)
        streams, offered, so_far = Borrowed(self._recent), list(self.tools), lambda: self._admitted
        call = Call(name, caller_scope, self.read_only, streams, offered, protocol_version, so_far)
        self._admitted += 1
        self._calls[id(call)] = call
        self._executing += tool.reach.executes
        if withdrawn:
            withdrawn.add_done_callback(lambda _: call.withdraw())
        try:
            # What may take long may be waiting for other calls, so it never queues behind them.
            async with nullcontext() if tool.reach.may_take_long else self._brief_calls:
                answering = self._threads.start(partial(_answer, tool, call, arguments))
                return await _to_its_end(answering, call)
        finally:
            del self._calls[id(call)]
            self._executing -= tool.reach.executes

    async def stopped(self) -> None:
        """Returns once a stop has been asked for, and every call has ended."""
        while not self.stopping.requested or self._calls:
            for call in self._calls.values() if self.stopping.requested else ():
                call.stop()
            await anyio.sleep(STOP_POLL_SECONDS)

    def _admit(self, name: str) -> Tool:
        if (tool := self.tools.get(name)) is None:
            raise NotFound(
                "tool_not_found", f"no tool is {name!r:.80}. {suggest(name, self.tools)}"
            )
        if self.stopping.requested:
            raise Refused("server_stopping", "nothing was done; call again once a server is up")
        if tool.reach.executes and self._executing >= self._max_executing:
            message = (
                f"{self._executing} calls are executing, so nothing was done; call again later"
            )
            raise Refused("server_busy", message)
        return tool


async def _to_its_end(answering: asyncio.Future[T], call: Call) -> T:
    try:
        return await asyncio.shield(answering)
    except asyncio.CancelledError:
        call.withdraw()
        with anyio.CancelScope(shield=True):
            with suppress(MelraError):
                await answering
        raise


def _answer(tool: Tool, call: Call, arguments: Mapping[str, Any]) -> Json:
    try:
        return tool(call, arguments)
    except MelraError as error:
        raise for_tools(error) from None
    except BodyBug as bug:
        remedy = "The run is suspended until a person mends its code"
        raise MelraError(bug.fault.code, f"{bug.fault.message}. {remedy}") from None
    except OSError as error:
        raise MelraError("system_error", f"{error}. Read the status before calling again") from None
    except (SystemExit, KeyboardInterrupt):
        # It must not take every other client's calls with it.
        message = "a step tried to end the server. Call again to settle it, as after a crash"
        raise MelraError("step_exited", message) from None
    except Exception as error:
        _log.exception("%s failed", tool.name)
        message = f"{type(error).__name__}; the server's stderr has more. Read the status first"
        raise MelraError("internal_error", message) from None
