"""An AIP partner on acps-sdk. The first word of a task's text says what it does."""

import asyncio
import socket
from typing import Any

import uvicorn
from acps_sdk.aip.aip_base_model import (
    Product,
    StructuredDataItem,
    TaskCommand,
    TaskResult,
    TaskState,
    TextDataItem,
)
from acps_sdk.aip.aip_rpc_server import (
    CommandHandlers,
    DefaultHandlers,
    TaskManager,
    add_aip_rpc_router,
)
from fastapi import FastAPI

app = FastAPI()
tasks: list[TaskResult] = []
may_finish = asyncio.Event()
running: set[asyncio.Task[None]] = set()


def finish(task: TaskResult, command: TaskCommand) -> None:
    echo = StructuredDataItem(data={"leader": command.senderId})
    task.products = [Product(id="answer", dataItems=[*(command.dataItems or []), echo])]
    TaskManager.update_task_status(task.taskId, TaskState.AwaitingCompletion)


async def finish_later(task: TaskResult, command: TaskCommand) -> None:
    await may_finish.wait()
    finish(task, command)


async def start(command: TaskCommand, earlier: TaskResult | None) -> TaskResult:
    task = await DefaultHandlers.start(command, earlier)
    tasks.append(task)
    first = (command.dataItems or [])[0]
    match first.text if isinstance(first, TextDataItem) else "":
        case "ask":
            task.products = [Product(id="draft", dataItems=[TextDataItem(text=" Shanghai?")])]
            question = [TextDataItem(text="Which city?")]
            TaskManager.update_task_status(task.taskId, TaskState.AwaitingInput, question)
        case "fail":
            raise ValueError("no such city")
        case "block":
            TaskManager.update_task_status(task.taskId, TaskState.Working)
            await may_finish.wait()
            if task.status.state == TaskState.Working:
                finish(task, command)
        case "slow":
            TaskManager.update_task_status(task.taskId, TaskState.Working)
            running.add(asyncio.create_task(finish_later(task, command)))
        case _:
            finish(task, command)
    return task


async def answer(command: TaskCommand, task: TaskResult) -> TaskResult:
    finish(task, command)
    return task


async def complete(command: TaskCommand, task: TaskResult) -> TaskResult:
    """It drops the products, as the specification's example does."""
    task.products = []
    return await DefaultHandlers.complete(command, task)


@app.get("/states")
async def states() -> list[Any]:
    return [task.status.state for task in tasks]


@app.post("/release")
async def release() -> None:
    may_finish.set()


handlers = CommandHandlers(on_start=start, on_continue=answer, on_complete=complete)
add_aip_rpc_router(app, "/rpc", handlers)
listener = socket.create_server(("127.0.0.1", 0))
print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
