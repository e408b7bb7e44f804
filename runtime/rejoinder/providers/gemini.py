"""Gemini's generateContent protocol."""

import base64
import re
from collections.abc import Sequence
from itertools import groupby
from typing import Any
from urllib.parse import quote

from rejoinder_compiler.emit.lowering import Lowered, LoweredOffer
from rejoinder_compiler.values.api import read_exactly

from ..messages import AssistantMessage, Media, Message, StopReason, TokenUsage, ToolResult
from .base import HttpModel
from .billing import Charge
from .codec import Setup
from .errors import Fault
from .families import family_of
from .servers import Server
from .wire import Delta, Json, Reader, Reply, as_object, count, dearer_tier, expect, text_or_none

_SETTINGS = {
    "temperature": "temperature",
    "top_p": "topP",
    "max_output_tokens": "maxOutputTokens",
    "stop": "stopSequences",
    "seed": "seed",
    "reasoning_effort": None,
    "thinking_budget": None,
}
_FILTERED = re.compile(r"SAFETY|RECITATION|BLOCKLIST|PROHIBITED_CONTENT|SPII|MODEL_ARMOR|LANGUAGE|ESCALATION")
_MEDIA_IN_RESULTS = ("image/png", "image/jpeg", "image/webp", "application/pdf")
_FOREIGN_SIGNATURE = "skip_thought_signature_validator"


class Gemini(HttpModel):
    """A model of the Gemini API."""

    default_server = "gemini"
    messages_key = "contents"

    def path(self, setup: Setup) -> str:
        name = quote(self.name.removeprefix("models/"), safe="")
        return f"/models/{name}:{'streamGenerateContent?alt=sse' if setup.streamed else 'generateContent'}"

    def takes_schema_with_tools(self, server: Server) -> bool:
        return self.family.takes_schema_with_tools

    def tools(self, offer: LoweredOffer) -> list[Json]:
        declarations = [
            {"name": tool.wire_name, "description": tool.description, "parametersJsonSchema": tool.schema}
            for tool in offer.tools
        ]
        return [{"functionDeclarations": declarations}]

    def fields(self, setup: Setup, instructions: str, output: Lowered | None, has_tools: bool) -> Json:
        settings = dict(setup.settings)
        if settings.get("parallel_tool_calls"):
            del settings["parallel_tool_calls"]
        config = self.renamed(settings, _SETTINGS)
        effort, budget = setup.thinking()
        if isinstance(config.get("stopSequences"), str):
            config["stopSequences"] = [config["stopSequences"]]
        if budget == 0:
            config["thinkingConfig"] = {"thinkingBudget": 0}
        elif budget or effort:
            amount = {"thinkingBudget": budget} if budget else {"thinkingLevel": str(effort).upper()}
            config["thinkingConfig"] = {**amount, "includeThoughts": True}
        if output:
            config |= {"responseMimeType": "application/json", "responseJsonSchema": output.schema}
        fields: Json = {"generationConfig": config}
        if has_tools and (setup.choice or setup.withheld):
            fields["toolConfig"] = {"functionCallingConfig": _calling_config(setup)}
        if instructions:
            fields["systemInstruction"] = {"parts": [{"text": instructions}]}
        return fields

    def encode(self, messages: Sequence[Message], setup: Setup) -> list[Json]:
        items = []
        unnumbered: set[str] = set()
        for role, grouped in groupby(messages, key=lambda message: message.role):
            group = list(grouped)
            parts = [part for message in group for part in _parts(message, setup, unnumbered)]
            # A turn of results may hold nothing else.
            later = [part for each in group if each.role == "tool" for part in _later_parts(each, setup)]
            side = "model" if role == "assistant" else "user"
            items += [{"role": side, "parts": content} for content in (parts, later) if content]
        return items

    def reader(self, setup: Setup) -> Reader:
        return _Reader()


def _calling_config(setup: Setup) -> Json:
    choice = setup.choice
    names = [choice.wire_name] if choice and choice.name else setup.allowed
    if not names or (choice and choice.mode == "none"):
        return {"mode": "NONE"}
    config: Json = {"mode": "ANY" if choice else "VALIDATED"}
    return config | {"allowedFunctionNames": names} if setup.withheld or (choice and choice.name) else config


def _parts(message: Message, setup: Setup, unnumbered: set[str]) -> list[Json]:
    """`unnumbered` gathers the calls that Gemini gave no id. They go back with none, as do their results."""
    if message.role == "user":
        return [_part(part) for part in message.parts]
    if message.role == "assistant":
        return _assistant(message, setup, unnumbered)
    name = setup.lowered.wire_name(message.name)
    text, media = setup.shown(message)
    number = {} if message.call_id in unnumbered else {"id": message.call_id}
    result: Json = {**number, "name": name, "response": {"error" if message.is_error else "output": text}}
    if inside := [_part(each) for each in media if _fits_in_result(each, setup)]:
        result["parts"] = inside
    return [{"functionResponse": result}]


def _fits_in_result(media: Media, setup: Setup) -> bool:
    return setup.family.takes_media_in_results and media.media_type in _MEDIA_IN_RESULTS and not media.url


def _later_parts(result: ToolResult, setup: Setup) -> list[Json]:
    media = [each for each in setup.shown(result)[1] if not _fits_in_result(each, setup)]
    return [_part(setup.caption(result)), *map(_part, media)] if media else []


def _part(part: str | Media) -> Json:
    if isinstance(part, str):
        return {"text": part}
    if part.url:
        return {"fileData": {"mimeType": part.media_type, "fileUri": part.url}}
    return {"inlineData": {"mimeType": part.media_type, "data": part.as_base64()}}


def _assistant(message: AssistantMessage, setup: Setup, unnumbered: set[str]) -> list[Json]:
    native = setup.native_turn(message)
    if native is None:
        parts: list[Json] = [{"text": message.text}] if message.text else []
        parts += [{"functionCall": {"id": call.id}} for call in message.calls]
    else:
        parts = [dict(part) for part in native]
    calls = [part for part in parts if "functionCall" in part]
    for part, call in zip(calls, message.calls, strict=False):
        if not part["functionCall"].get("id"):
            unnumbered.add(call.id)
        number = {} if call.id in unnumbered else {"id": call.id}
        name = setup.lowered.wire_name(call.name)
        part["functionCall"] = {**number, "name": name, "args": as_object(call.arguments) or {}}
    # Gemini 3 refuses a call with no signature, which is how other providers and Gemini 2 write them.
    if calls and (
        native is None or (setup.family.signs_calls and not family_of(message.model or "").signs_calls)
    ):
        calls[0].setdefault("thoughtSignature", _FOREIGN_SIGNATURE)
    return parts


class _Reader(Reader):
    """A whole reply is read as a stream's only event."""

    def __init__(self) -> None:
        self._parts: list[Json] = []
        self._ending: Json = {}
        self._blocked = False
        self._usage: Json = {}
        self._model: Any = None
        self._searches: set[str] = set()
        self._earlier: list[Json] = []
        self._continuation: Any = None

    def parse(self, data: bytes) -> Any:
        return read_exactly(data)

    def whole(self, body: Json) -> Reply:
        self.feed(body)
        if not (self._parts or self._ending or self._blocked):
            raise ValueError("no candidate")
        return self._reply()

    def go_on_from(self, reply: Reply) -> None:
        self._earlier = reply.native

    def note_usage(self, body: Json) -> None:
        self._usage = body.get("usageMetadata") or self._usage
        self._model = body.get("modelVersion") or self._model

    def is_cut_off(self) -> bool:
        return bool(self._parts) and not self._ending

    def charges(self) -> list[Charge]:
        usage = self._usage
        images = _of_modality(usage.get("candidatesTokensDetails"), "IMAGE")
        tokens = TokenUsage(
            input_tokens=count(usage.get("promptTokenCount"), usage.get("toolUsePromptTokenCount")),
            output_tokens=count(usage.get("candidatesTokenCount"), usage.get("thoughtsTokenCount")),
            cached_tokens=count(usage.get("cachedContentTokenCount")),
            reasoning_tokens=count(usage.get("thoughtsTokenCount")),
            has_price=bool(images) or not any("inlineData" in part for part in self._parts),
        )
        extras = {
            "web_searches": len(self._searches),
            "output_image_tokens": images,
            "input_audio_tokens": _of_modality(usage.get("promptTokensDetails"), "AUDIO"),
        }
        tier = dearer_tier("service_tier", usage.get("serviceTier"))
        return [Charge(tokens, text_or_none(self._model), extras, tier)]

    def feed(self, event: Json) -> Sequence[Delta]:
        self.note_usage(event)
        if not (candidates := event.get("candidates")):
            self._blocked |= bool((event.get("promptFeedback") or {}).get("blockReason"))
            return ()
        candidate = candidates[0]
        self._continuation = candidate.get("continuationToken") or self._continuation
        if grounding := candidate.get("groundingMetadata"):
            self._searches.update(grounding.get("webSearchQueries") or ())
        if candidate.get("finishReason"):
            self._ending = candidate
        deltas: list[Delta] = []
        for part in (candidate.get("content") or {}).get("parts") or ():
            self._parts.append(part)
            if text := expect(str, part.get("text", "")):
                deltas.append(("thinking" if part.get("thought") else "text", text))
        return deltas

    def finish(self) -> Reply | None:
        return self._reply() if self._ending or self._blocked else None

    def _reply(self) -> Reply:
        parts = _joined(self._earlier + self._parts)
        goes_on = self._continuation and self._ending.get("finishReason") == "CONTINUATION"
        calls = [part["functionCall"] for part in parts if "functionCall" in part]
        blobs = [part["inlineData"] for part in parts if "inlineData" in part and not part.get("thought")]
        return Reply(
            text="".join([part.get("text", "") for part in parts if not part.get("thought")]),
            thinking="".join([part.get("text", "") for part in parts if part.get("thought")]),
            calls=[(call.get("id"), call.get("name"), call.get("args")) for call in calls],
            stop=self._stop(),
            continuation={"continuationToken": self._continuation} if goes_on else None,
            model=self._model,
            native=parts,
            media=[
                Media(media_type=expect(str, blob["mimeType"]), data=_bytes(blob["data"])) for blob in blobs
            ],
        )

    def _stop(self) -> StopReason:
        reason = self._ending.get("finishReason", "STOP")
        if self._blocked or _FILTERED.search(reason):
            return "filtered"
        if reason in ("MAX_TOKENS", "CONTINUATION"):
            return "truncated"
        if reason == "PUP_LIMITED_DISABLED":
            advice = "{server} has limited or disabled this account under its use policy."
            raise Fault("authentication", f"finishReason: {reason}", advice=advice)
        if reason != "STOP":
            raise Fault("provider_error", f"finishReason: {reason} {self._ending.get('finishMessage', '')}")
        return "done"


def _of_modality(details: Any, modality: str) -> int | None:
    return count(*(each.get("tokenCount") for each in details or () if each.get("modality") == modality))


def _bytes(data: str) -> bytes:
    """Google writes base64 in either alphabet."""
    return base64.b64decode(data.replace("-", "+").replace("_", "/"))


def _joined(parts: list[Json]) -> list[Json]:
    """Joins streamed text. A part that carries a signature must stay as it came."""
    joined: list[Json] = []
    for (plain, thought), group in groupby(
        parts, key=lambda part: (part.keys() <= {"text", "thought"}, part.get("thought"))
    ):
        if not plain:
            joined += group
        elif text := "".join([part.get("text", "") for part in group]):
            joined.append({"text": text, "thought": True} if thought else {"text": text})
    return joined
