"""Walking JSON Schemas, by position: a property or a default may itself be called `$ref`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ...importer.dialects import Schema as Schema
from ..lowering.references import DEFS, ONE_SCHEMA, SCHEMA_LIST, SCHEMA_MAP

_IMPLIED_TYPES = {"properties": "object", "items": "array", "prefixItems": "array"}


def reference(name: str) -> Schema:
    return {"$ref": DEFS + name}


def name_in(ref: str) -> str:
    return ref.removeprefix(DEFS)


def rewrite(schema: Any, change: Callable[[Schema], Schema]) -> Any:
    """A copy, with `change` applied to each subschema and then to the whole."""
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in ONE_SCHEMA:
            copy[keyword] = rewrite(value, change)
        elif keyword in SCHEMA_LIST:
            copy[keyword] = [rewrite(each, change) for each in value]
        elif keyword in SCHEMA_MAP:
            copy[keyword] = {name: rewrite(each, change) for name, each in value.items()}
    return change(copy)


def repoint(schema: Any, target: Callable[[str], str]) -> Any:
    """A copy in which each reference to a definition is `target(its name)`."""

    def change(node: Schema) -> Schema:
        if node.get("$ref", "").startswith(DEFS):
            node["$ref"] = target(name_in(node["$ref"]))
        if "discriminator" in node:
            mapping = {tag: target(name_in(ref)) for tag, ref in node["discriminator"]["mapping"].items()}
            node["discriminator"] = node["discriminator"] | {"mapping": mapping}
        return node

    return rewrite(schema, change)


def reachable(roots: Iterable[str], definitions: Mapping[str, Schema]) -> dict[str, Schema]:
    """The definitions that `roots` lead to, nearest first."""
    order = list(dict.fromkeys(roots))
    seen = set(order)

    def note(name: str) -> str:
        if name not in seen:
            seen.add(name)
            order.append(name)
        return name

    for name in order:
        repoint(definitions[name], note)
    return {name: definitions[name] for name in order}


def choices_of(schema: Schema) -> list[Any] | None:
    """The values that `const` or `enum` lists."""
    return [schema["const"]] if "const" in schema else schema.get("enum")


def types_of(schema: Schema) -> list[str]:
    """The types that a schema names or clearly means. None, if it leaves that to other keywords."""
    implied = {kind: None for keyword, kind in _IMPLIED_TYPES.items() if keyword in schema}
    types = schema.get("type", list(implied))
    return [types] if isinstance(types, str) else types
