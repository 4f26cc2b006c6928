"""Just enough HTTP/1.1, on loopback, with a connection for each request.

A library would pool and retry, and so blur which replica was asked and how often.
"""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

HOST = "127.0.0.1"
BROKEN = (ConnectionError, asyncio.IncompleteReadError)

Json = dict[str, Any]


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    headers: dict[str, str]
    body: bytes = b""


@dataclass(frozen=True)
class Answer:
    """What a server of the harness sends back."""

    status: int
    body: Json = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Response:
    status: int
    headers: dict[str, str]
    reader: asyncio.StreamReader

    async def documents(self) -> AsyncIterator[tuple[int | None, Json]]:
        """The body's one JSON document, or that of each server-sent event with its id."""
        if not self.headers.get("content-type", "").startswith("text/event-stream"):
            body = b"".join([piece async for piece in _body(self.reader, self.headers)])
            yield None, json.loads(body or b"{}")
            return
        unread = b""
        async for piece in _body(self.reader, self.headers):
            *events, unread = (unread + piece).split(b"\n\n")
            for event in events:
                fields = _fields(event.decode().split("\n"))
                if "data" in fields:
                    yield int(fields["id"]) if "id" in fields else None, json.loads(fields["data"])


@contextlib.asynccontextmanager
async def fetch(port: int, request: Request) -> AsyncIterator[Response]:
    reader, writer = await asyncio.open_connection(HOST, port)
    try:
        headers = {"host": f"{HOST}:{port}", **request.headers}
        writer.write(_message(f"{request.method} {request.path} HTTP/1.1", headers, request.body))
        line, headers = await _head(reader)
        yield Response(int(line.split()[1]), headers, reader)
    finally:
        writer.close()


@contextlib.asynccontextmanager
async def serve(answer: Callable[[Request], Awaitable[Answer]]) -> AsyncIterator[int]:
    """Answers requests on a free port, which it yields."""

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(*BROKEN, asyncio.CancelledError):
            line, headers = await _head(reader)
            method, path, _ = line.split()
            body = b"".join([piece async for piece in _body(reader, headers)])
            reply = await answer(Request(method, path, headers, body))
            content = json.dumps(reply.body).encode()
            writer.write(_message(f"HTTP/1.1 {reply.status} -", reply.headers, content))

    async with await asyncio.start_server(converse, HOST, 0, backlog=1024) as server:
        yield server.sockets[0].getsockname()[1]


def _message(line: str, headers: dict[str, str], body: bytes) -> bytes:
    headers = {**headers, "connection": "close", "content-length": str(len(body))}
    if body:
        headers["content-type"] = "application/json"
    lines = [line, *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    return "\r\n".join(lines).encode() + body


async def _head(reader: asyncio.StreamReader) -> tuple[str, dict[str, str]]:
    line, *rest = (await reader.readuntil(b"\r\n\r\n")).decode().split("\r\n")
    return line, _fields(rest)


def _fields(lines: list[str]) -> dict[str, str]:
    pairs = (line.partition(":") for line in lines)
    return {name.lower(): value.strip() for name, _, value in pairs if name}


async def _body(reader: asyncio.StreamReader, headers: dict[str, str]) -> AsyncIterator[bytes]:
    if headers.get("transfer-encoding") != "chunked":
        yield await reader.readexactly(int(headers.get("content-length", 0)))
        return
    while size := int(await reader.readuntil(b"\r\n"), 16):
        yield (await reader.readexactly(size + 2))[:-2]
