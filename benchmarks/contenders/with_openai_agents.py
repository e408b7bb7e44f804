"""The OpenAI Agents SDK on Chat Completions, with tracing off unless it is asked for."""

import agents
from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled

from .openai_client import openai_client


class Contender:
    def __init__(self, url, model_name):
        set_tracing_disabled(True)
        self.config = None
        self.client = openai_client(url)
        self.model = OpenAIChatCompletionsModel(model_name, self.client)

    def define(self, tools):
        functions = [function_tool(function) for function in tools.FUNCTIONS]
        return Agent(name="support", model=self.model, instructions=tools.INSTRUCTIONS, tools=functions)

    def with_hooks(self, tools, notice):
        async def guard(context, agent, value):
            notice(value)
            return agents.GuardrailFunctionOutput(output_info=None, tripwire_triggered=False)

        class Hooks(agents.AgentHooks):
            async def on_llm_start(self, context, agent, system_prompt, input_items):
                notice(input_items)

            async def on_tool_start(self, context, agent, tool):
                notice(tool)

        return self.define(tools).clone(
            input_guardrails=[agents.InputGuardrail(guard, run_in_parallel=False)],
            output_guardrails=[agents.OutputGuardrail(guard)],
            hooks=Hooks(),
        )

    def with_tracing(self, tools, notice):
        """Its own spans, which are not OpenTelemetry's. This replaces the processor that uploads them."""

        class Noticer(agents.TracingProcessor):
            def on_span_end(self, span):
                notice(span)

            def ignore(self, *args):
                pass

            on_trace_start = on_trace_end = on_span_start = shutdown = force_flush = ignore

        agents.set_trace_processors([Noticer()])
        set_tracing_disabled(False)
        self.config = agents.RunConfig(trace_include_sensitive_data=False)
        return self.define(tools)

    async def run(self, agent, prompt):
        return (await Runner.run(agent, prompt, max_turns=100, run_config=self.config)).final_output

    async def stream(self, agent, prompt):
        return [
            event.data.delta
            async for event in Runner.run_streamed(agent, prompt).stream_events()
            if event.type == "raw_response_event" and event.data.type == "response.output_text.delta"
        ]

    async def close(self):
        await self.client.close()
