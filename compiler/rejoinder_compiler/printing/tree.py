"""A type, whichever language it is written in. JSON Schemas and live annotations are both read into it."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from ..json_schema.keywords import Schema

NO_DEFAULT: Any = object()


@dataclass(frozen=True, kw_only=True)
class Type:
    limits: Schema = field(default_factory=dict)
    """The JSON Schema keywords that bound its values."""
    notes: Schema = field(default_factory=dict)
    """Those that are told to a reader and not checked, such as `description`."""

    def noting(self, notes: Schema) -> "Type":
        return replace(self, notes=self.notes | notes) if notes else self


@dataclass(frozen=True)
class Anything(Type):
    pass


@dataclass(frozen=True)
class Scalar(Type):
    kind: str
    """As JSON Schema names it."""
    format: str = ""


@dataclass(frozen=True)
class Choice(Type):
    values: tuple[Any, ...]
    """Never `None`, which is `NULL`. The member of a Python enum is a `Named`."""


@dataclass(frozen=True)
class Array(Type):
    item: Type
    """Of those after `positions`."""
    positions: tuple[Type, ...] = ()


@dataclass(frozen=True)
class Map(Type):
    values: Type
    keys: Type = Scalar("string")


@dataclass(frozen=True)
class Field:
    name: str
    type: Type
    required: bool
    default: Any = NO_DEFAULT


@dataclass(frozen=True)
class Object(Type):
    fields: tuple[Field, ...]
    others: Type | None = None
    """What keys that it does not name may hold, if it says."""


@dataclass(frozen=True)
class Named(Type):
    name: str
    module: str = ""
    """Empty, if the file that is being written declares it."""
    arguments: tuple[Type, ...] = ()


@dataclass(frozen=True)
class Union(Type):
    options: tuple[Type, ...]
    tag: str = ""
    """The field that tells the options apart."""


@dataclass(frozen=True)
class Intersection(Type):
    parts: tuple[Type, ...]


ANYTHING, NOTHING, NULL = Anything(), Union(()), Scalar("null")


def any_of_kind(kind: str) -> Type:
    return Array(ANYTHING) if kind == "array" else Map(ANYTHING) if kind == "object" else Scalar(kind)


def options_of(type: Type) -> tuple[Type, ...]:
    return type.options if isinstance(type, Union) and not type.tag else (type,)


def has_format(type: Type, formats: Container[str]) -> bool:
    return any(isinstance(option, Scalar) and option.format in formats for option in options_of(type))


def takes_null(type: Type) -> bool:
    return isinstance(type, Anything) or any(map(_is_null, options_of(type)))


def union_of(types: Iterable[Type], tag: str = "") -> Type:
    """Flat, with no repeats, one `Choice` for all plain values, and null last, as linters want it."""
    options = [NULL if _is_null(option) else option for each in types for option in options_of(each)]
    if any(isinstance(option, Anything) for option in options):
        return ANYTHING
    if options[1:]:  # by `repr`, since `==` takes 1 for true
        options = sorted({repr(option): option for option in options}.values(), key=_is_null)
    plain = [option for option in options if isinstance(option, Choice) and not option.notes]
    if len(plain) > 1:
        joined = Choice(tuple(value for option in plain for value in option.values))
        options = [joined, *(option for option in options if not isinstance(option, Choice) or option.notes)]
    return options[0] if len(options) == 1 else Union(tuple(options), tag)


def _is_null(type: Type) -> bool:
    return isinstance(type, Scalar) and type.kind == "null"
