"""What a model is told about an agent, before any provider's rules apply."""

from collections.abc import Collection, KeysView
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

SEARCH_TOOLS, RUN_CODE = BUILT_IN_TOOLS = ("search_tools", "run_code")

_MOST_KEPT = 64


@dataclass(frozen=True, slots=True)
class ToolSpec:
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema for an object. Parts of it are shared between tools: never change it."""
    deferred: bool = False
    """The model is to see it only once a search has found it."""


class Found(NamedTuple):
    """The names in a result of `search_tools`, whose text is all that a transcript keeps of it."""

    added: list[str]
    already_offered: list[str]

    def text(self) -> str:
        return to_json({key: names for key, names in self._asdict().items() if names}).decode()

    @classmethod
    def read(cls, text: str) -> "Found":
        """Empty for any other text."""
        try:
            return cls(*([*map(str, from_json(text).get(key, ()))] for key in cls._fields))
        except (ValueError, TypeError, AttributeError):
            return cls([], [])


@dataclass(frozen=True, eq=False)
class Offer:
    """Hashed by identity, so that whatever is derived from it can be cached in a weak dictionary."""

    tools: tuple[ToolSpec, ...] = ()
    output_schema: dict[str, Any] | None = None
    """The JSON Schema of the final answer, with any root type. `None` asks for text."""
    output_name: str = "Output"
    narrowed_from: "Offer | None" = None
    """The whole offer, while some of its tools are withheld. Sending that one keeps a provider's cache."""
    with_deferred: "Offer | None" = None
    """In search mode, the same for every turn: for a provider that can load a tool where it was found."""
    _narrowed: dict[object, "Offer"] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def names(self) -> KeysView[str]:
        return dict.fromkeys(tool.name for tool in self.tools).keys()

    def narrowed(self, names: Collection[str], *, with_output: bool = True) -> "Offer":
        """With only these tools. The same object each time, so that it is not encoded again."""
        tools = tuple(tool for tool in self.tools if tool.name in names)
        schema = self.output_schema if with_output else None
        if len(tools) == len(self.tools) and schema is self.output_schema:
            return self
        key = (*(tool.name for tool in tools), with_output)
        if not (offer := self._narrowed.get(key)):
            if len(self._narrowed) >= _MOST_KEPT:
                self._narrowed.clear()
            whole = (self.narrowed_from or self) if schema is self.output_schema else None
            offer = self._narrowed[key] = replace(
                self, tools=tools, output_schema=schema, narrowed_from=whole
            )
        return offer
