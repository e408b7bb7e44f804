"""Rejoinder as it comes, with every check on."""

from rejoinder.providers import OpenAIChat


class Contender:
    def __init__(self, url, model_name):
        self.model = OpenAIChat(model_name, base_url=url, api_key="none")

    def define(self, tools):
        return tools.Support(model=self.model, max_turns=100)

    def with_hooks(self, tools, notice):
        from rejoinder import hook

        class Hooked(tools.Support):
            @hook.input
            async def on_input(self, input):
                notice(input)

            @hook.output
            async def on_output(self, output):
                notice(output)

            @hook.model
            async def on_model(self, request, proceed):
                notice(request)
                return await proceed(request)

            @hook.tool
            async def on_tool(self, call, proceed):
                notice(call)
                return await proceed()

        return Hooked(model=self.model, max_turns=100)

    def with_tracing(self, tools, notice):
        from opentelemetry import trace

        from .spans import tracer_provider

        trace.set_tracer_provider(tracer_provider(notice))
        return self.define(tools)

    async def run(self, agent, prompt):
        return (await agent(prompt)).final_output

    async def run_and_dump(self, agent, prompt):
        response = await agent(prompt)
        assert '"cost_usd":0.0' in response.model_dump_json(), "the run was not priced"
        return response.final_output

    async def stream(self, agent, prompt):
        async with agent.stream(prompt) as run:
            pieces = [event.text async for event in run if event.kind == "text_delta"]
        run.outcome.raise_for_status()
        return pieces

    async def close(self):
        """The pool closes with the event loop."""
