"""A stored schema as a flat union of shapes, with references, `allOf` and `enum` worked out."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

from ..json_schema.keywords import (
    APPLICATORS,
    BOUNDS,
    COUNTS,
    MEANINGFUL,
    Schema,
    allows,
    choices_of,
    json_type,
    whole,
)
from ..json_schema.references import DEFS, name_in
from ..json_schema.walk import children
from .stored import Stored

MAX_SHAPES = 100_000
MAX_INDIRECTION = 100
ANYTHING: Schema = {}

_TYPES = ("null", "boolean", "number", "string", "array", "object")
_MEANINGFUL = MEANINGFUL | {"$recursiveRef", "$id", "dependencies", "nullable"}
"""With those of other drafts. Any other keyword is a note, which says nothing of what is valid."""
_JUDGED = frozenset(
    {*BOUNDS, *COUNTS, "type", "const", "enum", "format", "pattern", "multipleOf", "uniqueItems", "items"}
    | {"prefixItems", "properties", "required", "additionalProperties", "propertyNames"}
)
_UNJUDGED = _MEANINGFUL - _JUDGED - {"$ref", "allOf", "anyOf", "oneOf"}
# One keyword of a group changes what the others mean, so a group cannot be put together from two schemas.
_GROUPS = (("additionalProperties", "properties"), ("items", "prefixItems"))


@dataclass(frozen=True, slots=True)
class Doubt:
    """A keyword that cannot be judged. It does no harm while the schema around it stays as it was."""

    keyword: str
    around: Schema


@dataclass(frozen=True, slots=True, eq=False)
class Shape:
    keywords: Schema
    doubts: tuple[Doubt, ...] = ()
    title: str = ""
    type: str = ""
    value: str | None = None
    """As JSON, if the shape is one value."""

    @property
    def family(self) -> str:
        return "number" if self.type == "integer" else self.type

    @property
    def fields(self) -> dict[str, Schema]:
        rest: Schema = self.keywords.get("additionalProperties", ANYTHING)
        named: dict[str, Schema] = self.keywords.get("properties", {})
        return dict.fromkeys(self.keywords.get("required", ()), rest) | named


@dataclass(frozen=True)
class Union:
    shapes: list[Shape]
    tag: str | None

    @cached_property
    def index(self) -> dict[tuple[str, str | None], list[Shape]]:
        """The shapes by family and value."""
        found: dict[tuple[str, str | None], list[Shape]] = {}
        for shape in self.shapes:
            found.setdefault((shape.family, shape.value), []).append(shape)
        return found

    @cached_property
    def families(self) -> set[str]:
        return {shape.family for shape in self.shapes}


class Shapes:
    """The shapes of one contract. Schemas are told apart by identity, and the contract keeps them alive."""

    def __init__(self, contract: Stored) -> None:
        self.contract = contract
        self._unions: dict[int, Union] = {}
        self._flat: dict[int, tuple[list[Shape], str | None]] = {}
        self._splits: dict[Shape, list[Shape]] = {}
        self._depth = 0

    def resolve(self, schema: Schema) -> Schema:
        """The definition, if a schema is no more than a reference to one."""
        for _ in range(MAX_INDIRECTION):
            if not schema.get("$ref", "").startswith(DEFS) or len(schema.keys() & _MEANINGFUL) > 1:
                break
            schema = self.contract.definitions[name_in(schema["$ref"])]
        return schema

    def union(self, schema: Schema) -> Union:
        if id(schema) not in self._unions:
            parts, tag = self._flatten(schema)
            self._splits |= {part: list(_split(part)) for part in parts if part not in self._splits}
            self._unions[id(schema)] = Union([shape for part in parts for shape in self._splits[part]], tag)
        return self._unions[id(schema)]

    def tags(self, shape: Shape, field: str) -> list[str]:
        """The values of an object's field, as JSON. None, unless they can be listed."""
        schema = shape.keywords.get("properties", {}).get(field, ANYTHING)
        values = [each.value for each in self.union(schema).shapes]
        return [] if None in values else values  # type: ignore[return-value]

    def _flatten(self, schema: Schema) -> tuple[list[Shape], str | None]:
        if id(schema) not in self._flat:
            self._depth += 1
            if self._depth > MAX_INDIRECTION:
                raise self.contract.damaged(
                    f"references go round in a circle, or past the limit of {MAX_INDIRECTION} in a row"
                )
            self._flat[id(schema)] = self._combine(schema)
            self._depth -= 1
        return self._flat[id(schema)]

    def _combine(self, schema: Schema) -> tuple[list[Shape], str | None]:
        doubts = sorted(schema.keys() & _UNJUDGED)
        if any(isinstance(value, list | dict) for value in choices_of(schema) or ()):
            doubts.append("enum")
        tag = schema.get("discriminator", {}).get("propertyName")
        factors = [self._flatten(each)[0] for each in schema.get("allOf", ())]
        if schema.get("$ref", "").startswith(DEFS):
            parts, tag = self._flatten(self.contract.definitions[name_in(schema["$ref"])])
            factors.append(parts)
        elif "$ref" in schema:
            doubts.append("$ref")
        for keyword in ("anyOf", "oneOf"):
            if keyword in schema:
                members = [self._flatten(each) for each in schema[keyword]]
                self._check_size(sum(len(parts) for parts, _ in members))
                factors.append([part for parts, _ in members for part in parts])
                tag = tag or next((inner for _, inner in members if inner), None)
        if "oneOf" in schema and not self._are_disjoint(schema["oneOf"], tag):
            doubts.append("oneOf")
        own = {keyword: value for keyword, value in schema.items() if keyword in _JUDGED}
        if len(factors) == 1 and not own and not doubts and "title" not in schema:
            return factors[0], tag  # `Order | None` holds the very shape of `Order`, which is judged once
        parts = [Shape(own, tuple(Doubt(each, schema) for each in doubts), schema.get("title", ""))]
        for factor in factors:
            self._check_size(len(parts) * len(factor))
            parts = [_both(left, right, schema) for left, right in product(parts, factor)]
        return parts, tag

    def _check_size(self, count: int) -> None:
        if count > MAX_SHAPES:
            raise self.contract.damaged(f"a union has more than the limit of {MAX_SHAPES:,} members")

    def _are_disjoint(self, members: list[Schema], tag: str | None) -> bool:
        """Then `oneOf` means the same as `anyOf`."""

        def marks_of(member: Schema) -> Iterator[tuple[str, str | None]]:
            for shape in self.union(member).shapes:
                tags = self.tags(shape, tag) if tag and shape.type == "object" else []
                yield from ((shape.family, value) for value in tags)
                if not tags:
                    yield shape.family, shape.value

        marks = [mark for member in members for mark in set(marks_of(member))]
        whole_families = {family for family, value in marks if value is None}
        return len(set(marks)) == len(marks) and not any(
            value is not None and family in whole_families for family, value in marks
        )


def _both(left: Shape, right: Shape, around: Schema) -> Shape:
    ours, theirs = left.keywords, right.keywords
    keywords = theirs | ours
    clashes = [key for key in ours.keys() & theirs.keys() - {"required"} if ours[key] != theirs[key]]
    if "required" in keywords:
        keywords["required"] = [*theirs.get("required", ()), *ours.get("required", ())]
    if "properties" in clashes and ours["properties"].keys().isdisjoint(theirs["properties"]):
        keywords["properties"] = theirs["properties"] | ours["properties"]
        clashes.remove("properties")
    for rest, named in _GROUPS:
        if (rest in ours and named in theirs) or (rest in theirs and named in ours):
            clashes.append(rest)
    doubts = (*left.doubts, *right.doubts, *([Doubt("allOf", around)] if clashes else ()))
    return Shape(keywords, doubts, right.title or left.title)


def _split(part: Shape) -> Iterator[Shape]:
    """A shape for each type, and for each value where those can be listed."""
    choices = choices_of(part.keywords)
    if "const" in part.keywords and "enum" in part.keywords:
        choices = [each for each in part.keywords["enum"] if each == part.keywords["const"]]
    types = part.keywords.get("type", _TYPES)
    if choices is None:
        yield from (replace(part, type=kind) for kind in types if kind not in ("null", "boolean"))
    for value in [False, True, None] if choices is None else choices:
        value = whole(value)
        if allows(types, kind := json_type(value)):
            text = None if kind in ("array", "object") else json.dumps(value, ensure_ascii=False)
            yield replace(part, type=kind, value=text)


def are_same(left: Schema, lefts: Shapes, right: Schema, rights: Shapes) -> bool:
    """Whether two schemas differ only in names, notes and the order of what has none."""
    pending, seen = [(left, right)], set()
    while pending:
        left, right = pending.pop()
        left, right = lefts.resolve(left), rights.resolve(right)
        if (id(left), id(right)) in seen:
            continue
        seen.add((id(left), id(right)))
        (rules, ours), (other_rules, theirs) = _taken_apart(left, lefts), _taken_apart(right, rights)
        if rules != other_rules or ours.keys() != theirs.keys():
            return False
        pending += [(ours[place], theirs[place]) for place in ours]
    return True


def _taken_apart(schema: Schema, shapes: Shapes) -> tuple[dict[str, set[str]], dict[Any, Schema]]:
    """Its own rules, in a form that `==` can compare, and the schemas inside it by their places."""
    inside = {(keyword, key): child for keyword, key, child in children(schema)}
    rules = {}
    for keyword in schema.keys() & _MEANINGFUL:
        values = schema[keyword] if keyword in ("required", "enum", "type") else [schema[keyword]]
        if keyword == "$ref" and schema[keyword].startswith(DEFS):
            inside[keyword, None] = shapes.contract.definitions[name_in(schema[keyword])]
        else:
            rules[keyword] = {
                json.dumps(each, sort_keys=True) for each in values if keyword not in APPLICATORS
            }
    return rules, inside
