"""What pydantic can check of a single value, and whether a default passes those checks."""

import math
import re
import warnings
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Literal

from pydantic_core import SchemaError, SchemaValidator, core_schema, from_json

from .dialects import Note, Schema, allows

SHOWN = "x-shown"
"""Holds the keywords that the model is told and that only the server checks."""

_TYPED_FORMATS = ("date", "date-time", "time", "uuid")
_JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
# Backtracking takes exponential time only over a repeated group.
_REPEATED_GROUP = re.compile(r"\)[*+{]")


def json_type(value: Any) -> str:
    return _JSON_TYPES.get(type(value), "null")


def pick(node: Schema, *keys: str) -> Schema:
    return {key: node[key] for key in keys if key in node}


def show(schema: Schema, keywords: Schema) -> Schema:
    return schema | {SHOWN: schema.get(SHOWN, {}) | keywords} if keywords else schema


@lru_cache(maxsize=1024)
def regex_engine(pattern: str) -> Literal["rust", "python"] | None:
    """The engine that can run `pattern`, a stranger's text, without hanging the event loop."""
    try:
        SchemaValidator(core_schema.str_schema(pattern=pattern))
    except SchemaError:
        try:
            with warnings.catch_warnings(action="error"):
                re.compile(pattern)
        except (re.error, OverflowError, Warning):
            return None
        return None if _REPEATED_GROUP.search(pattern) else "python"
    return "rust"


def string(node: Schema, note: Note) -> Schema:
    limits = pick(node, "minLength", "maxLength", "pattern")
    if node.get("format") in _TYPED_FORMATS:
        return show({"type": "string", "format": node["format"]}, limits)
    shown = pick(node, "format", "contentEncoding", "contentMediaType")
    if "pattern" in limits and regex_engine(limits["pattern"]) is None:
        note("its pattern cannot be run safely in Python, and is left to the server to check")
        shown["pattern"] = limits.pop("pattern")
    return show({"type": "string", **limits}, shown)


def number(node: Schema, kind: str, note: Note) -> Schema:
    limits = pick(node, "minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf")
    if kind == "integer":
        for key in [key for key, bound in limits.items() if isinstance(bound, float)]:
            bound = limits.pop(key)
            if key == "multipleOf":
                note("a fractional `multipleOf` on an integer is ignored")
            else:
                limits[key] = (
                    math.ceil(bound) if key in ("minimum", "exclusiveMaximum") else math.floor(bound)
                )
    return {"type": kind, **limits}


def choices(node: Schema, note: Note) -> list[Schema]:
    """The branches of a union that holds the values of an `enum`."""
    values, types = node["enum"], node.get("type")
    values = [int(value) if isinstance(value, float) and value.is_integer() else value for value in values]
    if types:
        if fitting := [value for value in values if allows(types, json_type(value))]:
            values = fitting
        elif values:
            note("no value of its `enum` has its type, so the type is ignored")
    literals = {repr(value): value for value in values if isinstance(value, str | int)}
    others = [value for value in values if isinstance(value, float | list | dict)]
    branches: list[Schema] = [{"enum": list(literals.values())}] if literals else []
    if others:
        note("its `enum` holds values that `Literal` cannot, and is left to the server to check")
        kinds = dict.fromkeys(map(json_type, [*others, *literals.values()]))
        if "number" in kinds:
            kinds.pop("integer", None)
        branches = [
            show({"type": kind}, {"enum": [value for value in values if allows([kind], json_type(value))]})
            for kind in kinds
        ]
    if None in values or (types and "null" in types):
        branches.append({"type": "null"})
    return branches


def branches_of(schema: Schema) -> Iterator[Schema]:
    for branch in schema.get("anyOf", ()):
        yield from branches_of(branch)
    if "anyOf" not in schema:
        yield schema


def is_any(schema: Schema) -> bool:
    return not schema.keys() & {"type", "enum", "anyOf", "$ref"}


def unquoted(text: str) -> bool | int | float | None:
    """The number or truth value that `text` spells, if any."""
    try:
        value = from_json(text.lower(), allow_inf_nan=False)
    except ValueError:
        return None
    return value if isinstance(value, int | float) else None


def fits(value: Any, schema: Schema) -> bool:
    """Judges only the outside of a list or an object: such a default is shown, never used."""
    return any(_fits_branch(value, branch) for branch in branches_of(schema))


def _fits_branch(value: Any, schema: Schema) -> bool:
    kind = json_type(value)
    if "enum" in schema:
        return any(value == choice and kind == json_type(choice) for choice in schema["enum"])
    if is_any(schema):
        return True
    if not allows([schema.get("type", "object")], kind):
        return False
    if kind == "string":
        pattern = schema.get("pattern")
        engine: Any = "python-re" if pattern and regex_engine(pattern) == "python" else None
        rules: Any = core_schema.str_schema(
            pattern=pattern,
            min_length=schema.get("minLength"),
            max_length=schema.get("maxLength"),
            regex_engine=engine,
        )
    elif kind in ("integer", "number"):
        rules = core_schema.float_schema(
            ge=schema.get("minimum"),
            gt=schema.get("exclusiveMinimum"),
            le=schema.get("maximum"),
            lt=schema.get("exclusiveMaximum"),
            multiple_of=schema.get("multipleOf"),
            allow_inf_nan=False,
        )
    else:
        return True
    return SchemaValidator(rules).isinstance_python(value)
