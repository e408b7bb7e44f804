"""Gemini's generateContent protocol."""

import base64
import re
from collections.abc import Sequence
from itertools import groupby
from typing import Any
from urllib.parse import quote

from rejoinder_compiler.emit.lowering import Lowered, LoweredOffer
from rejoinder_compiler.values.api import read_exactly

from ..messages import AssistantMessage, Media, Message, StopReason, TokenUsage
from .base import HttpModel
from .codec import Setup
from .errors import Fault
from .servers import Server
from .wire import Delta, Json, Reader, Reply, as_object, count, expect

_SETTINGS = {
    "temperature": "temperature",
    "top_p": "topP",
    "max_output_tokens": "maxOutputTokens",
    "stop": "stopSequences",
    "seed": "seed",
    "reasoning_effort": "effort",
    "thinking_budget": "budget",
}
_FILTERED = re.compile(r"SAFETY|RECITATION|BLOCKLIST|PROHIBITED_CONTENT|SPII|MODEL_ARMOR|LANGUAGE")
_BEFORE_GEMINI_3 = re.compile(r"gemini-[12]\b")
_FOREIGN_SIGNATURE = "skip_thought_signature_validator"


class Gemini(HttpModel):
    """A model of the Gemini API."""

    default_server = "gemini"
    messages_key = "contents"

    def path(self, streamed: bool) -> str:
        name = quote(self.name.removeprefix("models/"), safe="")
        return f"/models/{name}:{'streamGenerateContent?alt=sse' if streamed else 'generateContent'}"

    def headers(self, setup: Setup) -> dict[str, str]:
        key = setup.endpoint.key
        return {"x-goog-api-key": key} if key else {}

    def takes_schema_with_tools(self, server: Server) -> bool:
        return not _BEFORE_GEMINI_3.search(self.name)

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
        effort, budget = config.pop("effort", None), config.pop("budget", None)
        if isinstance(config.get("stopSequences"), str):
            config["stopSequences"] = [config["stopSequences"]]
        if budget == 0 or effort == "none":
            config["thinkingConfig"] = {"thinkingBudget": 0}
        elif budget or effort:
            amount = {"thinkingBudget": budget} if budget else {"thinkingLevel": effort.upper()}
            config["thinkingConfig"] = {**amount, "includeThoughts": True}
        if output:
            config |= {"responseMimeType": "application/json", "responseJsonSchema": output.schema}
        fields: Json = {"generationConfig": config}
        if instructions:
            fields["systemInstruction"] = {"parts": [{"text": instructions}]}
        return fields

    def encode(self, messages: Sequence[Message], setup: Setup) -> list[Json]:
        items = []
        unnumbered: set[str] = set()
        for role, group in groupby(messages, key=lambda message: message.role):
            if parts := [part for message in group for part in _parts(message, setup, unnumbered)]:
                items.append({"role": "model" if role == "assistant" else "user", "parts": parts})
        return items

    def reader(self, setup: Setup) -> Reader:
        return _Reader()


def _parts(message: Message, setup: Setup, unnumbered: set[str]) -> list[Json]:
    """`unnumbered` gathers the calls that Gemini gave no id. They go back with none, as do their results."""
    if message.role == "user":
        return [_part(part) for part in message.parts]
    if message.role == "assistant":
        return _assistant(message, setup, unnumbered)
    name = setup.lowered.wire_name(message.name)
    response = {"error" if message.is_error else "output": message.content}
    number = {} if message.call_id in unnumbered else {"id": message.call_id}
    return [{"functionResponse": {**number, "name": name, "response": response}}]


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
    # Gemini 3 refuses a call with no signature, which is how other providers and its elders write them.
    by_elder = _BEFORE_GEMINI_3.search(message.model or "")
    if calls and (native is None or (by_elder and not _BEFORE_GEMINI_3.search(setup.model_name))):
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

    def parse(self, data: bytes) -> Any:
        return read_exactly(data)

    def whole(self, body: Json) -> Reply:
        self.feed(body)
        if not (self._parts or self._ending or self._blocked):
            raise ValueError("no candidate")
        return self._reply()

    def feed(self, event: Json) -> Sequence[Delta]:
        self._usage = event.get("usageMetadata") or self._usage
        self._model = event.get("modelVersion") or self._model
        if not (candidates := event.get("candidates")):
            self._blocked |= bool((event.get("promptFeedback") or {}).get("blockReason"))
            return ()
        candidate = candidates[0]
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
        parts, usage = _joined(self._parts), self._usage
        calls = [part["functionCall"] for part in parts if "functionCall" in part]
        blobs = [part["inlineData"] for part in parts if "inlineData" in part and not part.get("thought")]
        return Reply(
            text="".join([part.get("text", "") for part in parts if not part.get("thought")]),
            thinking="".join([part.get("text", "") for part in parts if part.get("thought")]),
            calls=[(call.get("id"), call.get("name"), call.get("args")) for call in calls],
            stop=self._stop(),
            usage=TokenUsage(
                input_tokens=count(usage.get("promptTokenCount"), usage.get("toolUsePromptTokenCount")),
                output_tokens=count(usage.get("candidatesTokenCount"), usage.get("thoughtsTokenCount")),
                cached_tokens=count(usage.get("cachedContentTokenCount")),
                reasoning_tokens=count(usage.get("thoughtsTokenCount")),
            ),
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
        if reason == "MAX_TOKENS":
            return "truncated"
        if reason != "STOP":
            raise Fault("provider_error", f"finishReason: {reason} {self._ending.get('finishMessage', '')}")
        return "done"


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
