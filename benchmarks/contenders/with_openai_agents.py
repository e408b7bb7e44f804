"""The OpenAI Agents SDK on Chat Completions, with tracing off."""

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled

from .openai_client import openai_client


class Contender:
    def __init__(self, url, model_name):
        set_tracing_disabled(True)
        self.client = openai_client(url)
        self.model = OpenAIChatCompletionsModel(model_name, self.client)

    def define(self, tools):
        functions = [function_tool(function) for function in tools.FUNCTIONS]
        return Agent(name="support", model=self.model, instructions=tools.INSTRUCTIONS, tools=functions)

    async def run(self, agent, prompt):
        return (await Runner.run(agent, prompt, max_turns=100)).final_output

    async def stream(self, agent, prompt):
        return [
            event.data.delta
            async for event in Runner.run_streamed(agent, prompt).stream_events()
            if event.type == "raw_response_event" and event.data.type == "response.output_text.delta"
        ]

    async def close(self):
        await self.client.close()
