"""Tells the types that surely have a JSON Schema, which is quicker than making one to find out."""

from functools import lru_cache
from typing import Any

from ..values import internals
from ..values.schema_nodes import Node, map_children
from ..values.value_type import ValueType

_PLAIN_KINDS = frozenset(
    """
    any none bool int float str uuid date datetime literal enum list dict nullable union tagged-union
    default model model-fields model-field definitions definition-ref
    """.split()  # noqa: SIM905
)
_PLAIN_NOTES = frozenset(("title", "description", "deprecated", "default", "format", "uniqueItems"))
_SCHEMA_OPTIONS = ("json_schema_extra", "model_title_generator", "field_title_generator")
# pydantic follows both by recursion, so a larger type may overflow the stack.
_MOST_LEVELS, _MOST_DEFINITIONS = 60, 100


@lru_cache(maxsize=256)
def is_plain(kind: ValueType) -> bool:
    """Whether pydantic describes all of it with no code or unusual value of the user's."""
    if len(kind.schema.get("definitions", ())) > _MOST_DEFINITIONS:
        return False
    level = [kind.schema]
    for _ in range(_MOST_LEVELS):
        if not all(map(_is_plain_node, level)):
            return False
        if not (level := [child for node in level for child in _children(node)]):
            return True
    return False


def _children(node: Node) -> list[Node]:
    found: list[Any] = []
    map_children(node, found.append)  # type: ignore[arg-type]
    return found


def _is_plain_node(node: Node) -> bool:
    if node["type"] not in _PLAIN_KINDS or "serialization" in node or node.get("computed_fields"):
        return False
    if node["type"] == "model" and any(map(node["cls"].model_config.get, _SCHEMA_OPTIONS)):
        return False
    members = [each.value for each in node.get("members", ())]
    return _is_json([node.get("default"), node.get("expected"), members]) and all(
        _is_plain_metadata(key, value) for key, value in node.get("metadata", {}).items()
    )


def _is_plain_metadata(key: str, value: Any) -> bool:
    if key == internals.JSON_SCHEMA_FUNCTIONS:
        return all(map(internals.from_pydantic, value))
    if key in (internals.JSON_SCHEMA_UPDATES, internals.JSON_SCHEMA_EXTRA):
        return type(value) is dict and value.keys() <= _PLAIN_NOTES and _is_json([*value.values()])
    return value is True  # a mark, as of an `Omittable`


def _is_json(value: Any) -> bool:
    if type(value) is list:
        return all(map(_is_json, value))
    return value is None or type(value) in (str, bool, int, float)
