"""One run's side of the wire. Tools are encoded once for each offer, and each message once for each run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

from rejoinder_compiler.api import Offer
from rejoinder_compiler.emit.lowering import LoweredOffer, Profile, lower
from rejoinder_compiler.values.api import write_exactly

from ..messages import AssistantMessage, Message, ToolCall
from ..model import ModelRequest
from .codec import Codec, Setup
from .history import EncodedHistory
from .servers import Server, locate, seller_of
from .wire import Json, Reply, dumps, expect

_CREDENTIAL_WORDS = ("auth", "key", "token", "secret", "cookie")


class EncodedOffer:
    """An offer as one server is sent it."""

    def __init__(self, model: Codec, offer: Offer, server: Server) -> None:
        self.lowered: LoweredOffer = lower(
            offer, server.profile if model.strict else _relaxed(server.profile)
        )
        output = self.lowered.output
        self.tools = dumps(model.tools(self.lowered))[1:-1] if offer.tools else b""
        self.native_output = output if output and (output.strict or server.profile.relaxed_output) else None
        self.output_prompt = ""
        if output:
            schema = dumps(output.schema).decode()
            self.output_prompt = f"Give your final answer as JSON, and nothing else, in this schema: {schema}"


_encoded_offers: WeakKeyDictionary[Offer, dict[tuple[type, Server, bool], EncodedOffer]] = WeakKeyDictionary()


def _encoded_offer(model: Codec, offer: Offer, server: Server) -> EncodedOffer:
    by_server = _encoded_offers.get(offer) or _encoded_offers.setdefault(offer, {})
    key = (type(model), server, model.strict)
    if key not in by_server:
        by_server[key] = EncodedOffer(model, offer, server)
    return by_server[key]


@cache
def _relaxed(profile: Profile) -> Profile:
    return replace(profile, strict=None)


class Conversation:
    def __init__(self, model: Codec, request: ModelRequest) -> None:
        self.model = model
        endpoint = locate(model.server, model.base_url, model.api_key)
        server = endpoint.server
        settings: Json = {**model.settings, **request.settings}
        self._offer = offer = _encoded_offer(model, request.offer, server)
        self.setup = setup = Setup(
            model.name, endpoint, server, settings, request.on_delta is not None, offer.lowered
        )
        self.needs_separate_answer_request = bool(
            offer.tools and offer.native_output and not model.takes_schema_with_tools(server)
        )
        """Whether the tools and the answer's schema have to go in separate requests."""
        self._made_from = (request.offer, request.instructions, dict(request.settings))
        self._instructions = request.instructions
        self._extra_body: Mapping[str, Any] = settings.pop("extra_body", None) or {}
        extra_headers = settings.pop("extra_headers", None) or {}
        headers = {"content-type": "application/json", **endpoint.headers, **model.headers(setup)}
        self.headers = headers | {name.lower(): value for name, value in extra_headers.items()}
        url = endpoint.url + model.path(self.setup.streamed)
        self.url = f"{url}{'&' if '?' in url else '?'}{endpoint.query}" if endpoint.query else url
        self._heads: dict[bool, bytes] = {}
        self._history = EncodedHistory(model, setup)

    def serves(self, model: Codec, request: ModelRequest) -> bool:
        return (
            model is self.model
            and self._made_from == (request.offer, request.instructions, request.settings)
            and self.setup.streamed == (request.on_delta is not None)
        )

    def body(self, messages: Sequence[Message], answer_only: bool) -> bytes:
        self._history.update(messages)
        head = self._heads.get(answer_only) or self._heads.setdefault(answer_only, self._head(answer_only))
        with memoryview(self._history.data) as history:
            return b"".join((head, history[1:] if head.endswith(b"[") else history, b"]}"))

    def _head(self, answer_only: bool) -> bytes:
        """The request up to its open list of messages."""
        offer, instructions = self._offer, self._instructions
        output = offer.native_output if answer_only or not self.needs_separate_answer_request else None
        if offer.output_prompt and (output is None or self.setup.server.output != "schema"):
            instructions = f"{instructions}\n\n{offer.output_prompt}".lstrip()
        tools = b"" if answer_only else offer.tools
        fields = _merged(self.model.fields(self.setup, instructions, output, bool(tools)), self._extra_body)
        if hosted_tools := fields.pop("tools", None):
            tools = b",".join(filter(None, (tools, dumps(hosted_tools)[1:-1])))
        key = self.model.messages_key
        fields[key] = fields.pop(key, [])
        head = dumps(fields)[:-2]
        return b'{"tools":[%b],%b' % (tools, head[1:]) if tools else head

    def message(self, reply: Reply) -> AssistantMessage:
        output, model = self.setup.lowered.output, expect(str, reply.model or self.model.name)
        return AssistantMessage(
            text=reply.text,
            calls=tuple([self._call(*call) for call in reply.calls]),
            stop=reply.stop,
            usage=reply.usage,
            model=model,
            provider=seller_of(model) if self.setup.server.unknown else self.setup.server.provider,
            thinking=reply.thinking,
            media=tuple(reply.media),
            decoded=output.decoder.decode(reply.text) if output and not reply.calls else None,
            native={"origin": self.setup.origin, "turn": reply.native} if reply.native else None,
        )

    def _call(self, call_id: Any, name: Any, arguments: Any) -> ToolCall:
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else write_exactly(arguments)
        call_id, name = str(call_id or ""), expect(str, name or "")
        tool = self.setup.lowered.tool_called(name)
        if tool is None:
            return ToolCall(call_id, name, arguments)
        return ToolCall(call_id, tool.name, arguments, tool.decoder.decode(arguments))

    def secrets(self) -> list[str]:
        return [
            str(value).rpartition(" ")[2]
            for name, value in self.headers.items()
            if any(word in name for word in _CREDENTIAL_WORDS)
        ]


def _merged(fields: Json, extra: Mapping[str, Any]) -> Json:
    """Objects merge key by key, and `None` takes a field out."""
    for key, value in extra.items():
        if value is None:
            fields.pop(key, None)
        elif isinstance(value, Mapping) and isinstance(fields.get(key), dict):
            fields[key] = _merged(dict(fields[key]), value)
        else:
            fields[key] = value
    return fields
