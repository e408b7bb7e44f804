"""The measures of a lowered schema that providers put limits on."""

from collections import Counter
from typing import Any

from typing_extensions import TypedDict

from ...json_schema.keywords import Schema, choices_of
from ...json_schema.references import resolve
from ...json_schema.walk import children


class Size(TypedDict, total=False):
    tools: int
    properties: int
    depth: int
    enum_values: int
    long_enum: int
    characters: int
    optional: int
    unions: int


_UNITS = {
    "tools": "strict tools",
    "properties": "properties",
    "depth": "levels of nesting",
    "enum_values": "enum values",
    "long_enum": "characters in an enum of over 250 values",
    "characters": "characters of names and values",
    "optional": "optional fields",
    "unions": "fields with a union type",
}
_ENOUGH_NODES = 20_000


def measure(schema: Schema) -> dict[str, int]:
    """A shared definition counts once for each use, which is the most that a provider could count."""
    size = dict.fromkeys(_UNITS, 0)
    pending: list[tuple[Schema, int, tuple[str, ...]]] = [(schema, 0, ())]
    for _ in range(_ENOUGH_NODES):
        if not pending:
            return size
        node, depth, inside = pending.pop()
        if (ref := node.get("$ref")) and ref not in inside:
            pending.append((resolve(ref, schema), depth, (*inside, ref)))
        for keyword, _, child in children(node):
            pending.append((child, depth + (keyword != "anyOf"), inside))
        if depth > size["depth"]:
            size["depth"] = depth
        if "anyOf" in node or isinstance(node.get("type"), list):
            size["unions"] += 1
        if properties := node.get("properties"):
            size["properties"] += len(properties)
            size["optional"] += len(properties) - len(node.get("required", ()))
            size["characters"] += sum(map(len, properties))
        if values := choices_of(node):
            characters = sum(len(str(value)) for value in values)
            size["enum_values"] += len(values)
            size["characters"] += characters
            if len(values) > 250:
                size["long_enum"] = max(size["long_enum"], characters)
    return size | {"properties": _ENOUGH_NODES, "optional": _ENOUGH_NODES}


def excess(size: dict[str, int], limits: Size, spent: Counter[str] | None = None) -> str | None:
    """The first limit that `size` goes past, in words."""
    limit: Any
    for name, limit in limits.items():
        if size[name] + (spent[name] if spent else 0) > limit:
            return f"more than {limit:,} {_UNITS[name]}"
    return None
