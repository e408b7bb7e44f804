"""One run's side of the wire. Tools are encoded once for each offer, and each message once for each run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from rejoinder_compiler.emit.lowering import LoweredOffer
from rejoinder_compiler.values.api import write_exactly

from ..messages import AssistantMessage, Message, ToolCall
from ..model import ModelRequest
from .billing import Charge, total
from .choice import read_choice
from .codec import Codec, Setup, read_prompt_cache
from .errors import Feature
from .history import EncodedHistory
from .offers import encoded_offer
from .servers import locate, seller_of
from .wire import Json, Reply, dumps, expect, with_fields

_CREDENTIAL_WORDS = ("auth", "key", "token", "secret", "cookie")


class Conversation:
    def __init__(self, model: Codec, request: ModelRequest, refused: frozenset[Feature]) -> None:
        """`refused` is what the provider has refused in this run, and the requests are to do without."""
        self.model = model
        endpoint = locate(model.server, model.base_url, model.api_key, model.is_named, bool(model.token))
        server = endpoint.server
        settings: Json = {**model.settings, **request.settings}
        self.setting_names = list(settings)
        extra_body = settings.pop("extra_body", None) or {}
        extra_headers = settings.pop("extra_headers", None) or {}
        self._made_from = (request.offer, request.instructions, dict(request.settings))
        if request.offer.with_deferred and model.can_defer(server) and "deferred_tools" not in refused:
            request = replace(request, offer=request.offer.with_deferred)
        whole = request.offer.narrowed_from
        if (
            whole is None
            or whole.output_schema != request.offer.output_schema
            or "tools" in extra_body  # a list of allowed tools would have to name the hosted ones too
            or not model.can_withhold(server, refused)
        ):
            whole = request.offer
        self.offer = offer = encoded_offer(model, whole, server, refused)
        self.setup = setup = Setup(
            model.name,
            model.family,
            endpoint,
            server,
            settings,
            extra_body,
            request.on_delta is not None,
            offer.lowered,
            refused,
            is_one_off=not (offer.tools or request.is_stored or len(request.messages) > 1),
        )
        self._choose_tools(request)
        self._choose_caching()
        self.needs_separate_answer_request = bool(
            offer.tools and offer.native_output and not model.takes_schema_with_tools(server)
        )
        """Whether the tools and the answer's schema have to go in separate requests."""
        self._instructions = request.instructions
        self.headers = {"content-type": "application/json", **endpoint.headers, **model.headers(setup)}
        for name, value in extra_headers.items():
            name = name.lower()
            joins = name == "anthropic-beta" and name in self.headers
            self.headers[name] = f"{value},{self.headers[name]}" if joins else value
        url = endpoint.url + model.path(setup)
        self.url = f"{url}{'&' if '?' in url else '?'}{endpoint.query}" if endpoint.query else url
        self._heads: dict[bool, bytes] = {}
        self._history = EncodedHistory(model, setup)

    def _choose_tools(self, request: ModelRequest) -> None:
        model, setup, lowered = self.model, self.setup, self.setup.lowered
        if len(request.offer.tools) < len(lowered.tools):
            allowed = {tool.name for tool in request.offer.tools}
            setup.withheld = [tool.wire_name for tool in lowered.tools if tool.name not in allowed]
        if model.family.takes_tool_changes and model.can_withhold(setup.server, setup.refused):
            replies = (message for message in request.messages if message.role == "assistant")
            setup.sends_tool_changes = bool(setup.withheld) or any(
                "withheld" in setup.own_native(reply) for reply in replies
            )
        asked = setup.settings.pop("tool_choice", None)
        self.choice = self.words = None
        """The choice that a reply is checked against, and the words that ask for it."""
        # As a default of the model it would force a call on every turn.
        is_default = "tool_choice" not in request.settings
        asked = None if is_default and request.turn else asked
        self._is_for_first_turn = is_default and asked is not None
        if choice := read_choice(asked, request.offer, lowered):
            if "tool_choice" in setup.refused or (choice.mode == "required" and not model.can_force(setup)):
                self.choice, self.words = choice, choice.words
            else:
                setup.choice = choice
                # Servers of open models take the field, and may then ignore it.
                is_trusted = model.family.maker or (setup.server.enforces_choice and not setup.server.unknown)
                self.choice = None if is_trusted else choice

    def _choose_caching(self) -> None:
        setup = self.setup
        cache = read_prompt_cache(setup.settings.pop("prompt_cache", None))
        # With the user's own marks, ours could be too many, or in the wrong order of lifetimes.
        if "cache" in setup.refused or (setup.extra_body and b'"cache_control"' in dumps(setup.extra_body)):
            return
        setup.cache = cache
        if cache != "off" and self.model.takes_cache_control(setup.server):
            setup.cache_control = {"type": "ephemeral"} | ({"ttl": "1h"} if cache == "long" else {})

    def serves(self, model: Codec, request: ModelRequest) -> bool:
        return (
            model is self.model
            and self._made_from == (request.offer, request.instructions, request.settings)
            and self.setup.streamed == (request.on_delta is not None)
            and not self._is_for_first_turn
        )

    def body(self, messages: Sequence[Message], answer_only: bool = False, words: str = "") -> bytes:
        head = self._heads.get(answer_only) or self._heads.setdefault(answer_only, self._head(answer_only))
        return self._history.after(head, messages, words)

    def _head(self, answer_only: bool) -> bytes:
        """The request up to its open list of messages."""
        offer, setup, instructions = self.offer, self.setup, self._instructions
        output = offer.native_output if answer_only or not self.needs_separate_answer_request else None
        if offer.output_prompt and (output is None or setup.server.output != "schema"):
            instructions = f"{instructions}\n\n{offer.output_prompt}".lstrip()
        tools = b"" if answer_only else offer.tools
        if tools and not instructions and setup.cache_control and setup.server.protocol == "anthropic":
            # With no instructions to mark, the last tool ends what all runs share.
            tools = with_fields(tools, {"cache_control": setup.cache_control})
        fields = _merged(self.model.fields(setup, instructions, output, bool(tools)), setup.extra_body)
        if hosted_tools := fields.pop("tools", None):
            tools = b",".join(filter(None, (tools, dumps(hosted_tools)[1:-1])))
        key = self.model.messages_key
        fields[key] = fields.pop(key, [])
        head = dumps(fields)[:-2]
        return b'{"tools":[%b],%b' % (tools, head[1:]) if tools else head

    def message(self, reply: Reply, charges: Sequence[Charge], words: str) -> AssistantMessage:
        setup = self.setup
        output, model = setup.lowered.output, expect(str, reply.model or self.model.name)
        provider = self._provider_of(model)
        native = {"origin": setup.origin, "turn": reply.native} if reply.native else None
        if native and words:
            native["words"] = words
        if native and setup.sends_tool_changes and setup.withheld:
            native["withheld"] = list(setup.withheld)
        return AssistantMessage(
            text=reply.text,
            calls=tuple([decoded_call(setup.lowered, *call) for call in reply.calls]),
            stop=reply.stop,
            usage=total(charges, model, provider),
            model=model,
            provider=provider,
            thinking=reply.thinking,
            media=tuple(reply.media),
            decoded=output.decoder.decode(reply.text) if output and not reply.calls else None,
            native=native,
        )

    def billed(self, charges: Sequence[Charge]) -> AssistantMessage:
        model = charges[0].model or self.model.name
        provider = self._provider_of(model)
        return AssistantMessage(usage=total(charges, model, provider), model=model, provider=provider)

    def _provider_of(self, model: str) -> str:
        server = self.setup.server
        return seller_of(model) if server.is_elsewhere else server.provider


def decoded_call(lowered: LoweredOffer, call_id: Any, name: Any, arguments: Any) -> ToolCall:
    if not isinstance(arguments, str):
        arguments = "" if arguments is None else write_exactly(arguments)
    call_id, name = str(call_id or ""), expect(str, name or "")
    tool = lowered.tool_called(name)
    if tool is None:
        return ToolCall(call_id, name, arguments)
    return ToolCall(call_id, tool.name, arguments, tool.decoder.decode(arguments))


def secrets_in(headers: Mapping[str, str]) -> list[str]:
    return [
        str(value).rpartition(" ")[2]
        for name, value in headers.items()
        if any(word in name for word in _CREDENTIAL_WORDS)
    ]


def _merged(fields: Json, extra: Mapping[str, Any]) -> Json:
    """Objects merge key by key, `include` adds to ours, and `None` takes a field out."""
    for key, value in extra.items():
        if value is None:
            fields.pop(key, None)
        elif isinstance(value, Mapping) and isinstance(fields.get(key), dict):
            fields[key] = _merged(dict(fields[key]), value)
        elif key == "include" and isinstance(fields.get(key), list):
            fields[key] = list(dict.fromkeys([*fields[key], *value]))
        else:
            fields[key] = value
    return fields
