"""The service as an MCP server.

It is the SDK's low-level one, which checks no arguments: the tools do, with better messages.
"""

import asyncio
from typing import Any, NamedTuple

from mcp import types
from mcp.server import Server, ServerRequestContext
from msgspec import json

from melra.core.values import Caller
from melra.errors import MelraError
from melra.server.errors import error_view
from melra.server.instructions import instructions
from melra.server.service import Service
from melra.server.tools.schemas import input_schema
from melra.server.tools.tool import Reach, Tool
from melra.shown import Json
from melra.version import __version__

SCOPE_KEY = "melra.visitor"


class Visitor(NamedTuple):
    """What a transport knows about a request. Over HTTP it is in the ASGI scope."""

    caller: Caller = Caller()
    withdrawn: asyncio.Future[None] | None = None


def mcp_server(service: Service) -> Server[Any]:
    listed = types.ListToolsResult(tools=[_described(each) for each in service.tools.values()])

    async def list_tools(context: ServerRequestContext[Any], _: object) -> types.ListToolsResult:
        return listed

    async def call_tool(
        context: ServerRequestContext[Any], asked: types.CallToolRequestParams
    ) -> Json:
        visitor: Visitor = context.request.scope[SCOPE_KEY] if context.request else Visitor()
        arguments, version = asked.arguments or {}, context.protocol_version
        try:
            answer = await service.call(
                asked.name, arguments, visitor.caller, version, visitor.withdrawn
            )
        except MelraError as error:
            return _result(str(error), error_view(error), is_error=True)
        return _result(json.encode(answer).decode(), answer, is_error=False)

    server = Server[Any](
        "melra",
        title="MELRA",
        version=__version__,
        instructions=instructions(
            ordinary_names=service.has_ordinary_names, enforced=service.is_enforced
        ),
        # No argument is mirrored in a header. Given a schema, the SDK would search it for such
        # arguments twice in each call.
        get_tool_input_schema=lambda name: None,
        on_list_tools=list_tools,
    )
    server.add_request_handler("tools/call", types.CallToolRequestParams, call_tool)
    return server


def _result(text: str, structured: Json, *, is_error: bool) -> Json:
    """As it is sent. The SDK would first copy a model into this, and checks it in either case."""
    return {
        "resultType": "complete",
        "content": [{"type": "text", "text": text}],
        "structuredContent": structured,
        "isError": is_error,
    }


def _described(tool: Tool) -> types.Tool:
    reach = tool.reach
    return types.Tool(
        name=tool.name,
        title=tool.title,
        description=tool.description,
        input_schema=input_schema(tool),
        annotations=types.ToolAnnotations(
            title=tool.title,
            read_only_hint=reach in (Reach.LOOKS, Reach.READS_THE_WORLD),
            destructive_hint=reach in (Reach.STOPS, Reach.CHANGES_THE_WORLD),
            idempotent_hint=tool.is_idempotent,
            open_world_hint=reach.executes,
        ),
    )
