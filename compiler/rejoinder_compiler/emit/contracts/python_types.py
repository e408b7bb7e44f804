"""Python annotations for a contract's schemas, through datamodel-code-generator."""

import ast
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ...importer import values
from ...importer.annotations import python_types
from ...importer.layout import substitute
from ..lowering.references import DEFS
from .schemas import Schema, choices_of, reference, types_of

_TYPED_FORMATS = {"date", "date-time", "time", "duration", "decimal", "uuid"}
# The formats agree on what is valid only if "3" is not taken for 3.
_STRICT = {"str": "StrictStr", "int": "StrictInt", "float": "StrictFloat", "bool": "StrictBool"}
_RENAMED = _STRICT | {"timedelta": "dt.timedelta"}
_READ_FROM_NUMBERS_TOO = ("Decimal", "dt.date", "dt.datetime", "dt.time", "dt.timedelta")
FROM_TEXT = "_from_text"
"""The module's own validator, which refuses a number where the contract has text."""


@dataclass(slots=True)
class Type:
    """A schema in the subset that the generator is given. Its `M0`, `M1`... stand for `slots`."""

    schema: Schema = field(default_factory=dict)
    slots: list[Schema] = field(default_factory=list)
    """References and tagged unions. With those taken out, few types are distinct, and that is quick."""


def is_model(schema: Any) -> bool:
    return (
        isinstance(schema, dict)
        and types_of(schema) == ["object"]
        and ("properties" in schema or bool(schema.get("required")))
    )


def lower(schema: Any, name_model: Callable[[Schema], str]) -> Type:
    """`name_model` is given each object that has no name of its own yet."""
    result = Type()

    def slot(content: Schema) -> Schema:
        result.slots.append(content)
        return reference(f"M{len(result.slots) - 1}")

    def union(node: Any) -> Schema:
        options = list({json.dumps(each): each for each in branches(node)}.values())
        return {} if {} in options or not options else options[0] if len(options) == 1 else {"anyOf": options}

    def branches(node: Any) -> Iterator[Schema]:
        if not isinstance(node, dict):
            yield {}
        elif "$ref" in node or "discriminator" in node:
            yield slot(node)
        elif (choices := choices_of(node)) is not None:
            yield from map(_unshown, values.choices({"enum": choices}, _ignore))
        elif types := types_of(node):
            yield from (typed(node | {"type": kind}, kind) for kind in types)
        else:
            for member in node.get("oneOf") or node.get("anyOf") or node.get("allOf", [True])[:1]:
                yield from branches(member)

    def typed(node: Schema, kind: str) -> Schema:
        match kind:
            case "string":
                format = node.get("format", "").rstrip("0123456789")  # `uuid4`
                if format in _TYPED_FORMATS:
                    return {"type": kind, "format": format}
                return _unshown(values.string(node, _ignore))
            case "integer" | "number":
                return values.number(node, kind, _ignore)
            case "array":
                limits = {"type": kind, **values.pick(node, "minItems", "maxItems")}
                positions = node.get("prefixItems", ())
                if positions and node.get("minItems") == node.get("maxItems") == len(positions):
                    return limits | {"prefixItems": [*map(union, positions)]}
                rest = [] if node.get("maxItems") == len(positions) else [node.get("items", True)]
                return limits | {"items": union({"anyOf": [*positions, *rest]})}
            case "object" if is_model(node):
                return slot(reference(name_model(node)))
            case "object":
                patterns = [*node.get("patternProperties", {}).values()]
                rest = node.get("additionalProperties", not patterns)
                entries = union({"anyOf": [*patterns, rest] if rest is not False else patterns})
                return {"type": kind, "additionalProperties": entries}
        return {"type": kind}

    result.schema = union(schema)
    return result


def annotations(
    types: Sequence[Type], fill: Callable[[Schema], ast.expr], spell: Callable[[str], str]
) -> list[ast.expr]:
    """`fill` writes what a slot stands for, and `spell` gives a library's name as the module imports it."""
    placeholders = [f"M{index}" for index in range(max(len(each.slots) for each in types))]
    written = python_types([each.schema for each in types], {DEFS + name: name for name in placeholders})

    def renamed(slots: Mapping[str, Schema], name: str) -> ast.expr:
        if name in slots:
            return fill(slots[name])
        name = _RENAMED.get(name, name)
        if name not in _READ_FROM_NUMBERS_TOO:
            return ast.Name(spell(name))
        parts: list[ast.expr] = [ast.Name(spell(each)) for each in (name, FROM_TEXT)]
        return ast.Subscript(ast.Name(spell("Annotated")), ast.Tuple(parts))

    return [
        substitute(annotation, partial(renamed, dict(zip(placeholders, each.slots, strict=False))))
        for each, annotation in zip(types, written, strict=True)
    ]


def _unshown(schema: Schema) -> Schema:
    return {keyword: value for keyword, value in schema.items() if keyword != values.SHOWN}


def _ignore(note: str) -> None:
    """What a model cannot check, it accepts: the server has checked it."""
