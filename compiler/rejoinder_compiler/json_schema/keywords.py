"""The keywords of JSON Schema 2020-12 by what they hold, and the plain facts that they state."""

from collections.abc import Collection
from typing import Any, TypeAlias

Schema: TypeAlias = dict[str, Any]

ONE_SCHEMA = frozenset(
    {"items", "additionalProperties", "additionalItems", "propertyNames", "contains", "contentSchema"}
    | {"not", "if", "then", "else", "unevaluatedProperties", "unevaluatedItems"}
)
SCHEMA_LIST = frozenset({"anyOf", "oneOf", "allOf", "prefixItems"})
SCHEMA_MAP = frozenset({"properties", "patternProperties", "dependentSchemas"})
APPLICATORS = ONE_SCHEMA | SCHEMA_LIST | SCHEMA_MAP

BOUNDS = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum")
COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
LIMITS = frozenset(
    {*BOUNDS, *COUNTS, "multipleOf", "pattern", "format", "uniqueItems", "minContains", "maxContains"}
    | {"dependentRequired", "contentEncoding", "contentMediaType"}
)
MEANINGFUL = APPLICATORS | LIMITS | {"$ref", "$dynamicRef", "type", "enum", "const", "required"}
NOTES = frozenset({"title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"})
"""They say nothing of what is valid."""
DOCUMENT = frozenset({"$schema", "$id", "$anchor", "$defs", "definitions"})
"""They lay out a document, and mean nothing once its references are followed."""

_JSON_TYPES = {type(None): "null", bool: "boolean", int: "integer", list: "array", dict: "object"}


def json_type(value: Any) -> str:
    return "number" if isinstance(value, float) else _JSON_TYPES.get(type(value), "string")


def allows(types: Collection[str], name: str) -> bool:
    return name in types or (name == "integer" and "number" in types)


def has_type(value: Any, schema: Schema) -> bool:
    declared = schema.get("type")
    return declared is None or allows([declared] if isinstance(declared, str) else declared, json_type(value))


def whole(value: Any) -> Any:
    """To JSON Schema, `2.0` is the integer 2."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def choices_of(schema: Schema) -> list[Any] | None:
    """The values that `const` or `enum` lists."""
    return [schema["const"]] if "const" in schema else schema.get("enum")


def types_of(schema: Schema) -> list[str]:
    """The types that a schema names or clearly means. Empty, if it leaves that to other keywords."""
    if "type" in schema:
        return [schema["type"]] if isinstance(schema["type"], str) else schema["type"]
    if schema.keys() & {"properties", "additionalProperties", "patternProperties"}:
        return ["object"]
    return ["array"] if schema.keys() & {"items", "prefixItems"} else []


def item_schema(schema: Schema, index: int, default: Schema) -> Any:
    positions = schema.get("prefixItems", ())
    return positions[index] if index < len(positions) else schema.get("items", default)


def pick(schema: Schema, *keywords: str) -> Schema:
    return {keyword: schema[keyword] for keyword in keywords if keyword in schema}
