"""An agent on the official Python SDK for A2A 1.0.

See testing/interop/README.md for what it does.
"""

import asyncio
import socket

import grpc
import uvicorn
from a2a.compat.v0_3 import a2a_v0_3_pb2_grpc
from a2a.compat.v0_3.grpc_handler import CompatGrpcHandler
from a2a.helpers import new_task_from_user_message, new_text_message
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler, GrpcHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryPushNotificationConfigStore, InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill, Part
from a2a.types.a2a_pb2_grpc import add_A2AServiceServicer_to_server
from starlette.applications import Starlette


class Scripted(AgentExecutor):
    def __init__(self) -> None:
        self.steps = asyncio.Semaphore(0)
        self.cancels = 0

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message
        word = context.get_user_input()
        if word == "reply":
            await event_queue.enqueue_event(new_text_message("No task needed."))
            return
        if not context.current_task:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task = updater(context, event_queue)
        await task.start_work()
        if word == "ask":
            await task.requires_input(task.new_agent_message([Part(text="Which size?")]))
        elif word == "fail":
            await task.failed(task.new_agent_message([Part(text="Out of stock.")]))
        elif word == "wait":
            await task.start_work(task.new_agent_message([Part(text="Waiting.")]))
            await asyncio.Event().wait()
        elif word == "step":
            self.steps.release()
            await task.complete()
        elif word in ("context", "cancels"):
            fact = context.context_id if word == "context" else self.cancels
            await task.add_artifact([Part(text=str(fact))])
            await task.complete()
        elif word in ("count", "paced"):
            for chunk in ("1", "2", "3"):
                if word == "paced" and chunk != "1":
                    await self.steps.acquire()
                await task.add_artifact([Part(text=chunk)], "count", append=chunk != "1")
            await task.complete()
        else:
            await task.add_artifact(list(context.message.parts))
            await task.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        self.cancels += 1
        await updater(context, event_queue).cancel()


def updater(context: RequestContext, event_queue: EventQueue) -> TaskUpdater:
    assert context.task_id and context.context_id
    return TaskUpdater(event_queue, context.task_id, context.context_id)


async def main() -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    server = grpc.aio.server()
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    places = {"JSONRPC": f"{url}/rpc", "HTTP+JSON": f"{url}/rest", "GRPC": address}
    card = AgentCard(
        name="Scripted",
        description="Does what one word says.",
        version="1",
        supported_interfaces=[
            AgentInterface(url=place, protocol_binding=binding, protocol_version=version)
            for version in ("1.0", "0.3")
            for binding, place in places.items()
        ],
        capabilities=AgentCapabilities(streaming=True, push_notifications=True),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[AgentSkill(id="echo", name="Echo", description="Repeats.", tags=["test"])],
    )
    webhooks = InMemoryPushNotificationConfigStore()
    handler = DefaultRequestHandler(
        Scripted(), InMemoryTaskStore(), card, push_config_store=webhooks
    )
    add_A2AServiceServicer_to_server(GrpcHandler(handler), server)  # type: ignore[no-untyped-call]
    add_old_servicer = a2a_v0_3_pb2_grpc.add_A2AServiceServicer_to_server
    add_old_servicer(CompatGrpcHandler(handler), server)  # type: ignore[no-untyped-call]
    await server.start()
    routes = [
        *create_agent_card_routes(card),
        *create_jsonrpc_routes(handler, "/rpc", enable_v0_3_compat=True),
        *create_rest_routes(handler, path_prefix="/rest", enable_v0_3_compat=True),
    ]
    print(url, flush=True)
    config = uvicorn.Config(Starlette(routes=routes), log_level="error")
    await uvicorn.Server(config).serve([listener])


if __name__ == "__main__":
    asyncio.run(main())
