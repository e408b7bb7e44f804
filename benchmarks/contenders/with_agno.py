"""agno with no database, memory or telemetry."""

from agno.agent import Agent
from agno.models.openai import OpenAIChat

from .openai_client import openai_client


class Contender:
    def __init__(self, url, model_name):
        self.client = openai_client(url)
        self.model = OpenAIChat(id=model_name, base_url=url, api_key="none", async_client=self.client)

    def define(self, tools):
        return Agent(
            model=self.model, instructions=tools.INSTRUCTIONS, tools=tools.FUNCTIONS, telemetry=False
        )

    async def run(self, agent, prompt):
        return (await agent.arun(prompt)).content

    async def stream(self, agent, prompt):
        events = agent.arun(prompt, stream=True)
        return [event.content async for event in events if event.event == "RunContent" and event.content]

    async def close(self):
        await self.client.close()
