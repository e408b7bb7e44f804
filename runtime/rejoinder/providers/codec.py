"""What each protocol implements, and what it is told about the conversation that it encodes."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, get_args

from rejoinder_compiler.api import SEARCH_TOOLS, Found
from rejoinder_compiler.emit.lowering import Lowered, LoweredOffer

from ..messages import AssistantMessage, Media, Message, ToolResult
from ..model import ModelError, ModelSettings, PromptCache
from .choice import ToolChoice
from .errors import Feature
from .families import Family, family_of
from .servers import Endpoint, Server, server_named
from .wire import Json, Reader

SHOWN_MEDIA = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"})
_CACHE_SETTINGS = get_args(PromptCache)
_EFFORT_BUDGETS = {
    "minimal": 1024,
    "low": 2048,
    "medium": 8192,
    "high": 16_384,
    "xhigh": 24_576,
    "max": 24_576,
}


def read_prompt_cache(setting: Any) -> PromptCache:
    if setting is not None and setting not in _CACHE_SETTINGS:
        raise ModelError("bad_request", f'`prompt_cache` is {setting!r}. Use "default", "long" or "off".')
    return setting or "default"


@dataclass(slots=True, eq=False, repr=False)
class Setup:
    """What holds for all the requests of a conversation."""

    model_name: str
    family: Family
    endpoint: Endpoint
    server: Server
    settings: Json
    extra_body: Mapping[str, Any]
    streamed: bool
    lowered: LoweredOffer
    refused: frozenset[Feature]
    is_one_off: bool
    """Whether no later request is likely to start with this one, so that only the instructions are cached."""
    choice: ToolChoice | None = None
    withheld: Sequence[str] = ()
    """The wire names of the tools that are sent, but may not be called now."""
    sends_tool_changes: bool = False
    cache: PromptCache | None = None
    """`None` if the requests are to say nothing about caching."""
    cache_control: Json | None = None
    """What marks a breakpoint for Claude."""

    @property
    def origin(self) -> str:
        return f"{self.server.protocol}:{'unknown' if self.server.is_elsewhere else self.server.provider}"

    @property
    def allowed(self) -> list[str]:
        withheld = set(self.withheld)
        return [tool.wire_name for tool in self.lowered.tools if tool.wire_name not in withheld]

    def own_native(self, message: AssistantMessage) -> Json:
        """Empty unless this server sent the message. Another would refuse its signatures."""
        native = message.native
        return native if isinstance(native, dict) and native.get("origin") == self.origin else {}

    def native_turn(self, message: AssistantMessage) -> Any:
        """The turn as received, if it came whole."""
        if message.native is None or message.stop not in ("done", "continue", "draft"):
            return None
        return self.own_native(message).get("turn")

    def wire_id(self, call_id: str) -> str:
        by_family = self.family.call_id
        if self.server.call_id.fullmatch(call_id) and (by_family is None or by_family.fullmatch(call_id)):
            return call_id
        return hashlib.sha256(call_id.encode(errors="replace")).hexdigest()[:9]

    def shown(self, result: ToolResult) -> tuple[str, list[Media]]:
        """A result's text, and those of its images and files that the model can be shown."""
        if not result.media:
            return result.content, []
        media = [
            each
            for each in result.media
            if each.media_type in SHOWN_MEDIA
            and "media_in_results" not in self.refused
            and not (each.url and not each.is_image and self.server.protocol == "chat")
        ]
        if hidden := len(result.media) - len(media):
            return f"{result.content}\n({hidden} of these files cannot be shown to you.)", media
        return result.content, media

    def found(self, result: ToolResult) -> Found:
        return Found.read(result.content) if result.name == SEARCH_TOOLS else Found([], [])

    def caption(self, result: ToolResult) -> str:
        """Goes before a result's media, where that has to be sent as the user's."""
        name = self.lowered.wire_name(result.name)
        return f"The tool `{name}` returned these files, in call {self.wire_id(result.call_id)}:"

    def thinking(self) -> tuple[str | None, int | None]:
        """The effort and the budget, in the form that the model takes. A budget of 0 turns thinking off."""
        effort, budget = self.settings.get("reasoning_effort"), self.settings.get("thinking_budget")
        if effort == "none" or budget == 0:
            if not self.family.can_stop_thinking:
                setting = "thinking_budget" if budget == 0 else "reasoning_effort"
                raise self._refusal(f'always thinks, so `{setting}` cannot stop it. Use an effort of "low".')
            return None, 0
        if budget and not self.family.takes_budget:
            raise self._refusal("takes no `thinking_budget`. Use `reasoning_effort`.")
        if not effort or self.family.takes_effort:
            return effort, budget
        if effort not in _EFFORT_BUDGETS:
            raise self._refusal(f"takes a `reasoning_effort` of none, {', '.join(_EFFORT_BUDGETS)}.")
        # The budget is part of the output, and must leave room for the answer.
        room = (self.settings.get("max_output_tokens") or 2**20) // 2
        return None, budget or max(1024, min(_EFFORT_BUDGETS[effort], room))

    def _refusal(self, reason: str) -> ModelError:
        return ModelError("bad_request", f"{self.model_name!r} {reason}")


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
        token: Callable[[], str | Awaitable[str]] | None = None,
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
            token: Gives a bearer token in place of a key. It is called for each attempt, so it should cache.
            server: Which server speaks the protocol, as in a model string: "ollama", "groq" and so on.
            settings: Defaults, which an agent's own settings override.
            strict: Whether to have the provider enforce schemas. They are checked locally either way.
            timeout: How many seconds the server may stay silent.
            max_retries: How often to send a request again after a passing failure.
            max_reply_bytes: The size past which a reply is refused.
        """
        protocol = server_named(self.default_server).protocol
        self.server = server_named(server or self.default_server, protocol)
        if self.server.protocol != protocol:
            raise ValueError(
                f"{server!r} does not speak {type(self).__name__}; use the string '{server}:{name}'"
            )
        if token is not None and (api_key or not callable(token)):
            raise ValueError("`token` is a function that gives a token, and takes the place of `api_key`")
        if token is not None and not (server or base_url):
            raise ValueError("`token` needs `server` or `base_url`, which says whose token it is")
        self.name = name
        self.family = family_of(name)
        self.is_named = server is not None
        self.token = token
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

    def can_force(self, setup: Setup) -> bool:
        return True

    def can_withhold(self, server: Server, refused: frozenset[Feature]) -> bool:
        """Whether tools can be withheld while the list that is sent stays the same."""
        is_known = not server.unknown or self.family.maker == server.provider
        return server.enforces_choice and is_known and "tool_choice" not in refused

    def can_defer(self, server: Server) -> bool:
        """Whether a tool that a search found can join the end of the request, so that the cache holds."""
        return False

    def tool_changes(self, before: Sequence[str], now: Sequence[str]) -> list[Json]:
        """The messages that change which tools are withheld, in a protocol that has such."""
        return []

    def takes_cache_control(self, server: Server) -> bool:
        return False

    def headers(self, setup: Setup) -> dict[str, str]:
        return {}

    @abstractmethod
    def path(self, setup: Setup) -> str: ...

    @abstractmethod
    def tools(self, offer: LoweredOffer) -> list[Json]: ...

    @abstractmethod
    def fields(self, setup: Setup, instructions: str, output: Lowered | None, has_tools: bool) -> Json:
        """The request without its tools and messages."""

    @abstractmethod
    def encode(self, messages: Sequence[Message], setup: Setup) -> list[Json]:
        """Messages of one turn, whose results always come together."""

    @abstractmethod
    def reader(self, setup: Setup) -> Reader: ...

    def renamed(self, settings: Mapping[str, Any], names: Mapping[str, str | None]) -> Json:
        """The settings under their wire names. One that cannot be honoured is refused, never dropped.

        A name of `None` is for a setting that the codec writes in a shape of its own.
        """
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
            if name := names[setting]:
                fields[name] = value
        return fields
