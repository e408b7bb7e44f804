"""What a model is told about an agent, before any provider's rules apply."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class ToolSpec:
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema for an object. Parts of it are shared between tools: never change it."""


@dataclass(frozen=True, eq=False)
class Offer:
    """Hashed by identity, so that whatever is derived from it can be cached in a weak dictionary."""

    tools: tuple[ToolSpec, ...] = ()
    output_schema: dict[str, Any] | None = None
    """The JSON Schema of the final answer, with any root type. `None` asks for text."""
    output_name: str = "Output"
    narrowed_from: "Offer | None" = None
    """The whole offer, while some of its tools are withheld. Sending that one keeps a provider's cache."""
