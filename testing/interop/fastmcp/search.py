"""FastMCP's BM25 search over its OpenAPI bridge, asked as a client would ask it.

It takes an OpenAPI document, the API's URL and a file of labelled requests. It prints a JSON list
with the replies of the default search, and then those of one that gives ten results.
"""

import asyncio
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import httpx2
from fastmcp import Client, Context, FastMCP
from fastmcp.server.providers.openapi import OpenAPIProvider
from fastmcp.server.transforms.search import BM25SearchTransform
from fastmcp.tools import Tool
from fastmcp.utilities.openapi import HTTPRoute
from mcp.types import TextContent


class _Search(BM25SearchTransform):
    """It lists the tools once. FastMCP lists them for each search, which can take seconds."""

    _catalog: Sequence[Tool] = ()

    async def get_tool_catalog(self, ctx: Context, **options: Any) -> Sequence[Tool]:
        self._catalog = self._catalog or await super().get_tool_catalog(ctx, **options)
        return self._catalog


async def main(document: str, base_url: str, requests: str) -> None:
    # FastMCP shortens an operation's id and changes its punctuation.
    operations: dict[str, str | None] = {}

    def note(route: HTTPRoute, tool: Any) -> None:
        operations[tool.name] = route.operation_id

    api = httpx2.AsyncClient(base_url=base_url, trust_env=False)
    bridge = OpenAPIProvider(json.loads(Path(document).read_bytes()), api, mcp_component_fn=note)
    queries = [it["request"] for it in json.loads(Path(requests).read_bytes())]
    replies = []
    for search in (_Search(), _Search(max_results=10)):
        async with Client(FastMCP(providers=[bridge], transforms=[search])) as client:
            replies.append([await _ask(client, query, operations) for query in queries])
    json.dump(replies, sys.stdout)


async def _ask(
    client: Client[Any], query: str, operations: dict[str, str | None]
) -> dict[str, object]:
    """The size is that of the text alone, though the reply has it again as structured content."""
    result = await client.call_tool_mcp("search_tools", {"query": query})
    text = "".join(it.text for it in result.content if isinstance(it, TextContent))
    if result.is_error:
        sys.exit(f"FastMCP could not search for {query!r}: {text}")
    skills = [operations[tool["name"]] for tool in json.loads(text or "[]")]
    return {"skills": skills, "bytes": len(text.encode())}


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
