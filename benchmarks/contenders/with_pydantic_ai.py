"""pydantic-ai with no instrumentation. A named agent is spared a look at its caller's frame."""

from pydantic_ai import Agent, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from .openai_client import openai_client

_LIMITS = UsageLimits(request_limit=100)


class Contender:
    def __init__(self, url, model_name):
        self.client = openai_client(url)
        self.model = OpenAIChatModel(model_name, provider=OpenAIProvider(openai_client=self.client))

    def define(self, tools):
        return Agent(self.model, name="support", instructions=tools.INSTRUCTIONS, tools=tools.FUNCTIONS)

    async def run(self, agent, prompt):
        return (await agent.run(prompt, usage_limits=_LIMITS)).output

    async def stream(self, agent, prompt):
        async with agent.run_stream(prompt) as run:
            return [text async for text in run.stream_text(delta=True, debounce_by=None)]

    async def close(self):
        await self.client.close()
