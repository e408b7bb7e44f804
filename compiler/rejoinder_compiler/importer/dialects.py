"""Reads one schema node, however sloppy, as JSON Schema 2020-12 without `$ref` and `allOf` at its top."""

import itertools
import json
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..json_schema.keywords import BOUNDS, COUNTS, SCHEMA_LIST, Schema, allows
from ..json_schema.references import resolve

Note = Callable[[str], None]

MAX_NODES = 50_000

_TYPE_WORDS = {
    "string": ("str", "text", "char"),
    "integer": ("int", "long", "short", "int32", "int64", "bigint"),
    "number": ("float", "double", "decimal"),
    "boolean": ("bool",),
    "array": ("list", "tuple", "set", "arraylist"),
    "object": ("dict", "map", "hashmap"),
    "null": ("none",),
}
_TYPES = {word: name for name, words in _TYPE_WORDS.items() for word in (name, *words)}
_FORMS: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("$ref", "description", "format", "pattern", "contentEncoding", "contentMediaType"), str),
    **dict.fromkeys(("properties", "patternProperties"), dict),
    **dict.fromkeys(("required", "enum", "examples", *SCHEMA_LIST), list),
    **dict.fromkeys(("uniqueItems", "deprecated"), bool),
    "additionalProperties": (dict, bool, str),
}


class SchemaError(ValueError):
    """One schema has no clear meaning."""


def strict_json(value: Any) -> Any:
    """Python writes NaN and Infinity into JSON, where no provider accepts them: they are read as null."""
    try:
        return json.loads(json.dumps(value, ensure_ascii=False).encode(), parse_constant=lambda _: None)
    except UnicodeEncodeError:
        raise SchemaError("its text holds half of a surrogate pair, which is not Unicode") from None


def step_counter() -> Callable[[], None]:
    steps = itertools.count(1)

    def step() -> None:
        if next(steps) > MAX_NODES:
            raise SchemaError(f"the schema expands to more than the limit of {MAX_NODES:,} parts")

    return step


def flatten(
    raw: Any, root: Any, note: Note, step: Callable[[], None], following: tuple[str, ...] = ()
) -> Schema:
    """In the result `type` is a list, empty when no value fits, and `$refs` lists the references followed.

    `step` is called for each node read: references can make a small schema expand without bound.
    """
    step()
    node = _tidy(raw, note)
    # A base may list the schemas that extend it. Read from one of those, that choice is already made.
    if any(isinstance(each, dict) and each.get("$ref") in following[:-1] for each in node.get("anyOf", ())):
        del node["anyOf"]
    if (ref := node.pop("$ref", None)) is not None:
        if ref in following:
            raise SchemaError(f"the reference {ref!r} leads only to itself")
        if ref.startswith("#"):
            if (found := resolve(ref, root)) is None:
                raise SchemaError(f"the reference {ref!r} points to nothing")
            target = flatten(found, root, note, step, (*following, ref))
            node = merge(node, target) | {"$refs": [ref, *target.get("$refs", ())]}
        else:
            note(f"the reference {ref!r} is to another document, which is not fetched: any value is accepted")
    for part in node.pop("allOf", ()):
        node = merge(node, flatten(part, root, note, step, following))
    return node


def merge(first: Schema, second: Schema) -> Schema:
    """A node for the values that fit both. Of two descriptions, defaults or patterns, the first wins."""
    merged = second | first
    for key in first.keys() & second.keys():
        a, b = first[key], second[key]
        if key in BOUNDS or key in COUNTS:
            merged[key] = max(a, b) if "min" in key.lower() else min(a, b)
        elif key in ("required", "$refs"):
            merged[key] = list(dict.fromkeys(a + b))
        elif key == "enum":
            merged[key] = [value for value in a if value in b]
        elif key == "type":
            both = (name for name in (*a, *b) if allows(a, name) and allows(b, name))
            merged[key] = list(dict.fromkeys(both))
        elif key == "properties":
            shared = {name: {"allOf": [a[name], b[name]]} for name in a if name in b and a[name] != b[name]}
            merged[key] = a | b | shared
        elif key == "items" and a != b:
            merged[key] = {"allOf": [a, b]}
        elif key == "anyOf":
            merged[key] = [{"allOf": [branch, {"anyOf": b}]} for branch in a]
    return merged


def _tidy(raw: Any, note: Note) -> Schema:
    if raw is False:
        return {"type": []}
    if raw is True or raw is None or raw == []:
        return {}
    if isinstance(raw, str) and raw.lower() in _TYPES:
        note(f"the bare word {raw!r} is read as a type")
        raw = {"type": raw}
    if not isinstance(raw, dict):
        raise SchemaError(f"a schema must be an object, not {raw!r:.40}")
    node = {key: value for key, value in raw.items() if value is not None or key in ("const", "default")}
    node.pop("$refs", None)
    _modernise(node)
    for key in [key for key in node if key in _FORMS and not isinstance(node[key], _FORMS[key])]:
        if key == "properties" and node[key]:
            raise SchemaError("`properties` must be an object that maps names to schemas")
        if node.pop(key):
            note(f"`{key}` has the wrong form and is ignored")
    _tidy_type(node, note)
    _tidy_bounds(node, note)
    _tidy_required(node)
    for key in ("enum", "anyOf", "oneOf"):
        if node.get(key) == []:
            del node[key]
            note(f"the empty `{key}` is ignored")
    if "oneOf" in node:
        node = merge(node, {"anyOf": node.pop("oneOf")})
    return node


def _modernise(node: Schema) -> None:
    """Respell what older drafts and OpenAPI wrote in other ways."""
    if "const" in node:
        node["enum"] = [node.pop("const")]
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node.pop("items")
        if "additionalItems" in node:
            node["items"] = node.pop("additionalItems")
    if isinstance(node.get("required"), str) and "properties" in node:
        node["required"] = [node["required"]]
    if isinstance(node.get("required"), bool):
        del node["required"]  # Its parent reads it.
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(node.get(exclusive), bool) and node.pop(exclusive) and bound in node:
            node[exclusive] = node.pop(bound)


def _tidy_type(node: Schema, note: Note) -> None:
    if "type" not in node:
        return
    written = node.pop("type")
    words = written if isinstance(written, list) else [written]
    names = [_TYPES.get("null" if word is None else str(word).strip().lower(), "") for word in words]
    if not names or "" in names:
        note(f"the type {written!r:.60} is not one of JSON Schema's and is ignored")
        return
    if names != words:
        note(f"the type {written!r} is read as {' or '.join(names)}")
    node["type"] = list(dict.fromkeys(names))


def _tidy_bounds(node: Schema, note: Note) -> None:
    for key in [key for key in node if key in (*BOUNDS, *COUNTS, "multipleOf")]:
        written = bound = node.pop(key)
        if isinstance(written, str):
            with suppress(ValueError):
                bound = float(written)
        if type(bound) not in (int, float) or not -math.inf < bound < math.inf:
            note(f"`{key}` is not a number and is ignored")
        elif (key in COUNTS and bound < 0) or (key == "multipleOf" and bound <= 0):
            note(f"`{key}` is out of range and is ignored")
        elif abs(bound) < 2**63:  # Larger bounds are how generators spell "no limit".
            node[key] = int(bound) if key in COUNTS or bound == int(bound) else bound


def _tidy_required(node: Schema) -> None:
    listed = [name for name in node.get("required", ()) if isinstance(name, str)]
    marked = [
        name
        for name, member in node.get("properties", {}).items()
        if isinstance(member, dict) and member.get("required") is True
    ]
    if "required" in node or marked:
        node["required"] = list(dict.fromkeys(listed + marked))
