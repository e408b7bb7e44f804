"""What every provider shares. A subclass is a codec: it shapes requests and reads replies, with no I/O."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, ClassVar

from rejoinder_compiler.emit.lowering import Lowered, LoweredOffer

from ..messages import AssistantMessage, Message
from ..model import ModelError, ModelRequest, ModelSettings, OnDelta
from .answers import ProseGate, Unwrapper, is_meant_as_json
from .conversation import Conversation
from .servers import Server, server_named
from .wire import Json, Reader


class HttpModel(ABC):
    default_server: ClassVar[str]
    messages_key: ClassVar[str]

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        server: str | None = None,
        settings: ModelSettings | None = None,
        strict: bool = True,
        timeout: float = 600,
        max_retries: int = 2,
        max_reply_bytes: int = 64 * 2**20,
    ) -> None:
        """
        Args:
            name: The model's name at the provider.
            base_url: Where to send requests. A key from the environment is not sent there.
            api_key: By default, the one in the provider's environment variable.
            server: Which server speaks the protocol, as in a model string: "ollama", "groq" and so on.
            settings: Defaults, which an agent's own settings override.
            strict: Whether to have the provider enforce schemas. They are checked locally either way.
            timeout: How many seconds the server may stay silent.
            max_retries: How often to send a request again after a passing failure.
            max_reply_bytes: The size past which a reply is refused.
        """
        self.server = server_named(server or self.default_server)
        if server and self.server.protocol != server_named(self.default_server).protocol:
            raise ValueError(
                f"{server!r} does not speak {type(self).__name__}; use the string '{server}:{name}'"
            )
        self.name = name
        self.base_url = None if base_url is None else str(base_url)
        self.api_key = api_key and api_key.strip()
        self.settings: ModelSettings = settings or {}
        self.strict = strict
        self.timeout = timeout
        self.max_retries = max_retries
        self.max_reply_bytes = max_reply_bytes

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    async def complete(self, request: ModelRequest) -> AssistantMessage:
        conversation: Conversation | None = request.scratch.get(__name__)
        if conversation is None or not conversation.serves(self, request):
            conversation = request.scratch[__name__] = Conversation(self, request)
        output = conversation.lowered.output
        unwrapper = None
        if request.on_delta is not None and output and output.decoder.wrapper:
            unwrapper = Unwrapper(request.on_delta)
        ask = _ask_apart if conversation.answers_apart else _ask
        message = await ask(conversation, request, unwrapper or request.on_delta)
        if unwrapper:
            await unwrapper.flush()
        return message

    def takes_schema_with_tools(self, server: Server) -> bool:
        return server.schema_with_tools

    def headers(self, conversation: Conversation) -> dict[str, str]:
        key = conversation.endpoint.key
        return {"authorization": f"Bearer {key}"} if key else {}

    @abstractmethod
    def path(self, streamed: bool) -> str: ...

    @abstractmethod
    def tools(self, offer: LoweredOffer) -> list[Json]: ...

    @abstractmethod
    def fields(
        self, conversation: Conversation, instructions: str, output: Lowered | None, has_tools: bool
    ) -> Json:
        """The request without its tools and messages."""

    @abstractmethod
    def encode(self, messages: Sequence[Message], conversation: Conversation) -> list[Json]:
        """The messages that are new. A turn's results always come together."""

    @abstractmethod
    def reader(self, conversation: Conversation) -> Reader: ...

    def renamed(self, settings: Mapping[str, Any], names: Mapping[str, str]) -> Json:
        """The settings under their wire names. One that cannot be honoured is refused, never dropped."""
        fields = {}
        for setting, value in settings.items():
            if value is None:
                continue
            if setting not in names:
                raise ModelError(
                    "bad_request",
                    f"{type(self).__name__} has no setting `{setting}`. Use one of {', '.join(names)},"
                    " or put the provider's own field in `extra_body`.",
                )
            fields[names[setting]] = value
        return fields


async def _ask(
    conversation: Conversation, request: ModelRequest, on_delta: OnDelta | None, answer_only: bool = False
) -> AssistantMessage:
    return await _send()(conversation, conversation.body(request.messages, answer_only), on_delta)


@cache
def _send() -> Callable[[Conversation, bytes, OnDelta | None], Awaitable[AssistantMessage]]:
    # aiohttp is slow to import, and compiling an agent that names a model does not need it.
    from .transport import send

    return send


async def _ask_apart(
    conversation: Conversation, request: ModelRequest, on_delta: OnDelta | None
) -> AssistantMessage:
    """Offers the tools with no schema, and enforces the schema once the model has stopped calling them."""
    if _is_correction(request):
        return await _ask(conversation, request, on_delta, answer_only=True)
    gate = None if on_delta is None else ProseGate(on_delta)
    reply = await _ask(conversation, request, gate)
    if not reply.calls and reply.stop == "done" and not is_meant_as_json(reply.text):
        return replace(reply, stop="draft")
    if gate:
        await gate.flush()
    return reply


def _is_correction(request: ModelRequest) -> bool:
    """Whether this run's last reply was an answer, which the loop has sent back: a draft, or invalid."""
    if request.turn == 0 or len(request.messages) < 2:
        return False
    answer, last = request.messages[-2:]
    return answer.role == "assistant" and last.role == "user"
