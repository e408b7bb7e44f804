"""Walks a schema by position, since a property or a default may itself be called `$ref`."""

from collections.abc import Callable
from typing import Any

from .keywords import APPLICATORS, SCHEMA_MAP, Schema


def children(schema: Schema) -> list[tuple[str, str | int | None, Schema]]:
    """Each schema directly inside, with its keyword and its name or index there. Not `true` or `false`."""
    found: list[tuple[str, str | int | None, Schema]] = []
    for keyword in filter(APPLICATORS.__contains__, schema):
        value = schema[keyword]
        named = keyword in SCHEMA_MAP and isinstance(value, dict)
        inside = value.items() if named else enumerate(value) if type(value) is list else [(None, value)]
        found += [(keyword, key, child) for key, child in inside if isinstance(child, dict)]
    return found


def walk(schema: Any) -> list[Schema]:
    """The schema and all inside it, outermost first. It neither follows references nor enters `$defs`."""
    found = [schema] if isinstance(schema, dict) else []
    for node in found:
        found += [child for _, _, child in children(node)]
    return found


def rewrite(schema: Any, change: Callable[[Schema], Schema]) -> Any:
    """A copy, with `change` applied to each schema inside and then to the whole."""
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for keyword, key, child in children(schema):
        if key is None:
            copy[keyword] = rewrite(child, change)
        else:
            if copy[keyword] is schema[keyword]:
                copy[keyword] = schema[keyword].copy()
            copy[keyword][key] = rewrite(child, change)
    return change(copy)
