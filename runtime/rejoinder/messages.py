"""A conversation, in a form that belongs to no provider."""

import base64
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from pydantic_core import from_json

StopReason: TypeAlias = Literal["done", "truncated", "refused", "filtered", "continue", "draft"]
"""Why a reply ended. Whether it holds calls is read from the reply.

`continue` asks for another turn. `draft` is an answer that was not held to the output's schema: if it does
not fit, it is asked for again without using up `max_output_retries`.
"""


@dataclass(frozen=True, slots=True, kw_only=True)
class Media:
    """An image or a file, as bytes or as a URL that the provider fetches."""

    media_type: str
    data: bytes | None = field(default=None, repr=False)
    url: str | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        if (self.data is None) == (self.url is None):
            raise ValueError("Media takes either `data` or `url`")

    @classmethod
    def image(cls, source: bytes | str, media_type: str) -> "Media":
        """An image from its bytes or its URL."""
        if isinstance(source, str):
            return cls(media_type=media_type, url=source)
        return cls(media_type=media_type, data=source)

    @classmethod
    def pdf(cls, source: bytes | str, name: str = "document.pdf") -> "Media":
        """A PDF from its bytes or its URL."""
        if isinstance(source, str):
            return cls(media_type="application/pdf", url=source, name=name)
        return cls(media_type="application/pdf", data=source, name=name)

    @property
    def is_image(self) -> bool:
        return self.media_type.startswith("image/")

    def as_base64(self) -> str:
        return base64.b64encode(self.data or b"").decode()

    def as_url(self) -> str:
        return self.url or f"data:{self.media_type};base64,{self.as_base64()}"


@dataclass(frozen=True, slots=True)
class TokenUsage:
    """What one model call used. Input includes cached tokens, and output includes reasoning."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost_usd: float | None = None
    """The provider's own figure, or one that was worked out because these counts do not tell it all."""
    has_price: bool = True
    """False if something of unknown price was billed, so that the counts would give too low a cost."""


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    """The loop replaces an id that is empty or taken, so replay this one."""
    name: str
    """The name in the request's `ToolSpec`, whatever it was on the wire."""
    arguments: str
    """JSON text as the model wrote it, which may be broken."""
    decoded: str | None = None
    """`arguments` with the provider's schema lowering undone, where that changes them."""


@dataclass(frozen=True, slots=True)
class UserMessage:
    parts: tuple[str | Media, ...]
    role: Literal["user"] = "user"


@dataclass(frozen=True, slots=True)
class AssistantMessage:
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    stop: StopReason = "done"
    usage: TokenUsage = TokenUsage()
    model: str | None = None
    """The id that the provider reported."""
    provider: str | None = None
    """Who served it, as `genai-prices` names providers."""
    thinking: str = ""
    media: tuple[Media, ...] = ()
    decoded: str | None = None
    """A structured answer with the provider's schema lowering undone, where that changes `text`."""
    native: Any = field(default=None, repr=False)
    """JSON data that lets the same provider replay the turn as it was received. An edit removes it."""
    native_checksum: int | None = field(default=None, repr=False, compare=False)
    """Of the words and calls that `native` came with. It is filled in; leave it out."""
    role: Literal["assistant"] = "assistant"

    def __post_init__(self) -> None:
        if self.native is None:
            return
        # Ids are left out: a replayed call takes its new one.
        said = [self.text, self.thinking, str(len(self.media))]
        for call in self.calls:
            said += (call.name, call.arguments)
        checksum = zlib.crc32("\0".join(said).encode(errors="replace"))
        if self.native_checksum is None:
            object.__setattr__(self, "native_checksum", checksum)
        elif self.native_checksum != checksum:
            object.__setattr__(self, "native", None)
            object.__setattr__(self, "native_checksum", None)


@dataclass(frozen=True, slots=True)
class ToolResult:
    call_id: str
    name: str
    content: str
    is_error: bool = False
    media: tuple[Media, ...] = ()
    """Images and files in the result, which the model is shown after `content`."""
    role: Literal["tool"] = "tool"


Message: TypeAlias = UserMessage | AssistantMessage | ToolResult


def encodable(text: str) -> str:
    """File names and command lines can bring lone surrogates, which JSON cannot hold."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def as_openai_dicts(messages: Iterable[Message]) -> list[dict[str, Any]]:
    """The conversation in the shape of Chat Completions messages."""
    return [as_openai_dict(message) for message in messages]


def as_openai_dict(message: Message) -> dict[str, Any]:
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.content}
    if message.role == "user":
        if len(message.parts) == 1 and isinstance(message.parts[0], str):
            return {"role": "user", "content": message.parts[0]}
        return {"role": "user", "content": [_openai_part(part) for part in message.parts]}
    if not message.calls:
        return {"role": "assistant", "content": message.text}
    calls = [
        {
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": valid_arguments(call.arguments)},
        }
        for call in message.calls
    ]
    return {"role": "assistant", "content": message.text or None, "tool_calls": calls}


def valid_arguments(text: str) -> str:
    """Servers parse the calls that are replayed to them, and refuse the request over a broken one."""
    try:
        return text if isinstance(from_json(text, allow_inf_nan=False), dict) else "{}"
    except (ValueError, TypeError):
        return "{}"


def _openai_part(part: str | Media) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if part.is_image:
        return {"type": "image_url", "image_url": {"url": part.as_url()}}
    return {"type": "file", "file": {"filename": part.name or "file", "file_data": part.as_url()}}
