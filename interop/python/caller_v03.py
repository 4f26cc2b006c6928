"""A caller on the official Python SDK for A2A 0.3. See interop/README.md for how it is driven."""

import asyncio
import json
import sys
from collections.abc import AsyncIterator
from typing import Any

import httpx
from a2a.client import A2AClientError, ClientConfig, ClientFactory
from a2a.types import Message, TaskIdParams, TaskQueryParams
from pydantic import BaseModel


async def perform(url: str, order: dict[str, Any]) -> AsyncIterator[BaseModel]:
    operation, params = order["operation"], order["params"]
    async with httpx.AsyncClient(headers=order["headers"], timeout=None, trust_env=False) as http:
        polling = not params.get("configuration", {}).get("blocking", True)
        config = ClientConfig(streaming=operation != "send", polling=polling, httpx_client=http)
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


async def main(url: str) -> None:
    for line in sys.stdin:
        try:
            async for event in perform(url, json.loads(line)):
                fields = event.model_dump(mode="json", exclude_none=True)
                print(json.dumps({"event": fields}), flush=True)
            print("{}", flush=True)
        except A2AClientError as error:
            print(json.dumps({"error": f"{type(error).__name__}: {error}"}), flush=True)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
