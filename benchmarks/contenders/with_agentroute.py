"""agentroute is given a model object: with a model string it makes a new client for each run."""

from agentroute import Agent
from agentroute.models.cloud import ModelCloud


class Contender:
    def __init__(self, url, model_name):
        self.model = ModelCloud(model_id=model_name, base_url=url, api_key="none")

    def define(self, tools):
        return Agent(
            "support", model=self.model, instructions=tools.INSTRUCTIONS, tools=tools.FUNCTIONS, max_turns=100
        )

    async def run(self, agent, prompt):
        return (await agent.arun(prompt)).output

    async def close(self):
        await self.model.close()
