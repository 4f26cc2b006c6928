"""A caller on the official Python SDK for A2A 0.3.

See testing/interop/README.md for how it is driven.
"""

import asyncio
import json
import sys
from collections.abc import AsyncIterator, Callable
from typing import Any

import grpc
import httpx
from a2a.client import A2AClientError, ClientConfig, ClientFactory
from a2a.types import Message, TaskIdParams, TaskQueryParams
from pydantic import BaseModel


def channel(address: str, headers: dict[str, str]) -> grpc.aio.Channel:
    """This SDK cannot add metadata to a call, so the channel's methods add it."""
    inner = grpc.aio.insecure_channel(address)
    added = [(name.lower(), value) for name, value in headers.items()]

    def signing(make: Callable[..., Any]) -> Callable[..., Any]:
        def method(*args: Any, **kwargs: Any) -> Callable[..., Any]:
            call = make(*args, **kwargs)
            return lambda request, metadata: call(request, metadata=[*(metadata or []), *added])

        return method

    for kind in ("unary_unary", "unary_stream"):
        setattr(inner, kind, signing(getattr(inner, kind)))
    return inner


async def perform(url: str, binding: str, order: dict[str, Any]) -> AsyncIterator[BaseModel]:
    operation, params = order["operation"], order["params"]
    async with httpx.AsyncClient(headers=order["headers"], timeout=None, trust_env=False) as http:
        polling = not params.get("configuration", {}).get("blocking", True)
        config = ClientConfig(
            streaming=operation != "send",
            polling=polling,
            httpx_client=http,
            grpc_channel_factory=lambda address: channel(address, order["headers"]),
            supported_transports=[binding],
        )
        client = await ClientFactory.connect(url, config)
        if operation in ("send", "stream"):
            async for reply in client.send_message(Message.model_validate(params["message"])):
                yield reply if isinstance(reply, Message) else reply[1] or reply[0]
        elif operation == "subscribe":
            async for task, update in client.resubscribe(TaskIdParams.model_validate(params)):
                yield update or task
        elif operation == "get":
            yield await client.get_task(TaskQueryParams.model_validate(params))
        else:
            yield await client.cancel_task(TaskIdParams.model_validate(params))


async def main(url: str, binding: str) -> None:
    for line in sys.stdin:
        try:
            async for event in perform(url, binding, json.loads(line)):
                fields = event.model_dump(mode="json", exclude_none=True)
                print(json.dumps({"event": fields}), flush=True)
            print("{}", flush=True)
        except (A2AClientError, grpc.RpcError) as error:
            print(json.dumps({"error": f"{type(error).__name__}: {error}"}), flush=True)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2]))
