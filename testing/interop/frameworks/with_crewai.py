"""CrewAI calls the demo, as an agent that one of its own delegates to."""

import json
from typing import Any

import check
from crewai import Agent, BaseLLM, Crew, Task
from crewai.a2a import A2AClientConfig


class Scripted(BaseLLM):
    """Answers with `answer`, and keeps its prompt."""

    answer: str
    shown: str = ""

    def call(self, messages: Any, *args: Any, **kwargs: Any) -> str:
        self.shown = "\n".join(message["content"] for message in messages)
        return self.answer


def ask(url: str, text: str) -> str:
    card = f"{url}/.well-known/agent-card.json"
    delegation = json.dumps({"a2a_ids": [card], "message": text, "is_a2a": True})
    asker = Agent(
        role="Asker",
        goal="Get freight quotes.",
        backstory="Works with a freight desk.",
        llm=Scripted(model="scripted", answer=delegation),
        # Without this, CrewAI shows its model a task's history, and never its artifacts.
        a2a=A2AClientConfig(endpoint=card, trust_remote_completion_status=True),
    )
    model = Scripted(model="scripted", answer="Done.")
    writer = Agent(role="Writer", goal="Explain quotes.", backstory="Writes.", llm=model)
    tasks = [
        Task(description="Ask the freight desk.", expected_output="Its answer.", agent=asker),
        Task(description="Explain its answer.", expected_output="A sentence.", agent=writer),
    ]
    Crew(agents=[asker, writer], tasks=tasks).kickoff()
    return model.shown


check.run("CrewAI", ask)
