"""pydantic-ai, instrumented only on request. A named agent is spared a look at its caller's frame."""

from pydantic_ai import Agent, InstrumentationSettings, UsageLimits
from pydantic_ai.capabilities import Hooks
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from .openai_client import openai_client

_LIMITS = UsageLimits(request_limit=100)


class Contender:
    def __init__(self, url, model_name):
        self.client = openai_client(url)
        self.model = OpenAIChatModel(model_name, provider=OpenAIProvider(openai_client=self.client))

    def define(self, tools, **options):
        return Agent(
            self.model, name="support", instructions=tools.INSTRUCTIONS, tools=tools.FUNCTIONS, **options
        )

    def with_hooks(self, tools, notice):
        async def on_input(context):
            notice(context.prompt)

        async def on_output(context, *, result):
            notice(result)
            return result

        async def on_model(context, *, request_context, handler):
            notice(request_context)
            return await handler(request_context)

        async def on_tool(context, *, call, tool_def, args, handler):
            notice(call)
            return await handler(args)

        hooks = Hooks(before_run=on_input, after_run=on_output, model_request=on_model, tool_execute=on_tool)
        return self.define(tools, capabilities=[hooks])

    def with_tracing(self, tools, notice):
        from .spans import tracer_provider

        Agent.instrument_all(
            InstrumentationSettings(tracer_provider=tracer_provider(notice), include_content=False)
        )
        return self.define(tools)

    async def run(self, agent, prompt):
        return (await agent.run(prompt, usage_limits=_LIMITS)).output

    async def stream(self, agent, prompt):
        async with agent.run_stream(prompt) as run:
            return [text async for text in run.stream_text(delta=True, debounce_by=None)]

    async def close(self):
        await self.client.close()
