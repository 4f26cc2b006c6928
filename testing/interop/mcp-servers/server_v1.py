"""A server on the official Python MCP SDK 1.x, which speaks 2025-11-25. README.md has its tools."""

import asyncio
import socket
import sys
from pathlib import Path
from typing import Any

import uvicorn
from mcp.server.fastmcp import Context, FastMCP, Image
from mcp.server.fastmcp.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel

READS = ToolAnnotations(readOnlyHint=True)
server = FastMCP("Desk", log_level="WARNING")
counts: dict[object, int] = {}


class Sum(BaseModel):
    sum: int


class Party(BaseModel):
    seats: int


@server.tool(annotations=READS)
def add(a: int, b: int) -> Sum:
    """Adds two numbers."""
    return Sum(sum=a + b)


@server.tool(annotations=READS)
def picture() -> Image:
    return Image(data=b"\x89PNG", format="png")


@server.tool(annotations=READS)
def fail() -> str:
    raise ToolError("out of stock")


@server.tool()
async def wait(mark: str, ctx: Context[Any, Any, Any]) -> str:
    try:
        await ctx.report_progress(1, 2, "waiting")
        await asyncio.Event().wait()
    finally:
        Path(mark).touch()
    return ""


@server.tool()
async def book(ctx: Context[Any, Any, Any]) -> str:
    answer = await ctx.elicit("How many seats?", Party)
    return f"booked {answer.data.seats}" if answer.action == "accept" else answer.action


@server.tool()
async def grow(ctx: Context[Any, Any, Any]) -> str:
    server.add_tool(add, name="grown", annotations=READS)
    await ctx.session.send_tool_list_changed()
    return "grown"


@server.tool()
async def count(ctx: Context[Any, Any, Any]) -> str:
    counts[ctx.session] = counts.get(ctx.session, 0) + 1
    return str(counts[ctx.session])


@server.tool(annotations=READS)
def whoami(ctx: Context[Any, Any, Any]) -> str:
    request: Any = ctx.request_context.request
    return str(request.headers["x-user"])


if sys.argv[1] == "stdio":
    server.run()
else:
    listener = socket.create_server(("127.0.0.1", 0))
    path = "/sse" if sys.argv[1] == "sse" else "/mcp"
    # Starlette then answers `/mcp` with a redirect.
    if sys.argv[1] == "slash":
        server.settings.streamable_http_path = "/mcp/"
    print(f"http://127.0.0.1:{listener.getsockname()[1]}{path}", flush=True)
    app = server.sse_app() if sys.argv[1] == "sse" else server.streamable_http_app()
    config = uvicorn.Config(app, log_level="warning")
    uvicorn.Server(config).run([listener])
