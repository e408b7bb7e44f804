"""What each protocol implements, and what it is told about the conversation that it encodes."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from rejoinder_compiler.emit.lowering import Lowered, LoweredOffer

from ..messages import AssistantMessage, Message
from ..model import ModelError, ModelSettings
from .servers import Endpoint, Server, server_named
from .wire import Json, Reader


@dataclass(slots=True)
class Setup:
    """What holds for all the requests of a conversation."""

    model_name: str
    endpoint: Endpoint
    server: Server
    settings: Json
    streamed: bool
    lowered: LoweredOffer

    @property
    def origin(self) -> str:
        return f"{self.server.protocol}:{'unknown' if self.server.unknown else self.server.provider}"

    def native_turn(self, message: AssistantMessage) -> Any:
        """The turn as received, if this server sent it whole. Another would refuse its signatures."""
        native = message.native
        ours = isinstance(native, dict) and native.get("origin") == self.origin
        return native["turn"] if ours and message.stop in ("done", "continue", "draft") else None

    def wire_id(self, call_id: str) -> str:
        if self.server.call_id.fullmatch(call_id):
            return call_id
        return hashlib.sha256(call_id.encode(errors="replace")).hexdigest()[:9]


class Codec(ABC):
    """Shapes the requests of one protocol and reads its replies, with no I/O."""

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

    def takes_schema_with_tools(self, server: Server) -> bool:
        return server.schema_with_tools

    def headers(self, setup: Setup) -> dict[str, str]:
        key = setup.endpoint.key
        return {"authorization": f"Bearer {key}"} if key else {}

    @abstractmethod
    def path(self, streamed: bool) -> str: ...

    @abstractmethod
    def tools(self, offer: LoweredOffer) -> list[Json]: ...

    @abstractmethod
    def fields(self, setup: Setup, instructions: str, output: Lowered | None, has_tools: bool) -> Json:
        """The request without its tools and messages."""

    @abstractmethod
    def encode(self, messages: Sequence[Message], setup: Setup) -> list[Json]:
        """The messages that are new. A turn's results always come together."""

    @abstractmethod
    def reader(self, setup: Setup) -> Reader: ...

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
