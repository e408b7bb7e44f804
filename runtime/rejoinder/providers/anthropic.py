"""Anthropic's Messages protocol."""

from collections.abc import Sequence
from itertools import chain, groupby
from typing import Any
from urllib.parse import quote

from rejoinder_compiler.emit.lowering import Lowered, LoweredOffer
from rejoinder_compiler.values.api import read_exactly

from ..messages import AssistantMessage, Media, Message, StopReason, TokenUsage, ToolCall
from .base import HttpModel
from .billing import Charge
from .codec import Setup
from .errors import Fault, Feature
from .servers import Server
from .wire import Delta, Json, Reader, Reply, as_object, count, dearer_tier, expect, text_or_none

_VERSION = "2026-10-21"
_VERSION_WITH_SAMPLING = "2023-06-01"
_VERTEX_VERSION_WITH_SAMPLING = "vertex-2023-10-16"
_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_TOOL_CHANGES_BETA = "mid-conversation-tool-changes-2026-07-01"
_ANSWER_TOKENS = 16_384
_SETTINGS = {
    "temperature": "temperature",
    "top_p": "top_p",
    "max_output_tokens": "max_tokens",
    "stop": "stop_sequences",
    "parallel_tool_calls": None,
    "reasoning_effort": None,
    "thinking_budget": None,
}
_STOPS: dict[str, StopReason] = {
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "refusal": "refused",
    "pause_turn": "continue",
}
_SEPARATE_STEPS = ("compaction", "advisor_message")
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

    def path(self, setup: Setup) -> str:
        if not setup.server.vertex_publisher:
            return "/messages"
        return (
            f"/models/{quote(self.name, safe='@')}:{'streamRawPredict' if setup.streamed else 'rawPredict'}"
        )

    def headers(self, setup: Setup) -> dict[str, str]:
        version = _VERSION_WITH_SAMPLING if _samples(setup) else _VERSION
        headers = {} if setup.server.vertex_publisher else {"anthropic-version": version}
        betas = [_BINDING_BETA] if _drops_stale_thinking(setup) else []
        betas += [_TOOL_CHANGES_BETA] if setup.sends_tool_changes else []
        return headers | {"anthropic-beta": ",".join(betas)} if betas else headers

    def can_force(self, setup: Setup) -> bool:
        return self.family.takes_forced_call and not setup.thinking()[1]

    def can_withhold(self, server: Server, refused: frozenset[Feature]) -> bool:
        return self.family.takes_tool_changes and "betas" not in refused

    def can_defer(self, server: Server) -> bool:
        return self.family.maker == "anthropic" and self.family.takes_deferred_tools

    def tool_changes(self, before: Sequence[str], now: Sequence[str]) -> list[Json]:
        blocks = [
            {"type": kind, "tool": {"type": "tool_reference", "name": name}}
            for kind, names, others in (
                ("tool_removal", now, set(before)),
                ("tool_addition", before, set(now)),
            )
            for name in names
            if name not in others
        ]
        return [{"role": "system", "content": blocks}] if blocks else []

    def takes_cache_control(self, server: Server) -> bool:
        return self.family.maker == "anthropic" or not server.unknown

    def tools(self, offer: LoweredOffer) -> list[Json]:
        return [
            {"name": tool.wire_name, "description": tool.description, "input_schema": tool.schema}
            | ({"strict": True} if tool.strict else {})
            | ({"defer_loading": True} if tool.deferred else {})
            for tool in offer.tools
        ]

    def fields(self, setup: Setup, instructions: str, output: Lowered | None, has_tools: bool) -> Json:
        fields = {"model": self.name, **self.renamed(setup.settings, _SETTINGS)}
        if setup.server.vertex_publisher:
            del fields["model"]
            fields["anthropic_version"] = _VERTEX_VERSION_WITH_SAMPLING if _samples(setup) else _VERSION
        effort, budget = setup.thinking()
        fields.setdefault("max_tokens", _ANSWER_TOKENS + (budget or 0))
        if isinstance(fields.get("stop_sequences"), str):
            fields["stop_sequences"] = [fields["stop_sequences"]]
        if budget == 0:
            fields["thinking"] = dict(self.family.thinking_off)
        elif budget:
            fields["thinking"] = {"type": "enabled", "budget_tokens": budget}
        elif effort:
            fields["thinking"] = {"type": "adaptive", "display": "summarized"}
        if _drops_stale_thinking(setup):
            thinking = fields.setdefault("thinking", {"type": "adaptive"})
            thinking["block_binding"] = {"prefix_mismatch_behavior": "drop_block"}
        if effort:
            fields["output_config"] = {"effort": effort}
        if output:
            fields.setdefault("output_config", {})["format"] = {
                "type": "json_schema",
                "schema": output.schema,
            }
        if has_tools and (choice := _tool_choice(setup)):
            fields["tool_choice"] = choice
        if instructions.strip() and setup.cache_control:
            fields["system"] = [{"type": "text", "text": instructions, "cache_control": setup.cache_control}]
        elif instructions:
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


def _samples(setup: Setup) -> bool:
    return setup.settings.get("temperature") is not None or setup.settings.get("top_p") is not None


def _drops_stale_thinking(setup: Setup) -> bool:
    """Whether Claude is told to drop thinking from before a change, where it would refuse the request."""
    return (
        setup.family.binds_thinking
        and "betas" not in setup.refused
        and setup.thinking()[1] is None
        and (setup.extra_body.get("thinking") or {}).get("type", "adaptive") == "adaptive"
    )


def _tool_choice(setup: Setup) -> Json | None:
    choice, is_serial = setup.choice, setup.settings.get("parallel_tool_calls") is False
    if choice and choice.mode == "none":
        return {"type": "none"}
    serial = {"disable_parallel_tool_use": True} if is_serial else {}
    if choice:
        return ({"type": "tool", "name": choice.wire_name} if choice.name else {"type": "any"}) | serial
    return {"type": "auto", **serial} if is_serial else None


def _blocks(message: Message, setup: Setup) -> list[Json]:
    if message.role == "user":
        return [_part(part) for part in message.parts]
    if message.role == "assistant":
        return _assistant(message, setup)
    text, media = setup.shown(message)
    # An error with no text is refused.
    content: str | list[Json] = text or ("The call failed." if message.is_error else "")
    if media:
        content = [_part(text), *map(_part, media)] if text.strip() else [*map(_part, media)]
    if loaded := setup.lowered.deferred(chain(*setup.found(message))):
        content = [{"type": "tool_reference", "tool_name": tool.wire_name} for tool in loaded]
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
    if "earlier_thinking" in setup.refused:
        native = [block for block in native if block["type"] not in ("thinking", "redacted_thinking")]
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
            elif delta["type"] == "compaction_delta":
                self._blocks[event["index"]] |= {key: delta[key] for key in delta.keys() - {"type"}}
        elif kind == "content_block_start":
            return self._start(event["index"], event["content_block"])
        elif kind in ("message_start", "message_delta"):
            self._message |= event["message"] if kind == "message_start" else event["delta"]
            # Each count is a running total, and a later event may leave some out.
            usage = event.get("usage") or self._message.pop("usage", None) or {}
            self._usage |= {name: total for name, total in usage.items() if total is not None}
            blocks = enumerate(self._message.pop("content", None) or ())
            # Programmatic tool calling sends whole blocks here.
            return [delta for index, block in blocks for delta in self._start(("start", index), block)]
        elif kind == "message_stop":
            self.ended = True
        return ()

    def _start(self, index: Any, block: Json) -> Sequence[Delta]:
        self._blocks[index] = block
        if block["type"] in ("text", "thinking"):
            return self._add(index, block["type"], block.get(block["type"], ""))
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

    def note_usage(self, body: Json) -> None:
        if body.get("usage"):
            self._message, self._usage = body, body["usage"]

    def is_cut_off(self) -> bool:
        return bool(self._blocks) and not self._message.get("stop_reason")

    def charges(self) -> list[Charge]:
        usage, model = self._usage, self._message.get("model")
        # A container is billed by the hour, and inference in one region at a rate that is not listed.
        has_price = not self._message.get("container") and usage.get("inference_geo") != "us"
        tier = dearer_tier("speed", usage.get("speed"))
        # The counts at the top leave these steps out.
        steps = [step for step in usage.get("iterations") or () if step["type"] in _SEPARATE_STEPS]
        return [_charge(step, step.get("model") or model, has_price, tier) for step in (usage, *steps)]

    def whole(self, body: Json) -> Reply:
        self.note_usage(body)
        reason = body.get("stop_reason") or ""
        if reason == "schema_enforcement_failed":
            raise Fault("provider_error", f"stop_reason: {reason}")
        blocks = expect(list, body["content"])
        return Reply(
            text="".join([block["text"] for block in blocks if block["type"] == "text"]),
            thinking="".join([block["thinking"] for block in blocks if block["type"] == "thinking"]),
            calls=[
                (block.get("id"), block.get("name"), block.get("input"))
                for block in blocks
                if block["type"] == "tool_use"
            ],
            stop=_STOPS.get(reason, "done"),
            model=body.get("model"),
            native=blocks,
        )


def _charge(usage: Json, model: Any, has_price: bool, tier: dict[str, str] | None) -> Charge:
    cached, written = usage.get("cache_read_input_tokens"), usage.get("cache_creation_input_tokens")
    tokens = TokenUsage(
        count(usage.get("input_tokens"), cached, written),
        count(usage.get("output_tokens")),
        count(cached),
        count(written),
        count((usage.get("output_tokens_details") or {}).get("thinking_tokens")),
        has_price=has_price,
    )
    writes, hosted = usage.get("cache_creation"), usage.get("server_tool_use")
    extras = {
        "cache_write_1h_tokens": count(writes.get("ephemeral_1h_input_tokens")) if writes else None,
        "web_searches": count(hosted.get("web_search_requests")) if hosted else None,
    }
    return Charge(tokens, text_or_none(model), extras, tier)
