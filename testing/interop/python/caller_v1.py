"""A caller on the official Python SDK for A2A 1.0.

See testing/interop/README.md for how it is driven.
"""

import asyncio
import json
import sys
from collections.abc import AsyncIterator
from typing import Any

import grpc
import httpx
from a2a.client import A2ACardResolver, ClientCallContext, ClientConfig, create_client
from a2a.types import (
    AgentCard,
    CancelTaskRequest,
    GetTaskRequest,
    ListTasksRequest,
    SendMessageRequest,
    StreamResponse,
    SubscribeToTaskRequest,
)
from a2a.utils.errors import A2AError
from google.protobuf.json_format import MessageToDict, ParseDict


async def perform(card: AgentCard, order: dict[str, Any]) -> AsyncIterator[StreamResponse]:
    operation, params = order["operation"], order["params"]
    context = ClientCallContext(service_parameters=order["headers"])
    config = ClientConfig(
        streaming=operation != "send",
        httpx_client=httpx.AsyncClient(timeout=None, trust_env=False),
        grpc_channel_factory=lambda url: grpc.aio.insecure_channel(url.removeprefix("http://")),
        supported_protocol_bindings=[card.supported_interfaces[0].protocol_binding],
    )
    async with await create_client(card, config) as client:
        if operation in ("send", "stream"):
            send = ParseDict(params, SendMessageRequest())
            async for event in client.send_message(send, context=context):
                yield event
        elif operation == "subscribe":
            subscribe = ParseDict(params, SubscribeToTaskRequest())
            async for event in client.subscribe(subscribe, context=context):
                yield event
        elif operation == "list":
            page = await client.list_tasks(ParseDict(params, ListTasksRequest()), context=context)
            for task in page.tasks:
                yield StreamResponse(task=task)
        elif operation == "get":
            get = ParseDict(params, GetTaskRequest())
            yield StreamResponse(task=await client.get_task(get, context=context))
        else:
            cancel = ParseDict(params, CancelTaskRequest())
            yield StreamResponse(task=await client.cancel_task(cancel, context=context))


async def main(url: str, binding: str, version: str) -> None:
    async with httpx.AsyncClient(trust_env=False) as http:
        card = await A2ACardResolver(http, url).get_agent_card()
    wires = {(it.protocol_binding, it.protocol_version): it for it in card.supported_interfaces}
    del card.supported_interfaces[:]
    card.supported_interfaces.append(wires[binding, version])
    for line in sys.stdin:
        try:
            async for event in perform(card, json.loads(line)):
                print(json.dumps({"event": MessageToDict(event)}), flush=True)
            print("{}", flush=True)
        except A2AError as error:
            print(json.dumps({"error": f"{type(error).__name__}: {error}"}), flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
