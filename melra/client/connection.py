"""The SDK's client, behind plain JSON and `MelraError`."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager, suppress
from typing import Any, Protocol, Self

from mcp import Client, MCPError, types
from mcp.client import ClientSession, Transport
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError
from pydantic import ValidationError
from pydantic_core import from_json

from melra.client.errors import READ_THE_STATUS, Declined, Disconnected, coded
from melra.errors import MelraError, UsageError
from melra.version import __version__

Json = dict[str, Any]

GREETING_SECONDS = 60
_MAX_PAGES = 100


class Route(Protocol):
    """One way to a server."""

    name: str

    def open(self) -> Transport: ...

    def refuse_if_gone(self) -> None:
        """Before a call, while it is still certain that nothing was sent."""

    def why_lost(self, cause: BaseException | None, call: str | None) -> MelraError:
        """`call` is the one that got no answer. It is None while connecting."""

    def without_secrets(self, text: str) -> str: ...


class Connection:
    def __init__(self, route: Route) -> None:
        self.route = route
        self._stack: AsyncExitStack | None = None
        self._session: ClientSession | None = None

    async def __aenter__(self) -> Self:
        if self._stack is not None:
            message = "this client is open already; share it, or make another"
            raise UsageError("client_open", message)
        self._stack = AsyncExitStack()
        client = Client(
            self.route.open(),
            client_info=types.Implementation(name="melra", version=__version__),
            read_timeout_seconds=GREETING_SECONDS,
            # It would make a second request after a call, which could fail though the call did not.
            validate_tool_results=False,
            cache=None,
        )
        try:
            with self._translating(None):
                self._session = (await self._stack.enter_async_context(client)).session
        except BaseException:
            self._stack = None
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        stack, self._stack, self._session = self._stack, None, None
        if stack is not None:
            # The SDK is not shown the block's exception, which its task groups would wrap.
            with self._translating("the last call"):
                await stack.aclose()

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> Json:
        session, plain = self._ready(), _as_json(tool, arguments)
        with self._translating(tool):
            # The session's own method never resends, as the client's may.
            result = await session.call_tool(tool, plain, read_timeout_seconds=math.inf)
        text = "\n".join(each.text for each in result.content if each.type == "text")
        if result.is_error:
            text = self.route.without_secrets(text)
            raise coded(text) or Declined("tool_error", text or f"{tool} failed, and said no more")
        answer = result.structured_content
        if answer is None:
            with suppress(ValueError):
                answer = from_json(text)
        if not isinstance(answer, dict):
            message = f"the answer to {tool} is not a JSON object, {READ_THE_STATUS}"
            raise MelraError("outcome_unknown", message)
        return answer

    async def input_schemas(self) -> dict[str, Json]:
        """Of every tool, by name."""
        session, schemas, cursor = self._ready(), dict[str, Json](), None
        for _ in range(_MAX_PAGES):
            with self._translating("tools/list"):
                page = await session.list_tools(params=types.PaginatedRequestParams(cursor=cursor))
            schemas |= {tool.name: tool.input_schema for tool in page.tools}
            if (cursor := page.next_cursor) is None:
                break
        return schemas

    def _ready(self) -> ClientSession:
        if self._session is None:
            raise UsageError("client_closed", "this client is not open; use it inside `async with`")
        self.route.refuse_if_gone()
        return self._session

    @contextmanager
    def _translating(self, call: str | None) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise self._translated(_first_leaf(error), call) from None

    def _translated(self, error: Exception, call: str | None) -> MelraError:
        if isinstance(error, MelraError):
            return error
        if isinstance(error, ConnectionClosedError):
            if call and self._session is None:
                message = f"the client was closed during {call}, {READ_THE_STATUS}"
                return Disconnected("outcome_unknown", message)
            return self.route.why_lost(error.__cause__, call)
        said = self.route.without_secrets(_summary(error))
        if call is None:
            is_silent = isinstance(error, RequestTimeoutError)
            what = f"was silent for {GREETING_SECONDS} s" if is_silent else f"answered: {said}"
            remedy = "Check that it is an MCP endpoint, as `melra serve` provides"
            return Disconnected("handshake_failed", f"{self.route.name} {what}. {remedy}")
        if isinstance(error, MCPError):
            if declined := coded(said):
                return declined
            if error.code in (types.INVALID_PARAMS, types.METHOD_NOT_FOUND):
                return Declined("request_invalid", f"the server refused {call}: {said}")
        return MelraError("outcome_unknown", f"{call} went wrong ({said}), {READ_THE_STATUS}")


def _as_json(tool: str, arguments: object) -> Json:
    """The SDK would send NaN as null, and fail on other values where every call shares its fate."""
    try:
        text = json.dumps(arguments, allow_nan=False, ensure_ascii=False, default=_as_dict)
        plain = from_json(text.encode())
    except (TypeError, ValueError, RecursionError) as error:
        message = f"the arguments of {tool} must be plain JSON data: {error}"
        raise UsageError("document_invalid", message) from None
    if not isinstance(plain, dict):
        raise UsageError("document_invalid", f"the arguments of {tool} must be a dict")
    return plain


def _as_dict(value: object) -> Json:
    if not isinstance(value, Mapping):
        raise TypeError(f"it cannot hold a {type(value).__name__}")
    return dict(value)


def _first_leaf(error: Exception) -> Exception:
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    return error


def _summary(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return "a message that is not valid MCP"
    # Past its first line, the SDK quotes what it could not parse.
    return str(error).partition("\n")[0] or type(error).__name__
