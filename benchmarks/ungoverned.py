"""File tools with no policy, log or evidence, on the SDK and transport that `melra serve` uses.

Like `melra serve --http`, it prints its address as JSON once it is listening.
"""

import json
import socket
from pathlib import Path

import anyio
import uvicorn
from mcp import types
from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager


def read_file(path):
    return {"content": Path(path).read_text()}


def write_file(path, content):
    return {"written": Path(path).write_text(content)}


TOOLS = {tool.__name__: tool for tool in (read_file, write_file)}


async def call_tool(context, asked):
    answer = TOOLS[asked.name](**asked.arguments)
    text = types.TextContent(type="text", text=json.dumps(answer))
    return types.CallToolResult(content=[text], structured_content=answer)


async def serve():
    server = Server(
        "ungoverned", on_call_tool=call_tool, get_tool_input_schema=lambda name: {"type": "object"}
    )
    manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
    config = uvicorn.Config(
        manager.handle_request, interface="asgi3", lifespan="off", log_level="warning"
    )
    # asyncio turns Nagle's delay off only for a socket that names its protocol.
    with socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        address = {"url": f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"}
        print(json.dumps(address, indent=2), flush=True)
        async with manager.run():
            await uvicorn.Server(config).serve([listener])


if __name__ == "__main__":
    anyio.run(serve)
