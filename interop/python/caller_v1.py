"""A caller on the official Python SDK for A2A 1.0. See interop/README.md for how it is driven."""

import asyncio
import json
import sys
from collections.abc import AsyncIterator
from typing import Any

import httpx
from a2a.client import ClientConfig, create_client
from a2a.types import (
    CancelTaskRequest,
    GetTaskRequest,
    ListTasksRequest,
    SendMessageRequest,
    StreamResponse,
    SubscribeToTaskRequest,
)
from a2a.utils.errors import A2AError
from google.protobuf.json_format import MessageToDict, ParseDict


async def perform(url: str, binding: str, order: dict[str, Any]) -> AsyncIterator[StreamResponse]:
    operation, params = order["operation"], order["params"]
    async with httpx.AsyncClient(headers=order["headers"], timeout=None, trust_env=False) as http:
        config = ClientConfig(
            streaming=operation != "send", httpx_client=http, supported_protocol_bindings=[binding]
        )
        client = await create_client(url, config)
        if operation in ("send", "stream"):
            async for event in client.send_message(ParseDict(params, SendMessageRequest())):
                yield event
        elif operation == "subscribe":
            async for event in client.subscribe(ParseDict(params, SubscribeToTaskRequest())):
                yield event
        elif operation == "list":
            for task in (await client.list_tasks(ParseDict(params, ListTasksRequest()))).tasks:
                yield StreamResponse(task=task)
        elif operation == "get":
            yield StreamResponse(task=await client.get_task(ParseDict(params, GetTaskRequest())))
        else:
            request = ParseDict(params, CancelTaskRequest())
            yield StreamResponse(task=await client.cancel_task(request))


async def main(url: str, binding: str) -> None:
    for line in sys.stdin:
        try:
            async for event in perform(url, binding, json.loads(line)):
                print(json.dumps({"event": MessageToDict(event)}), flush=True)
            print("{}", flush=True)
        except A2AError as error:
            print(json.dumps({"error": f"{type(error).__name__}: {error}"}), flush=True)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2]))
