"""Any other provider, through pydantic-ai's models. It needs the `pydantic-ai` extra."""

from collections.abc import Awaitable
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from pydantic import TypeAdapter
from pydantic_ai import direct, exceptions, messages, models, output, tools

from rejoinder_compiler.api import Offer
from rejoinder_compiler.emit.lowering import LoweredOffer, lower, profiles

from ..messages import AssistantMessage, Media, Message, StopReason, TokenUsage, valid_arguments
from ..model import ModelError, ModelFailureKind, ModelRequest, OnDelta
from .answers import ask_for_output, schema_in_words
from .billing import Charge, of_failed_attempt, total
from .choice import ToolChoice, ask_and_check, read_choice
from .codec import SHOWN_MEDIA, read_prompt_cache
from .conversation import decoded_call
from .errors import advice_for
from .wire import Json

_ORIGIN = "pydantic-ai"
_RESPONSE = TypeAdapter(
    list[messages.ModelResponse], config={"ser_json_bytes": "base64", "val_json_bytes": "base64"}
)
_RENAMED = {
    "max_output_tokens": "max_tokens",
    "stop": "stop_sequences",
    "reasoning_effort": "thinking",
    "prompt_cache": "cache",
}
_KEPT = ("temperature", "top_p", "seed", "parallel_tool_calls", "extra_body", "extra_headers")
_CACHE = {"default": True, "long": "12h", "off": False}
_STOPS: dict[str | None, StopReason] = {"length": "truncated", "content_filter": "filtered"}
_KINDS: tuple[tuple[type[Exception], ModelFailureKind], ...] = (
    (exceptions.ModelQuotaExceededError, "quota"),
    (exceptions.ModelRateLimitError, "rate_limit"),
    (exceptions.ModelUnavailableError, "overloaded"),
    (exceptions.ModelTimeoutError, "model_timeout"),
    (exceptions.ModelConnectionError, "connection"),
    (exceptions.ModelContextWindowExceededError, "context_length"),
    (exceptions.ModelAuthenticationError, "authentication"),
    (exceptions.ModelNotFoundError, "unknown_model"),
    (exceptions.ContentFilterError, "filtered"),
    (exceptions.ModelRequestRejectedError, "bad_request"),
    (exceptions.UserError, "bad_request"),
    (Exception, "provider_error"),
)

_lowered: WeakKeyDictionary[Offer, LoweredOffer] = WeakKeyDictionary()


class PydanticAI:
    """A pydantic-ai model, or its name. Its keys, address, timeouts and retries are set on that model."""

    def __init__(self, model: models.Model | str) -> None:
        self.model = model

    async def complete(self, request: ModelRequest) -> AssistantMessage:
        exchange = None
        try:
            if not isinstance(self.model, str):
                return await (exchange := _Exchange(self.model, request)).run()
            # A model's connections belong to one event loop, and a string is shared by all of them.
            async with models.infer_model(self.model) as model:
                return await (exchange := _Exchange(model, request)).run()
        except (ModelError, exceptions.AgentRunError, exceptions.UserError) as raised:
            error = raised if isinstance(raised, ModelError) else self._as_error(raised)
            error.billed = exchange.billed() if exchange and exchange.charges else None
            raise error from raised.__cause__

    def _as_error(self, raised: Exception) -> ModelError:
        kind = next(kind for cause, kind in _KINDS if isinstance(raised, cause))
        name = self.model if isinstance(self.model, str) else self.model.model_name
        return ModelError(kind, advice_for(kind, "The provider", name), str(raised)[:2000])


class _Exchange:
    """One reply, which may take two requests if the first ignores `tool_choice`."""

    def __init__(self, model: models.Model, request: ModelRequest) -> None:
        self._model, self._request, offer = model, request, request.offer
        self._lowered = _lowered.get(offer) or _lowered.setdefault(offer, lower(offer, profiles.COMPATIBLE))
        self._takes_schema = bool(self._lowered.output and model.profile.get("supports_json_schema_output"))
        self._settings = _settings(model, request)
        self._provider = model.system
        self.charges: list[Charge] = []

    async def run(self) -> AssistantMessage:
        request, lowered = self._request, self._lowered

        def ask(on_delta: OnDelta | None, words: str) -> Awaitable[AssistantMessage]:
            def send(on_delta: OnDelta | None, answer_only: bool) -> Awaitable[AssistantMessage]:
                return self._send(on_delta, answer_only or not lowered.tools, words)

            separately = self._takes_schema and bool(lowered.tools)
            return ask_for_output(send, request, lowered.output, separately, on_delta)

        choice = read_choice(request.settings.get("tool_choice"), request.offer, lowered)
        if choice is None:
            return await ask(request.on_delta, "")
        return await ask_and_check(ask, choice, "" if self._force(choice) else choice.words, request.on_delta)

    def _force(self, choice: ToolChoice) -> bool:
        if choice.mode == "required" and not self._model.profile.get("supports_forced_tool_choice", True):
            return False
        self._settings["tool_choice"] = [choice.wire_name] if choice.name else choice.mode
        return True

    async def _send(self, on_delta: OnDelta | None, answer_only: bool, words: str) -> AssistantMessage:
        history = self._history(words)
        options: Json = {
            "model_settings": self._settings,
            "model_request_parameters": self._parameters(answer_only),
        }
        if on_delta is None:
            return self._message(await direct.model_request(self._model, history, **options))
        async with direct.model_request_stream(self._model, history, **options) as stream:
            try:
                async for event in stream:
                    await _pass_on(event, on_delta)
            except Exception:
                self.charges += of_failed_attempt([_charge(stream.get())], bool(stream.get().parts))
                raise
        return self._message(stream.get())

    def _parameters(self, answer_only: bool) -> models.ModelRequestParameters:
        answer, instructions = self._lowered.output, [self._request.instructions]
        instructions += [schema_in_words(answer)] if answer else []
        parameters = models.ModelRequestParameters(
            function_tools=[
                tools.ToolDefinition(
                    name=tool.wire_name, description=tool.description, parameters_json_schema=tool.schema
                )
                for tool in (() if answer_only else self._lowered.tools)
            ],
            instruction_parts=[messages.InstructionPart(text) for text in instructions if text],
        )
        if answer and answer_only and self._takes_schema:
            schema = output.OutputObjectDefinition(answer.schema, answer.wire_name)
            return replace(parameters, output_mode="native", output_object=schema)
        return parameters

    def _history(self, words: str) -> list[messages.ModelMessage]:
        history: list[messages.ModelMessage] = []
        parts: list[messages.ModelRequestPart] = []
        for message in self._request.messages:
            if message.role == "assistant":
                history += [messages.ModelRequest(parts)] if parts else []
                history.append(self._response(message))
                parts = []
            else:
                parts.append(self._request_part(message))
        parts += [messages.UserPromptPart(words)] if words else []
        return [*history, messages.ModelRequest(parts)] if parts else history

    def _request_part(self, message: Message) -> messages.ModelRequestPart:
        if message.role == "tool":
            files = [_content(media) for media in message.media if media.media_type in SHOWN_MEDIA]
            return messages.ToolReturnPart(
                self._lowered.wire_name(message.name),
                [message.content, *files] if files else message.content,
                message.call_id,
                outcome="failed" if message.is_error else "success",
            )
        assert message.role == "user"
        content = [*map(_content, message.parts)]
        return messages.UserPromptPart(content[0] if [*map(type, content)] == [str] else content)

    def _response(self, message: AssistantMessage) -> messages.ModelResponse:
        calls = (
            {
                "tool_name": self._lowered.wire_name(call.name),
                "args": valid_arguments(call.arguments),
                "tool_call_id": call.id,
            }
            for call in message.calls
        )
        if not (isinstance(message.native, dict) and message.native.get("origin") == _ORIGIN):
            text = [messages.TextPart(message.text)] if message.text else []
            return messages.ModelResponse([*text, *(messages.ToolCallPart(**call) for call in calls)])  # type: ignore[arg-type]
        [response] = _RESPONSE.validate_json(message.native["turn"])
        parts = [
            replace(part, **next(calls)) if isinstance(part, messages.ToolCallPart) else part  # type: ignore[arg-type]
            for part in response.parts
        ]
        return replace(response, parts=parts)

    def _message(self, response: messages.ModelResponse) -> AssistantMessage:
        self._provider = response.pricing_provider or response.provider_name or self._provider
        if response.finish_reason == "error" or (
            response.state == "incomplete" and not response.finish_reason
        ):
            self.charges += of_failed_attempt([_charge(response)], is_cut_off=response.state == "incomplete")
            raise exceptions.UnexpectedModelBehavior("the reply broke off")
        self.charges.append(_charge(response))
        text = "".join(part.content for part in response.parts if isinstance(part, messages.TextPart))
        calls = [
            decoded_call(self._lowered, call.tool_call_id, call.tool_name, call.args)
            for call in response.tool_calls
        ]
        answer = self._lowered.output
        return replace(
            self.billed(),
            text=text,
            calls=tuple(calls),
            stop="continue" if response.state == "suspended" else _STOPS.get(response.finish_reason, "done"),
            thinking=response.thinking or "",
            media=tuple(Media(media_type=file.media_type, data=file.data) for file in response.files),
            decoded=answer.decoder.decode(text) if answer and not calls else None,
            native={"origin": _ORIGIN, "turn": _RESPONSE.dump_json([response]).decode()},
        )

    def billed(self) -> AssistantMessage:
        name = self.charges[-1].model or self._model.model_name
        return AssistantMessage(
            usage=total(self.charges, name, self._provider), model=name, provider=self._provider
        )


def _settings(model: models.Model, request: ModelRequest) -> Json:
    """A setting that the model would ignore is refused."""
    settings: Json = {} if "cache" in (model.settings or {}) else {"cache": True}
    for setting, value in request.settings.items():
        name = _RENAMED.get(setting, setting)
        if value is None or setting == "tool_choice":
            continue
        if (setting not in _RENAMED and setting not in _KEPT) or name in model.unsupported_settings:
            raise ModelError(
                "bad_request", f"pydantic-ai's {type(model).__name__} has no setting `{setting}`."
            )
        settings[name] = _setting_value(setting, value)
    return settings


def _setting_value(setting: str, value: Any) -> Any:
    if setting == "prompt_cache":
        return _CACHE[read_prompt_cache(value)]
    if setting == "stop":
        return [value] if isinstance(value, str) else list(value)
    return False if (setting, value) == ("reasoning_effort", "none") else value


def _content(part: str | Media) -> Any:
    if isinstance(part, str):
        return part
    if part.url is None:
        return messages.BinaryContent(part.data or b"", media_type=part.media_type)
    return (messages.ImageUrl if part.is_image else messages.DocumentUrl)(
        part.url, media_type=part.media_type
    )


async def _pass_on(event: messages.ModelResponseStreamEvent, on_delta: OnDelta) -> None:
    match event:
        case messages.PartStartEvent(part=messages.TextPart(content=text)) if text:
            await on_delta("text", text)
        case messages.PartDeltaEvent(delta=messages.TextPartDelta(content_delta=text)) if text:
            await on_delta("text", text)
        case messages.PartStartEvent(part=messages.ThinkingPart(content=thought)) if thought:
            await on_delta("thinking", thought)
        case messages.PartDeltaEvent(delta=messages.ThinkingPartDelta(content_delta=str(thought))) if thought:
            await on_delta("thinking", thought)


def _charge(response: messages.ModelResponse) -> Charge:
    usage = response.usage
    if usage.unmeasured_requests:
        return Charge(TokenUsage(), response.model_name)
    tokens = TokenUsage(
        usage.input_tokens,
        usage.output_tokens,
        usage.cache_read_tokens,
        usage.cache_write_tokens,
        usage.output_reasoning_tokens,
        None if usage.cost is None else float(usage.cost),
        has_price=not (response.files or response.native_tool_calls or response.failed_attempts),
    )
    extras = {
        "cache_write_1h_tokens": usage.cache_write_1h_tokens,
        "input_audio_tokens": usage.input_audio_tokens,
    }
    return Charge(tokens, response.model_name, extras)
