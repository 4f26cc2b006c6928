"""Microsoft Agent Framework calls the demo, as a tool of an agent."""

import asyncio
from collections.abc import Awaitable, Mapping, Sequence
from typing import Any

import check
from agent_framework import (
    Agent,
    BaseChatClient,
    ChatResponse,
    Content,
    FunctionInvocationLayer,
    Message,
)
from agent_framework.a2a import A2AAgent


class Scripted(FunctionInvocationLayer[Any], BaseChatClient[Any]):
    """Calls the tool with `text`, and keeps what comes back."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self.text, self.shown = text, ""

    def _inner_get_response(
        self,
        *,
        messages: Sequence[Message],
        stream: bool,
        options: Mapping[str, Any],
        **kwargs: Any,
    ) -> Awaitable[ChatResponse]:
        return self.answer(messages[-1].contents[0])

    async def answer(self, last: Content) -> ChatResponse:
        if last.type == "function_result":
            self.shown = str(last.result)
            content = Content.from_text("Done.")
        else:
            content = Content.from_function_call("1", "freight", arguments={"task": self.text})
        return ChatResponse(messages=[Message("assistant", [content])])


async def ask(url: str, text: str) -> str:
    model = Scripted(text)
    async with A2AAgent(name="freight", description="Quotes freight.", url=url) as freight:
        await Agent(client=model, tools=[freight.as_tool()]).run("Ask the freight desk.")
    return model.shown


check.run("Microsoft Agent Framework", lambda url, text: asyncio.run(ask(url, text)))
