"""Reads a valid JSON Schema as a type. What a type cannot say is left out, so it admits at least as much."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..json_schema.keywords import BOUNDS, Schema, choices_of, pick, types_of, whole
from ..json_schema.references import DEFS, name_in
from . import tree
from .tree import ANYTHING, NOTHING, NULL, Type, union_of

LIMITS_OF = {
    "string": ("minLength", "maxLength", "pattern"),
    "array": ("minItems", "maxItems"),
    **dict.fromkeys(("integer", "number"), (*BOUNDS, "multipleOf")),
}


def read_type(schema: Any, definitions: Mapping[str, Schema]) -> Type:
    """A reference to one of `definitions` stays a name."""
    if not isinstance(schema, dict):
        return ANYTHING if schema else NOTHING
    parts = [part for part in _parts(schema, definitions) if not isinstance(part, tree.Anything)]
    type = tree.Intersection(tuple(parts)) if parts[1:] else parts[0] if parts else ANYTHING
    return type.noting(pick(schema, "description", "format", "default", "deprecated"))


def _parts(schema: Schema, definitions: Mapping[str, Schema]) -> Iterator[Type]:
    """The types that a value must all have."""
    if schema.get("$ref", "").startswith(DEFS):
        yield tree.Named(name_in(schema["$ref"]))
    yield from (read_type(part, definitions) for part in schema.get("allOf", ()))
    for keyword in ("oneOf", "anyOf"):
        if keyword in schema:
            tag = schema.get("discriminator", {}).get("propertyName", "")
            yield union_of((read_type(option, definitions) for option in schema[keyword]), tag)
    if (choices := choices_of(schema)) is not None:
        values = tuple(whole(value) for value in choices if value is not None)
        yield union_of([tree.Choice(values)] * bool(values) + [NULL] * (None in choices))
    elif kinds := types_of(schema):
        options = [_of_kind(kind, schema, definitions) for kind in kinds]
        yield union_of(options) if options[1:] else options[0]


def _of_kind(kind: str, schema: Schema, definitions: Mapping[str, Schema]) -> Type:
    limits = pick(schema, *LIMITS_OF.get(kind, ()))
    if kind == "object":
        return _object(schema, definitions)
    if kind != "array":
        return tree.Scalar(kind, schema.get("format", "") if kind == "string" else "", limits=limits)
    positions = tuple(read_type(each, definitions) for each in schema.get("prefixItems", ()))
    is_full = schema.get("maxItems") == len(positions)
    item = NOTHING if is_full else read_type(schema.get("items", True), definitions)
    return tree.Array(item, positions, limits=limits)


def _object(schema: Schema, definitions: Mapping[str, Schema]) -> Type:
    unnamed = [*schema.get("patternProperties", {}).values(), *pick(schema, "additionalProperties").values()]
    others = union_of(read_type(each, definitions) for each in unnamed) if unnamed else None
    required, named = dict.fromkeys(schema.get("required", ()), True), schema.get("properties", {})
    if required or "properties" in schema:
        types = {name: read_type(each, definitions) for name, each in (named | required | named).items()}
        fields = (
            tree.Field(name, type, name in required, type.notes.get("default", tree.NO_DEFAULT))
            for name, type in types.items()
        )
        return tree.Object(tuple(fields), others)
    keys = schema.get("propertyNames")
    choices = isinstance(keys, dict) and choices_of(definitions.get(name_in(keys.get("$ref", "")), keys))
    if choices and all(isinstance(key, str) for key in choices):
        return tree.Map(others or ANYTHING, read_type(keys, definitions))
    return tree.Map(others or ANYTHING)
