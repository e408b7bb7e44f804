"""What the loop needs from a model. Implement `Model` to bring your own."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import EllipsisType
from typing import Any, Literal, Protocol, TypeAlias

from typing_extensions import TypedDict

from rejoinder_compiler.api import Offer, ToolSpec

from .messages import AssistantMessage, Message

ModelFailureKind: TypeAlias = Literal[
    "missing_key",
    "authentication",
    "unknown_model",
    "bad_request",
    "context_length",
    "rate_limit",
    "quota",
    "overloaded",
    "connection",
    "model_timeout",
    "stream_error",
    "reply_too_large",
    "filtered",
    "provider_error",
]

PromptCache: TypeAlias = Literal["default", "long", "off"]

OnDelta: TypeAlias = Callable[[Literal["text", "thinking"], str], Awaitable[None]]


class ModelSettings(TypedDict, total=False):
    """Settings that mean the same on every provider, and a way through for the rest."""

    temperature: float
    top_p: float
    max_output_tokens: int
    stop: Sequence[str]
    seed: int
    parallel_tool_calls: bool
    reasoning_effort: str
    thinking_budget: int
    tool_choice: str
    """`required`, `none`, `auto` or a tool's name. It holds for a run's first model call."""
    prompt_cache: PromptCache
    extra_body: Mapping[str, Any]
    extra_headers: Mapping[str, str]


@dataclass(slots=True)
class ModelRequest:
    instructions: str
    messages: Sequence[Message]
    """What to send. Messages that are the same objects as in the last request are not encoded again."""
    offer: Offer
    """The tools and the output schema. One object serves many runs, so cache by it."""
    settings: ModelSettings
    turn: int
    """How many replies this run has had."""
    on_delta: OnDelta | None
    """Set when the run is streamed. Await it with each piece of text or thinking."""
    scratch: dict[str, Any]
    """The model's own, kept from turn to turn: a place for messages that are already encoded."""
    is_stored: bool = False
    """Whether a store keeps the run, so that its conversation is likely to go on."""
    model: "ModelChoice | None" = None
    """Set by a hook, in place of the agent's model."""

    def replace(
        self,
        *,
        model: "ModelChoice | None" = None,
        instructions: str | None = None,
        messages: Sequence[Message] | None = None,
        settings: ModelSettings | None = None,
        tools: Iterable[str | ToolSpec] | None = None,
        output: EllipsisType | None = ...,
        stream: bool = True,
    ) -> "ModelRequest":
        """A changed copy, for a model hook to send.

        Args:
            tools: Those of `offer.tools` to keep, or their names.
            output: `None` asks for text, whatever the agent's output is.
            stream: `False` keeps this reply out of the events as it arrives.
        """
        offered = {*self.offer.names}
        names = offered if tools is None else {each if isinstance(each, str) else each.name for each in tools}
        if unknown := names - offered:
            raise ValueError(f"a hook can only withhold tools, and {min(unknown)!r} is not offered")
        return replace(
            self,
            model=model or self.model,
            instructions=self.instructions if instructions is None else instructions,
            messages=self.messages if messages is None else messages,
            settings=self.settings if settings is None else settings,
            offer=self.offer.narrowed(names, with_output=output is not None),
            on_delta=self.on_delta if stream else None,
        )


class Model(Protocol):
    async def complete(self, request: ModelRequest) -> AssistantMessage:
        """Give one whole reply, or raise `ModelError`."""
        ...


ModelChoice: TypeAlias = str | Model | Sequence[str | Model]
"""`"provider:name"` or a model object. Of a list, the next is tried when one cannot answer."""


class ModelError(Exception):
    """A model call failed. `message` is safe to show anyone; `detail` has the provider's own words."""

    def __init__(self, kind: ModelFailureKind, message: str, detail: str = "") -> None:
        super().__init__(f"{message} ({detail})" if detail else message)
        self.kind: ModelFailureKind = kind
        self.message = message
        self.detail = detail
        self.request_id: str | None = None
        """The provider's id for the request, which its support asks for."""
        self.billed: AssistantMessage | None = None
        """The usage, model and provider of attempts that were paid for, though they gave no reply."""
