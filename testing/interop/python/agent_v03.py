"""An agent on the official Python SDK for A2A 0.3.

See testing/interop/README.md for what it does.
"""

import asyncio
import socket

import grpc
import uvicorn
from a2a.grpc.a2a_pb2_grpc import add_A2AServiceServicer_to_server
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.apps import A2ARESTFastAPIApplication, A2AStarletteApplication
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler, GrpcHandler
from a2a.server.tasks import InMemoryPushNotificationConfigStore, InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill, Part, TextPart
from a2a.utils import new_agent_text_message, new_task


class Scripted(AgentExecutor):
    def __init__(self) -> None:
        self.steps = asyncio.Semaphore(0)
        self.cancels = 0

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message
        word = context.get_user_input()
        if word == "reply":
            await event_queue.enqueue_event(new_agent_text_message("No task needed."))
            return
        if not context.current_task:
            await event_queue.enqueue_event(new_task(context.message))
        task = updater(context, event_queue)
        await task.start_work()
        if word == "ask":
            await task.requires_input(task.new_agent_message(text("Which size?")), final=True)
        elif word == "fail":
            await task.failed(task.new_agent_message(text("Out of stock.")))
        elif word == "wait":
            await task.start_work(task.new_agent_message(text("Waiting.")))
            await asyncio.Event().wait()
        elif word == "step":
            self.steps.release()
            await task.complete()
        elif word in ("context", "cancels"):
            fact = context.context_id if word == "context" else self.cancels
            await task.add_artifact(text(str(fact)))
            await task.complete()
        elif word in ("count", "paced"):
            for chunk in ("1", "2", "3"):
                if word == "paced" and chunk != "1":
                    await self.steps.acquire()
                await task.add_artifact(text(chunk), "count", append=chunk != "1")
            await task.complete()
        else:
            await task.add_artifact(context.message.parts)
            await task.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        self.cancels += 1
        await updater(context, event_queue).cancel()


def text(words: str) -> list[Part]:
    return [Part(root=TextPart(text=words))]


def updater(context: RequestContext, event_queue: EventQueue) -> TaskUpdater:
    assert context.task_id and context.context_id
    return TaskUpdater(event_queue, context.task_id, context.context_id)


async def main() -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    server = grpc.aio.server()
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    card = AgentCard(
        name="Scripted",
        description="Does what one word says.",
        version="1",
        url=f"{url}/",
        additional_interfaces=[
            AgentInterface(url=f"{url}/rest", transport="HTTP+JSON"),
            AgentInterface(url=address, transport="GRPC"),
        ],
        capabilities=AgentCapabilities(streaming=True, push_notifications=True),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[AgentSkill(id="echo", name="Echo", description="Repeats.", tags=["test"])],
    )
    webhooks = InMemoryPushNotificationConfigStore()
    handler = DefaultRequestHandler(Scripted(), InMemoryTaskStore(), push_config_store=webhooks)
    servicer = GrpcHandler(card, handler)
    add_A2AServiceServicer_to_server(servicer, server)  # type: ignore[no-untyped-call]
    await server.start()
    app = A2AStarletteApplication(card, handler).build()
    app.mount("/rest", A2ARESTFastAPIApplication(card, handler).build())
    print(url, flush=True)
    await uvicorn.Server(uvicorn.Config(app, log_level="error")).serve([listener])


if __name__ == "__main__":
    asyncio.run(main())
