"""What the codecs share: JSON helpers, and the shape of a reply reader."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypeVar

from pydantic_core import PydanticSerializationError, from_json, to_json

from ..messages import Media, StopReason
from .billing import Charge

Json: TypeAlias = dict[str, Any]
Delta: TypeAlias = tuple[Literal["text", "thinking"], str]
T = TypeVar("T")


@dataclass(slots=True, kw_only=True, eq=False, repr=False)
class Reply:
    """A reply in the provider's own names, before lowering is undone."""

    text: str
    thinking: str
    calls: list[tuple[Any, Any, Any]]
    """The id, name and arguments of each call, any of which may be missing."""
    stop: StopReason
    model: Any
    native: Any
    media: list[Media] = field(default_factory=list)
    continuation: Json | None = None
    """The fields with which the same request gets the rest of this reply."""


class Reader(ABC):
    """Reads one reply, whole or event by event. A reply of the wrong shape may raise any of `MALFORMED`."""

    ended = False
    """Whether the protocol's own last event has come."""
    saw_done = False
    """Whether `[DONE]` has come."""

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

    @abstractmethod
    def note_usage(self, body: Json) -> None:
        """Takes the counts from a reply, or from an error that stands in its place."""

    @abstractmethod
    def charges(self) -> list[Charge]:
        """What has been reported so far."""

    @abstractmethod
    def is_cut_off(self) -> bool:
        """Whether the model has written more than has been counted."""

    def go_on_from(self, reply: Reply) -> None:
        """Starts with the part that came before, in a protocol whose replies have a `continuation`."""
        raise NotImplementedError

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


def with_fields(data: bytes, fields: Json) -> bytes:
    """Adds to the object, not an empty one, with which `data` ends."""
    return b"%b,%b" % (data[:-1], dumps(fields)[1:])


def text_or_none(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def dearer_tier(name: str, tier: Any) -> dict[str, str] | None:
    """A cheaper tier is priced as the standard one."""
    return {name: tier} if tier in ("priority", "fast", "ultrafast") else None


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


def count(first: Any = None, *more: Any) -> int | None:
    """The sum of the token counts that were reported, or `None` if none was."""
    if not more and (first is None or (type(first) is int and 0 <= first < 2**53)):
        return first
    total = None
    for part in (first, *more):
        if type(part) in (int, float) and 0 <= part < 2**53:
            total = (total or 0) + int(part)
    return total
