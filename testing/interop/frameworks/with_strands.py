"""Strands calls the demo, as a tool of an agent."""

import json
from collections.abc import AsyncGenerator
from typing import Any, NoReturn

import check
from strands import Agent, tool
from strands.agent.a2a_agent import A2AAgent
from strands.models import Model
from strands.types.content import Messages
from strands.types.streaming import StreamEvent


class Scripted(Model):
    """Calls the tool with `text`, and keeps what comes back."""

    def __init__(self, text: str) -> None:
        self.text, self.shown = text, ""

    def update_config(self, **model_config: Any) -> None:
        pass

    def get_config(self) -> dict[str, Any]:
        return {}

    def structured_output(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError

    async def stream(
        self, messages: Messages, *args: Any, **kwargs: Any
    ) -> AsyncGenerator[StreamEvent, None]:
        result = messages[-1]["content"][0].get("toolResult")
        yield {"messageStart": {"role": "assistant"}}
        if result:
            self.shown = "\n".join(block.get("text", "") for block in result["content"])
            yield {"contentBlockDelta": {"delta": {"text": "Done."}}}
        else:
            arguments = json.dumps({"message": self.text})
            yield {
                "contentBlockStart": {"start": {"toolUse": {"name": "freight", "toolUseId": "1"}}}
            }
            yield {"contentBlockDelta": {"delta": {"toolUse": {"input": arguments}}}}
        yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "end_turn" if result else "tool_use"}}


def ask(url: str, text: str) -> str:
    model, remote = Scripted(text), A2AAgent(url)

    @tool
    async def freight(message: str) -> str:
        """Quotes freight."""
        return str(await remote.invoke_async(message))

    Agent(model=model, tools=[freight], callback_handler=None)("Ask the freight desk.")
    return model.shown


check.run("Strands", ask)
