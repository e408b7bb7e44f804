"""Anthropic's Messages protocol."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from rejoinder_compiler.emit.lowering import Lowered, LoweredOffer
from rejoinder_compiler.values.api import read_exactly

from ..messages import AssistantMessage, Media, Message, StopReason, TokenUsage, ToolCall
from .base import HttpModel
from .codec import Setup
from .errors import Fault
from .wire import Delta, Json, Reader, Reply, as_object, count, expect

_VERSION = "2026-10-21"
_VERSION_WITH_SAMPLING = "2023-06-01"
_ANSWER_TOKENS = 16_384
_SETTINGS = {
    "temperature": "temperature",
    "top_p": "top_p",
    "max_output_tokens": "max_tokens",
    "stop": "stop_sequences",
    "parallel_tool_calls": "parallel",
    "reasoning_effort": "effort",
    "thinking_budget": "budget",
}
_STOPS: dict[str, StopReason] = {
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "refusal": "refused",
    "pause_turn": "continue",
}
_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


class Anthropic(HttpModel):
    """A model behind `/v1/messages`."""

    default_server = "anthropic"
    messages_key = "messages"

    def path(self, streamed: bool) -> str:
        return "/messages"

    def headers(self, setup: Setup) -> dict[str, str]:
        settings, endpoint = setup.settings, setup.endpoint
        samples = settings.get("temperature") is not None or settings.get("top_p") is not None
        headers = {"anthropic-version": _VERSION_WITH_SAMPLING if samples else _VERSION}
        if endpoint.key_variable == "ANTHROPIC_AUTH_TOKEN":
            return headers | super().headers(setup)
        return headers | {"x-api-key": endpoint.key} if endpoint.key else headers

    def tools(self, offer: LoweredOffer) -> list[Json]:
        return [
            {"name": tool.wire_name, "description": tool.description, "input_schema": tool.schema}
            | ({"strict": True} if tool.strict else {})
            for tool in offer.tools
        ]

    def fields(self, setup: Setup, instructions: str, output: Lowered | None, has_tools: bool) -> Json:
        fields = {"model": self.name, **self.renamed(setup.settings, _SETTINGS)}
        effort, budget = fields.pop("effort", None), fields.pop("budget", None)
        fields.setdefault("max_tokens", _ANSWER_TOKENS + (budget or 0))
        if isinstance(fields.get("stop_sequences"), str):
            fields["stop_sequences"] = [fields["stop_sequences"]]
        if budget == 0 or effort == "none":
            fields["thinking"], effort = {"type": "disabled"}, None
        elif budget:
            fields["thinking"] = {"type": "enabled", "budget_tokens": budget}
        elif effort:
            fields["thinking"] = {"type": "adaptive", "display": "summarized"}
        if effort:
            fields["output_config"] = {"effort": effort}
        if output:
            fields.setdefault("output_config", {})["format"] = {
                "type": "json_schema",
                "schema": output.schema,
            }
        if not fields.pop("parallel", True) and has_tools:
            fields["tool_choice"] = {"type": "auto", "disable_parallel_tool_use": True}
        if instructions:
            fields["system"] = instructions
        if setup.streamed:
            fields["stream"] = True
        return fields

    def encode(self, messages: Sequence[Message], setup: Setup) -> list[Json]:
        items = []
        for from_model, group in groupby(messages, key=lambda message: message.role == "assistant"):
            blocks = [block for message in group for block in _blocks(message, setup)]
            # Blank text, and so an empty turn, is refused.
            blocks = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
            if blocks or not from_model:
                items.append({"role": "assistant" if from_model else "user", "content": blocks})
        return items

    def reader(self, setup: Setup) -> Reader:
        return _Reader()


def _blocks(message: Message, setup: Setup) -> list[Json]:
    if message.role == "user":
        return [_part(part) for part in message.parts]
    if message.role == "assistant":
        return _assistant(message, setup)
    # An error with no text is refused.
    content = message.content or ("The call failed." if message.is_error else "")
    result = {"tool_use_id": setup.wire_id(message.call_id), "content": content}
    return [{"type": "tool_result", **result, "is_error": message.is_error}]


def _part(part: str | Media) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "url", "url": part.url}
    if part.data is not None and part.media_type.startswith("text/"):
        source = {"type": "text", "media_type": "text/plain", "data": part.data.decode(errors="replace")}
    elif part.data is not None:
        source = {"type": "base64", "media_type": part.media_type, "data": part.as_base64()}
    return {"type": "image" if part.is_image else "document", "source": source}


def _assistant(message: AssistantMessage, setup: Setup) -> list[Json]:
    def tool_use(call: ToolCall) -> Json:
        return {
            "type": "tool_use",
            "id": setup.wire_id(call.id),
            "name": setup.lowered.wire_name(call.name),
            "input": as_object(call.arguments) or {},
        }

    calls = map(tool_use, message.calls)
    native = setup.native_turn(message)
    if native is None:
        return [{"type": "text", "text": message.text}, *calls]
    return [block | next(calls, {}) if block["type"] == "tool_use" else block for block in native]


class _Reader(Reader):
    def __init__(self) -> None:
        self._message: Json = {}
        self._usage: Json = {}
        self._blocks: dict[Any, Json] = {}
        self._pieces: dict[tuple[Any, str], list[str]] = {}

    def parse(self, data: bytes) -> Any:
        return read_exactly(data)

    def feed(self, event: Json) -> Sequence[Delta]:
        kind = event.get("type")
        if kind == "content_block_delta":
            delta = event["delta"]
            if field := _DELTA_FIELDS.get(delta["type"]):
                return self._add(event["index"], field, delta[field])
            if delta["type"] == "citations_delta":
                block = self._blocks[event["index"]]
                block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        elif kind == "content_block_start":
            block = self._blocks[event["index"]] = event["content_block"]
            if block["type"] in ("text", "thinking"):
                return self._add(event["index"], block["type"], block.get(block["type"], ""))
        elif kind in ("message_start", "message_delta"):
            self._message |= event["message"] if kind == "message_start" else event["delta"]
            # Each count is a running total, and a later event may leave some out.
            usage = event.get("usage") or self._message.pop("usage", None) or {}
            self._usage |= {name: total for name, total in usage.items() if total is not None}
        elif kind == "message_stop":
            self.ended = True
        return ()

    def _add(self, index: Any, field: str, piece: Any) -> Sequence[Delta]:
        self._pieces.setdefault((index, field), []).append(expect(str, piece))
        if piece and field == "text":
            return (("text", piece),)
        return (("thinking", piece),) if piece and field == "thinking" else ()

    def finish(self) -> Reply | None:
        if not self._message.get("stop_reason"):
            return None
        for (index, field), pieces in self._pieces.items():
            block, text = self._blocks[index], "".join(pieces)
            if field != "partial_json":
                block[field] = text
            elif text:
                # A call keeps the model's own text, broken or not. Replay parses it.
                block["input"] = text if block["type"] == "tool_use" else as_object(text) or {}
        return self.whole({**self._message, "content": list(self._blocks.values()), "usage": self._usage})

    def whole(self, body: Json) -> Reply:
        reason = body.get("stop_reason") or ""
        if reason == "schema_enforcement_failed":
            raise Fault("provider_error", f"stop_reason: {reason}")
        blocks = expect(list, body["content"])
        usage = body.get("usage") or {}
        cached, written = usage.get("cache_read_input_tokens"), usage.get("cache_creation_input_tokens")
        return Reply(
            text="".join([block["text"] for block in blocks if block["type"] == "text"]),
            thinking="".join([block["thinking"] for block in blocks if block["type"] == "thinking"]),
            calls=[
                (block.get("id"), block.get("name"), block.get("input"))
                for block in blocks
                if block["type"] == "tool_use"
            ],
            stop=_STOPS.get(reason, "done"),
            usage=TokenUsage(
                count(usage.get("input_tokens"), cached, written),
                count(usage.get("output_tokens")),
                count(cached),
                count(written),
                count((usage.get("output_tokens_details") or {}).get("thinking_tokens")),
            ),
            model=body.get("model"),
            native=blocks,
        )
