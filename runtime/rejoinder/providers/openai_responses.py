"""OpenAI's Responses protocol."""

import base64
from collections.abc import Sequence
from typing import Literal

from rejoinder_compiler.emit.lowering import Lowered, LoweredOffer

from ..messages import (
    AssistantMessage,
    Media,
    Message,
    StopReason,
    TokenUsage,
    ToolCall,
    ToolResult,
    valid_arguments,
)
from .base import HttpModel
from .billing import Charge
from .codec import Setup
from .errors import Fault
from .openai_common import cache_fields, instructions_content, tool_choice
from .servers import Server
from .wire import Delta, ErrorReply, Json, Reader, Reply, count, dearer_tier, expect, text_or_none

_SETTINGS = {
    "temperature": "temperature",
    "top_p": "top_p",
    "max_output_tokens": "max_output_tokens",
    "parallel_tool_calls": "parallel_tool_calls",
    "reasoning_effort": "reasoning",
}
_UNLISTED_PRICES = frozenset({"image_generation_call", "code_interpreter_call", "shell_call"})
_THINKING_DELTAS = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


class OpenAIResponses(HttpModel):
    """A model behind `/responses`. OpenAI is asked not to store the exchange."""

    default_server = "openai"
    messages_key = "input"

    def path(self, setup: Setup) -> str:
        return "/responses"

    def can_defer(self, server: Server) -> bool:
        return self.family.takes_deferred_tools and self.family.maker == server.provider == "openai"

    def tools(self, offer: LoweredOffer) -> list[Json]:
        # With `defer_loading`, the model would still be shown each tool's description.
        return [_function(tool) for tool in offer.tools if not tool.deferred]

    def fields(self, setup: Setup, instructions: str, output: Lowered | None, has_tools: bool) -> Json:
        fields = {"model": self.name, "store": False, **self.renamed(setup.settings, _SETTINGS)}
        if effort := fields.get("reasoning"):
            fields["reasoning"] = (
                {"effort": effort} if effort == "none" else {"effort": effort, "summary": "auto"}
            )
        # On a cloud, a name that tells nothing is most likely a current model's.
        is_openais = self.family.maker == "openai" or not setup.server.unknown
        reasons = effort or self.family.encrypts_reasoning or (is_openais and self.family.maker is None)
        if reasons and "encrypted_reasoning" not in setup.refused:
            # Unstored reasoning can be replayed only with this. Azure and gateways wait to be asked.
            fields["include"] = ["reasoning.encrypted_content"]
        if instructions and is_openais:
            # From GPT-6.2 the `instructions` field comes after the input, and is never cached.
            content = instructions_content(setup, instructions, "input_text")
            fields["input"] = [{"role": "developer", "content": content}]
        elif instructions:
            fields["instructions"] = instructions
        if has_tools and (choice := tool_choice(setup, lambda kind, fields: {"type": kind, **fields})):
            fields["tool_choice"] = choice
        fields |= cache_fields(setup)
        if output:
            schema = {"name": output.wire_name, "schema": output.schema, "strict": output.strict}
            fields["text"] = {"format": {"type": "json_schema", **schema}}
        if setup.streamed:
            fields["stream"] = True
        return fields

    def encode(self, messages: Sequence[Message], setup: Setup) -> list[Json]:
        items: list[Json] = []
        results = [message for message in messages if message.role == "tool"]
        for message in messages:
            if message.role == "assistant":
                items += _assistant(message, setup)
            elif message.role == "tool":
                call_id = setup.wire_id(message.call_id)
                text, media = setup.shown(message)
                output = [_part(text), *map(_part, media)] if media else text
                items.append({"type": "function_call_output", "call_id": call_id, "output": output})
                if message is results[-1]:
                    items += _additional_tools(results, setup)
            elif len(message.parts) == 1 and isinstance(message.parts[0], str):
                items.append({"role": "user", "content": message.parts[0]})
            else:
                items.append({"role": "user", "content": [_part(part) for part in message.parts]})
        return items

    def reader(self, setup: Setup) -> Reader:
        # llama.cpp reports a reply that ran into the cap as completed.
        cap = setup.settings.get("max_output_tokens") if setup.server.unknown else None
        options = cache_fields(setup).get("prompt_cache_options", {})
        options |= setup.extra_body.get("prompt_cache_options") or {}
        return _Reader(cap, caches_long=options.get("ttl") == "12h")


def _function(tool: Lowered) -> Json:
    return {
        "type": "function",
        "name": tool.wire_name,
        "description": tool.description,
        "parameters": tool.schema,
        "strict": tool.strict,
    }


def _additional_tools(results: Sequence[ToolResult], setup: Setup) -> list[Json]:
    found = setup.lowered.deferred(name for result in results for name in setup.found(result).added)
    return (
        [{"type": "additional_tools", "role": "developer", "tools": [*map(_function, found)]}]
        if found
        else []
    )


def _part(part: str | Media) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    if part.is_image:
        return {"type": "input_image", "image_url": part.as_url(), "detail": "auto"}
    if part.url:
        return {"type": "input_file", "file_url": part.url}
    return {"type": "input_file", "filename": part.name or "file", "file_data": part.as_url()}


def _assistant(message: AssistantMessage, setup: Setup) -> list[Json]:
    def call_item(call: ToolCall) -> Json:
        return {
            "type": "function_call",
            "call_id": setup.wire_id(call.id),
            "name": setup.lowered.wire_name(call.name),
            "arguments": valid_arguments(call.arguments),
        }

    calls = map(call_item, message.calls)
    native = setup.native_turn(message)
    if native is None:
        text = [{"type": "message", "role": "assistant", "content": message.text}] if message.text else []
        return [*text, *calls]
    items = [item | next(calls, {}) if item["type"] == "function_call" else item for item in native]
    # Reasoning is refused unless the item that it led to follows it.
    while items and items[-1]["type"] == "reasoning":
        items.pop()
    return items


class _Reader(Reader):
    def __init__(self, token_cap: int | None, caches_long: bool) -> None:
        self._caches_long = caches_long
        self._token_cap = token_cap
        self._items: list[Json] = []
        self._response: Json | None = None
        self._has_thought = self._has_begun = False
        self._text_kind: Literal["text", "thinking"] = "text"
        self._counted: Json = {}

    def feed(self, event: Json) -> Sequence[Delta]:
        kind = event.get("type")
        if kind == "response.output_text.delta":
            return ((self._text_kind, expect(str, event["delta"])),) if event["delta"] else ()
        if kind in _THINKING_DELTAS and event["delta"]:
            self._has_thought = True
            return (("thinking", expect(str, event["delta"])),)
        if kind == "response.reasoning_summary_part.added" and self._has_thought:
            return (("thinking", "\n\n"),)
        if kind == "response.output_item.added":
            self._has_begun = True
            self._text_kind = "thinking" if event["item"].get("phase") == "commentary" else "text"
        elif kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in _ENDINGS:
            self.ended = True
            self._response = {"status": kind.removeprefix("response."), **event["response"]}
            self.note_usage(self._response)
            if self._response.get("error"):
                raise ErrorReply(self._response)
        return ()

    def finish(self) -> Reply | None:
        if self._response is None:
            return None
        # The last event repeats the items. Some servers leave them out of it.
        items, listed = self._items, self._response.get("output") or []
        if len(listed) > len(items):
            items = listed
        # Azure may give the encrypted reasoning only there.
        encrypted = {item.get("id"): item.get("encrypted_content") for item in listed}
        for item in items:
            if (
                item["type"] == "reasoning"
                and encrypted.get(item.get("id"))
                and not item.get("encrypted_content")
            ):
                item["encrypted_content"] = encrypted[item.get("id")]
        return self.whole({**self._response, "output": items})

    def note_usage(self, body: Json) -> None:
        self._counted = body

    def is_cut_off(self) -> bool:
        return self._has_begun and not self._counted.get("usage")

    def charges(self) -> list[Charge]:
        body = self._counted
        usage, kinds = body.get("usage") or {}, [item["type"] for item in body.get("output") or ()]
        details = usage.get("input_tokens_details") or {}
        written = count(details.get("cache_write_tokens"))
        tokens = TokenUsage(
            count(usage.get("input_tokens")),
            count(usage.get("output_tokens")),
            count(details.get("cached_tokens")),
            written,
            count((usage.get("output_tokens_details") or {}).get("reasoning_tokens")),
            has_price=not (written and self._caches_long) and _UNLISTED_PRICES.isdisjoint(kinds),
        )
        searches = count(((body.get("tool_usage") or {}).get("web_search") or {}).get("num_requests"))
        extras = {
            "web_searches": searches or kinds.count("web_search_call"),
            "storage_searches": kinds.count("file_search_call"),
        }
        tier = dearer_tier("service_tier", body.get("service_tier"))
        return [Charge(tokens, text_or_none(body.get("model")), extras, tier)]

    def whole(self, body: Json) -> Reply:
        self.note_usage(body)
        status = body.get("status")
        if status in ("failed", "cancelled", "queued", "in_progress"):
            raise Fault("provider_error", f"the response's status is {status!r}", retry=status == "failed")
        answer: list[str] = []
        commentary: list[str] = []
        thinking, refusal, calls, media = [], [], [], []
        for item in expect(list, body["output"]):
            if item["type"] == "message":
                for part in item["content"]:
                    if part["type"] == "refusal":
                        refusal.append(part["refusal"])
                    elif part["type"] == "output_text":
                        (commentary if item.get("phase") == "commentary" else answer).append(part["text"])
            elif item["type"] == "function_call":
                calls.append((item.get("call_id"), item.get("name"), item.get("arguments")))
            elif item["type"] == "reasoning":
                thinking += [part["text"] for part in item.get("summary") or item.get("content") or ()]
            elif item["type"] == "image_generation_call" and item.get("result"):
                media_type = f"image/{item.get('output_format') or 'png'}"
                media.append(Media.image(base64.b64decode(item["result"]), media_type))
        stop: StopReason = "done"
        if status == "incomplete":
            reason = (body.get("incomplete_details") or {}).get("reason")
            stop = "filtered" if reason == "content_filter" else "truncated"
        elif refusal:
            stop = "refused"
        elif self._token_cap and (body.get("usage") or {}).get("output_tokens") == self._token_cap:
            stop = "truncated"
        elif commentary and not answer and not calls:
            stop = "continue"
        return Reply(
            text="".join(answer or refusal or commentary),
            thinking="\n\n".join(thinking),
            calls=calls,
            stop=stop,
            model=body.get("model"),
            native=body["output"],
            media=media,
        )
