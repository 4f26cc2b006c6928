"""Drives an MCP server with the official Python client. README.md has the orders that it takes."""

import asyncio
import json
import os
import sys
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client


def say(line: dict[str, Any]) -> None:
    print(json.dumps(line), flush=True)


def plain(model: Any) -> Any:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


async def obey(client: Client, order: dict[str, Any]) -> Any:
    if order["operation"] == "list":
        return plain(await client.list_tools())
    progressed = asyncio.Event()

    async def on_progress(progress: float, total: float | None, message: str | None) -> None:
        say({"progress": {"progress": progress, "total": total, "message": message}})
        progressed.set()

    call = asyncio.create_task(
        client.call_tool(order["name"], order.get("arguments"), progress_callback=on_progress)
    )
    if not order.get("cancel"):
        return plain(await call)
    await progressed.wait()
    call.cancel()
    await asyncio.wait([call])
    return {"cancelled": True}


async def main(era: str, target: list[str]) -> None:
    answers: list[Any] = []

    async def on_question(context: Any, params: Any) -> types.ElicitResult:
        say({"question": plain(params)})
        if not answers:
            return types.ElicitResult(action="decline")
        return types.ElicitResult(action="accept", content=answers.pop(0))

    headers = json.loads(os.environ.get("MCP_HEADERS", "{}"))
    async with httpx2.AsyncClient(headers=headers, timeout=None) as http:
        client = Client(
            streamable_http_client(target[0], http_client=http)
            if target[0].startswith(("http://", "https://"))
            else StdioServerParameters(command=target[0], args=target[1:], env=dict(os.environ)),
            mode="auto" if era == "new" else "legacy",
            elicitation_callback=on_question if os.environ.get("MCP_ELICITATION") else None,
            cache=None,
        )
        async with client:
            say({"version": client.protocol_version})
            while line := await asyncio.to_thread(sys.stdin.readline):
                order = json.loads(line)
                answers[:] = order.get("answers", [])
                try:
                    say({"result": await obey(client, order)})
                except Exception as error:  # noqa: BLE001
                    say({"error": str(error)})


asyncio.run(main(sys.argv[1], sys.argv[2:]))
