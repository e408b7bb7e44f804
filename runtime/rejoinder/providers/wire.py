"""What the codecs share: JSON helpers, and the shape of a reply reader."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypeVar

from pydantic_core import PydanticSerializationError, from_json, to_json

from ..messages import Media, StopReason, TokenUsage

Json: TypeAlias = dict[str, Any]
Delta: TypeAlias = tuple[Literal["text", "thinking"], str]
T = TypeVar("T")


@dataclass(slots=True, kw_only=True)
class Reply:
    """A reply in the provider's own names, before lowering is undone."""

    text: str
    thinking: str
    calls: list[tuple[Any, Any, Any]]
    """The id, name and arguments of each call, any of which may be missing."""
    stop: StopReason
    usage: TokenUsage
    model: Any
    native: Any
    media: list[Media] = field(default_factory=list)


class Reader(ABC):
    """Reads one reply, whole or event by event. A reply of the wrong shape may raise any of `MALFORMED`."""

    ended = False
    """Whether the protocol's own last event has come."""

    def parse(self, data: bytes) -> Any:
        """Where arguments are objects, not text, a reader overrides this to keep their digits."""
        return from_json(data)

    @abstractmethod
    def whole(self, body: Json) -> Reply: ...

    @abstractmethod
    def feed(self, event: Json) -> Sequence[Delta]: ...

    @abstractmethod
    def finish(self) -> Reply | None:
        """The reply, or `None` if the stream stopped short of its end."""

    def recover(self, error: Json) -> Reply | None:
        """The reply that an error stands for, if it stands for one."""
        return None


MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError)


class ErrorReply(Exception):
    """The provider sent an error where a reply was due."""

    def __init__(self, body: Json) -> None:
        self.body = body


def dumps(value: Any) -> bytes:
    try:
        return to_json(value, inf_nan_mode="null")
    except PydanticSerializationError:
        # Text such as an undecodable file name holds lone surrogates, which UTF-8 cannot carry.
        return json.dumps(value, ensure_ascii=False).encode(errors="replace")


def as_object(text: str) -> Json | None:
    try:
        value = from_json(text, allow_inf_nan=False)
    except (ValueError, TypeError):
        return None
    return value if isinstance(value, dict) else None


def expect(kind: type[T], value: Any) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind.__name__}, not {type(value).__name__}")
    return value


def count(*parts: Any) -> int | None:
    """The sum of the token counts that were reported, or `None` if none was."""
    total = None
    for part in parts:
        if type(part) in (int, float) and 0 <= part < 2**53:
            total = (total or 0) + int(part)
    return total
