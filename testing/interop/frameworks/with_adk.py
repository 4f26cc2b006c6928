"""Google ADK calls the demo, as a tool of an agent."""

import asyncio
from collections.abc import AsyncGenerator

import check
from google.adk.agents import LlmAgent
from google.adk.agents.remote_a2a_agent import RemoteA2aAgent
from google.adk.models import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.runners import InMemoryRunner
from google.adk.tools.agent_tool import AgentTool
from google.genai.types import Content, GenerateContentResponseUsageMetadata, Part


class Scripted(BaseLlm):
    """Calls the tool with `text`, and keeps what comes back."""

    text: str
    shown: str = ""

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        reply = (llm_request.contents[-1].parts or [Part()])[0].function_response
        if reply:
            self.shown = "\n".join(map(str, (reply.response or {}).values()))
            part = Part(text="Done.")
        else:
            part = Part.from_function_call(name="freight", args={"request": self.text})
        content, usage = Content(role="model", parts=[part]), GenerateContentResponseUsageMetadata()
        yield LlmResponse(content=content, usage_metadata=usage)


async def ask(url: str, text: str) -> str:
    model = Scripted(model="scripted", text=text)
    freight = RemoteA2aAgent(name="freight", agent_card=f"{url}/.well-known/agent-card.json")
    agent = LlmAgent(name="assistant", model=model, tools=[AgentTool(freight)])
    await InMemoryRunner(agent).run_debug("Ask the freight desk.", quiet=True)
    await freight.cleanup()
    return model.shown


check.run("Google ADK", lambda url, text: asyncio.run(ask(url, text)))
