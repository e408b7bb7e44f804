"""Enums whose members pydantic cannot write, read or describe as they are."""

from enum import Enum, Flag
from functools import reduce
from operator import or_
from typing import Any

from pydantic_core import PydanticSerializationUnexpectedValue, core_schema, to_json, to_jsonable_python

from .internals import JSON_SCHEMA_FUNCTIONS
from .schema_nodes import Node, with_metadata, wrapped


def choices_of(node: Node) -> list[Any]:
    """The members of an enum, or the values of a `Literal`."""
    return node.get("members") or node.get("expected") or []


def json_of(choice: Any) -> Any:
    """A member whose value has no JSON form goes by its name."""
    try:
        return to_jsonable_python(choice, bytes_mode="base64")
    except ValueError:
        return choice.name if isinstance(choice, Enum) else None


def meanings_of(node: Node) -> str:
    """The names of the members, where their values alone would leave a model to guess."""
    coded = [each for each in choices_of(node) if isinstance(each, Enum) and not isinstance(each.value, str)]
    if not coded:
        return ""
    names = ", ".join(f"{to_json(json_of(each)).decode()} is {each.name}" for each in coded)
    return f"{names}. Add them up to combine them." if isinstance(coded[0], Flag) else f"{names}."


def odd_members(node: Node) -> list[Enum]:
    """The members that pydantic does not find by their JSON."""
    members = [each for each in choices_of(node) if isinstance(each, Enum)]
    if node["type"] == "literal":
        return [each for each in members if each != each.value]
    return [each for each in members if not isinstance(each.value, str | int | float | None)]


def writable(node: Node) -> Node:
    choices = choices_of(node)
    if node["type"] == "enum" and issubclass(node["cls"], Flag):
        every = reduce(or_, (member.value for member in choices))  # any combination is a value too
        described = {"type": "integer", "title": node["cls"].__name__, "minimum": 0, "maximum": every}
        return with_metadata(node, JSON_SCHEMA_FUNCTIONS, [lambda *_: {**described}])
    odd = [each for each in odd_members(node) if not isinstance(each.value, str)]
    if not any(isinstance(each.value, bytes) or json_of(each) == each.name for each in odd):
        return node

    def write(value: Any) -> Any:
        if value not in choices:  # in a union, another member is tried next
            raise PydanticSerializationUnexpectedValue("not one of the choices")
        return json_of(value)

    node = {
        "serialization": core_schema.plain_serializer_function_ser_schema(write, when_used="json"),
        **node,
    }
    return with_metadata(node, JSON_SCHEMA_FUNCTIONS, [lambda *_: {"enum": [*map(json_of, choices)]}])


def readable(node: Node) -> Node:
    if not (by_json := {to_json(json_of(member)): member for member in odd_members(node)}):
        return node

    def find(value: Any) -> Any:
        return value if isinstance(value, Enum) else by_json.get(to_json(json_of(value)), value)

    return wrapped("function-before", find, node)
