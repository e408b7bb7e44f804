"""Chat Completions: OpenAI's older protocol, and the one that compatible servers speak."""

from collections.abc import Sequence

from rejoinder_compiler.emit.lowering import Lowered, LoweredOffer

from ..messages import AssistantMessage, Media, Message, UserMessage, as_openai_dict
from .base import HttpModel
from .chat_reader import ChatReader
from .codec import Setup
from .openai_common import cache_fields, instructions_content, tool_choice
from .servers import Server
from .wire import Json

_SETTINGS = {
    "temperature": "temperature",
    "top_p": "top_p",
    "max_output_tokens": "max_tokens",
    "stop": "stop",
    "seed": "seed",
    "parallel_tool_calls": "parallel_tool_calls",
    "reasoning_effort": "reasoning_effort",
}


class OpenAIChat(HttpModel):
    """A model behind `/chat/completions`: OpenAI, Ollama, vLLM, llama.cpp and other compatible servers."""

    default_server = "openai-chat"
    messages_key = "messages"

    def path(self, setup: Setup) -> str:
        return "/chat/completions"

    def takes_cache_control(self, server: Server) -> bool:
        return self.family.maker == "anthropic" and server.provider == "openrouter"

    def tools(self, offer: LoweredOffer) -> list[Json]:
        tools = []
        for tool in offer.tools:
            function: Json = {
                "name": tool.wire_name,
                "description": tool.description,
                "parameters": tool.schema,
            }
            if offer.profile.strict:
                function["strict"] = tool.strict
            tools.append({"type": "function", "function": function})
        return tools

    def fields(self, setup: Setup, instructions: str, output: Lowered | None, has_tools: bool) -> Json:
        server = setup.server
        fields: Json = {"model": self.name, **cache_fields(setup)}
        if setup.settings:
            # OpenAI's own models refuse `max_tokens`, also through a gateway.
            names = (self.server if self.family.maker == "openai" else server).setting_names
            fields |= self.renamed(setup.settings, {**_SETTINGS, **names})
        if not has_tools:
            fields.pop("parallel_tool_calls", None)
        elif choice := tool_choice(setup, lambda kind, fields: {"type": kind, kind: fields}):
            fields["tool_choice"] = choice
        if output and server.output == "json_and_prompt":
            fields["response_format"] = {"type": "json_object"}
        elif output:
            schema = {"name": output.wire_name, "schema": output.schema, "strict": output.strict}
            fields["response_format"] = {"type": "json_schema", "json_schema": schema}
        if setup.streamed:
            fields["stream"] = True
            if server.stream_options:
                fields["stream_options"] = {"include_usage": True}
        if instructions:
            fields["messages"] = [
                {"role": "system", "content": instructions_content(setup, instructions, "text")}
            ]
        return fields

    def encode(self, messages: Sequence[Message], setup: Setup) -> list[Json]:
        items = []
        files: list[str | Media] = []
        for index, message in enumerate(messages, 1):
            if message.role == "assistant":
                items.append(_assistant(message, setup))
            elif message.role == "user":
                items.append(as_openai_dict(message))
            else:
                text, media = setup.shown(message)
                items.append(
                    {"role": "tool", "tool_call_id": setup.wire_id(message.call_id), "content": text}
                )
                if media:
                    files += (setup.caption(message), *media)
                # A result holds only text, and nothing may come between a turn's results.
                if files and (index == len(messages) or messages[index].role != "tool"):
                    if setup.server.provider == "mistral":
                        # It refuses a user's message straight after a result.
                        items.append({"role": "assistant", "content": "I will look at the files."})
                    items.append(as_openai_dict(UserMessage(tuple(files))))
                    files = []
        if setup.cache_control:
            # Only a part can be marked, and a message keeps its form once the mark has moved on.
            for item in items:
                if item["role"] != "assistant" and isinstance(text := item["content"], str) and text:
                    item["content"] = [{"type": "text", "text": text}]
        return items

    def reader(self, setup: Setup) -> ChatReader:
        return ChatReader(setup.server.think_tags, self.family)


def _assistant(message: AssistantMessage, setup: Setup) -> Json:
    item = as_openai_dict(message)
    native = setup.native_turn(message) or {}
    call_extras = iter(native.get("calls", ()))
    for call in item.get("tool_calls", ()):
        function = call["function"]
        function["name"] = setup.lowered.wire_name(function["name"])
        call["id"] = setup.wire_id(call["id"])
        call.update(next(call_extras, ()))
    if message.calls and setup.server.provider == "deepseek":
        # It refuses a tool turn without this, even one that another provider wrote.
        item["reasoning_content"] = ""
    item.update(native.get("message", ()))
    return item
