"""Classes, fields, tags and unions as data: the words in which `returned` describes a response.

Fields and members are listed on demand: agents may link in a circle, and a run needs few of their classes.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from pydantic import BaseModel

from .declared import Agent, Link, Tool


class Tag(NamedTuple):
    """One of these strings."""

    values: tuple[str, ...]


class OneOf(NamedTuple):
    """A union whose members differ in the field called `tag`. Those that all agents share are live."""

    list_members: Callable[[], Iterable["Class | type[BaseModel]"]]
    tag: str
    is_list: bool = False

    @property
    def members(self) -> tuple["Class | type[BaseModel]", ...]:
        return tuple(self.list_members())


class Field(NamedTuple):
    name: str
    type: Any
    """A `Tag`, a `OneOf`, a `Class`, a user's `ValueType`, or an annotation."""
    description: str = ""
    excluded: bool = False
    """A field of the live model that no dump has."""
    stub_only: bool = False
    """No field of the live model, so in no dump or contract: the runtime's base class answers for it."""


@dataclass(eq=False, repr=False)
class Class:
    name: str
    kind: str
    """What its name ends in, such as `Call`. A part of an answer so far is `Partial`."""
    agent: Agent
    base: "Class | type[BaseModel]"
    description: str
    list_fields: Callable[[], Iterable[Field]]
    source: Tool | Link | None = None
    config: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        """Those that it adds to its base, or narrows."""
        return tuple(self.list_fields())


def held_by(roots: Iterable[Class | type[BaseModel]]) -> list[Class]:
    """The agents' own classes that a dump of one of `roots` can hold, and their bases."""
    found: dict[Class, None] = {}
    queue = list(roots)
    for each in queue:
        if isinstance(each, Class) and each not in found:
            found[each] = None
            queue.append(each.base)
            for held in (own.type for own in each.fields if not own.stub_only):
                queue += held.members if isinstance(held, OneOf) else [held]
    return list(found)
