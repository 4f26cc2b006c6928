"""An AIP leader on acps-sdk, which prints a line for each answer of the partner at its URL.

Further arguments are the leader's id, and the files of a CA and of a client certificate.
"""

import asyncio
import ssl
import sys
from datetime import UTC, datetime

import httpx
from acps_sdk.aip.aip_base_model import TaskCommand, TaskCommandType, TaskResult, TextDataItem
from acps_sdk.aip.aip_rpc_client import AipRpcClient
from acps_sdk.aip.aip_stream_model import StreamRequest, StreamRequestParams, StreamResponse


def show(task: TaskResult) -> None:
    items = [item for product in task.products or [] for item in product.dataItems]
    texts = [item.text for item in items if isinstance(item, TextDataItem)]
    print(task.senderId, task.taskId, task.status.state.value, *texts)


async def show_stream(client: httpx.AsyncClient, url: str, leader: str) -> None:
    """The SDK has the models of streams, and no client for them."""
    command = TaskCommand(
        id="again",
        sentAt=datetime.now(UTC).isoformat(),
        senderRole="leader",
        senderId=leader,
        command=TaskCommandType.ReStream,
        taskId="one",
    )
    request = StreamRequest(id=1, params=StreamRequestParams(message=command))
    async with client.stream("POST", url, json=request.model_dump()) as response:
        lines = [line async for line in response.aiter_lines() if line.startswith("data: ")]
    events = [StreamResponse.model_validate_json(line[6:]).result for line in lines]
    print(*sorted({event.eventData.type for event in events}))


async def main(url: str, leader: str, *files: str) -> None:
    context = None
    if files:
        context = ssl.create_default_context(cafile=files[0])
        context.load_cert_chain(files[1])
    client = AipRpcClient(url, leader, context)
    show(await client.start_task("session", "hello", "one"))
    show(await client.start_task("session", "ignored", "one"))
    show(await client.continue_task("one", "session", "more"))
    show(await client.complete_task("one", "session"))
    show(await client.cancel_task("one", "session"))
    show(await client.get_task("one", "session"))
    await show_stream(client.http_client, url, leader)
    await client.http_client.aclose()


asyncio.run(main(*sys.argv[1:]))
