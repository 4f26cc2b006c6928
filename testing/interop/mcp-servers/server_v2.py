"""A server on the official Python MCP SDK 2.x, which speaks 2026-07-28. README.md has its tools."""

import asyncio
import base64
import itertools
import json
import os
import socket
import sys
from pathlib import Path
from typing import Annotated

import uvicorn
from mcp.server.mcpserver import Context, Elicit, ElicitationResult, Image, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations
from pydantic import BaseModel

READS = ToolAnnotations(read_only_hint=True)
server = MCPServer("Desk", log_level="WARNING")
counts = itertools.count(1)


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
async def wait(mark: str, ctx: Context) -> str:
    try:
        await ctx.report_progress(1, 2, "waiting")
        await asyncio.Event().wait()
    finally:
        Path(mark).touch()
    return ""


def ask() -> Elicit[Party]:
    return Elicit("How many seats?", Party)


@server.tool()
def book(answer: Annotated[ElicitationResult[Party], Resolve(ask)]) -> str:
    return f"booked {answer.data.seats}" if answer.action == "accept" else answer.action


@server.tool()
async def grow(ctx: Context) -> str:
    server.add_tool(add, name="grown", annotations=READS)
    await ctx.notify_tools_changed()
    return "grown"


@server.tool(annotations=READS)
def count() -> str:
    return str(next(counts))


@server.tool(annotations=READS)
def whoami(ctx: Context) -> str:
    headers = ctx.headers or {}
    if token := headers.get("authorization"):
        return str(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["sub"])
    return headers.get("x-user") or os.environ["USER"]


if sys.argv[1] == "stdio":
    server.run()
else:
    listener = socket.create_server(("127.0.0.1", 0))
    path = sys.argv[1] if sys.argv[1].startswith("/") else "/mcp"
    print(f"http://127.0.0.1:{listener.getsockname()[1]}{path}", flush=True)
    # With the slash, Starlette answers `/mcp` with a redirect.
    path += "/" if sys.argv[1] == "slash" else ""
    app = server.streamable_http_app(streamable_http_path=path)
    config = uvicorn.Config(app, log_level="warning")
    uvicorn.Server(config).run([listener])
