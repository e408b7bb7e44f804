"""Finds the members of a union that JSON cannot tell apart."""

import itertools
from collections.abc import Callable
from functools import cache
from typing import Any

from pydantic_core import SchemaValidator, to_json

from .core_schemas import validator_of
from .enums import choices_of, json_of
from .schema_nodes import CLASSES, FIELD_LISTS, VALIDATORS, Node, nodes

_IMPORTED_BASE = ("rejoinder.mcp.models", "ImportedModel")
_NO_RULES = ("metadata", "serialization", "ref", "strict")


def look_alikes(schema: Node) -> tuple[str, str] | None:
    """The names of two members of a union, if whatever is written for the first could mean the second."""
    shapes = Shapes(schema)
    for union in (node for node in nodes(schema) if node["type"] == "union"):
        for one, other in itertools.permutations(shapes.members(union), 2):
            if (names := shapes.names(one, other)) and shapes.is_covered(one, other, set()):
                return names
    return None


class Shapes:
    """Compares the parts of one schema."""

    def __init__(self, schema: Node) -> None:
        self._definitions = {
            each["ref"]: each for node in nodes(schema) for each in node.get("definitions", ())
        }

    def members(self, union: Node) -> list[Node]:
        """None, if the user has said that the first to fit is the one."""
        choices = () if union.get("mode") == "left_to_right" else union["choices"]
        members = [self._resolved(each[0] if isinstance(each, tuple) else each) for each in choices]
        return [each for each in members if not self._is_imported(each)]

    def _is_imported(self, node: Node) -> bool:
        """An imported tool's arguments go on as the JSON that was written, so their class decides nothing."""
        bases = getattr(_class_in(self._item_of(node)).get("cls"), "__mro__", ())
        return any((base.__module__, base.__name__) == _IMPORTED_BASE for base in bases)

    def _item_of(self, node: Node) -> Node:
        """What a list holds, or any other node itself."""
        return self._resolved(node.get("items_schema", node)) if node["type"] == "list" else node

    def _resolved(self, node: Node) -> Node:
        while node["type"] in ("definition-ref", "default"):
            node = node["schema"] if node["type"] == "default" else self._definitions[node["schema_ref"]]
        return node

    def names(self, one: Node, other: Node) -> tuple[str, str] | None:
        """The two classes that differ, where the members are such classes or lists of them."""
        if "items_schema" in one and "items_schema" in other and "tuple" not in (one["type"], other["type"]):
            one, other = self._resolved(one["items_schema"]), self._resolved(other["items_schema"])
        if "cls" in one and "cls" in other and one["cls"] is not other["cls"]:
            return one["cls"].__name__, other["cls"].__name__
        return None

    def is_covered(self, one: Node, other: Node, assumed: set[tuple[int, int]]) -> bool:
        """Whether `other` is sure to take all that `one` takes."""
        one, other = self._resolved(one), self._resolved(other)
        if (id(one), id(other)) in assumed:
            return True
        assumed = assumed | {(id(one), id(other))}
        if one["type"] in CLASSES and other["type"] in CLASSES:
            if one.get("root_model") and other.get("root_model"):
                return self.is_covered(one["schema"], other["schema"], assumed)
            ours, theirs = self._fields(one), self._fields(other)
            if ours is None or theirs is None or (_extends(other, one) and len(theirs) > len(ours)):
                return False
            return (
                _required(theirs) <= _required(ours)
                and all(
                    key in theirs and self.is_covered(field["schema"], theirs[key]["schema"], assumed)
                    for key, field in ours.items()
                )
                and bool(ours or not theirs)
            )
        if other["type"] == "nullable":
            return self.is_covered(
                one["schema"] if one["type"] == "nullable" else one, other["schema"], assumed
            )
        if (choices := _choices(one)) and (others := _choices(other)):
            return choices <= others
        if one["type"] == other["type"] == "list" and _rules(one).keys() == _rules(other).keys() == {
            "type",
            "items_schema",
        }:
            return self.is_covered(one["items_schema"], other["items_schema"], assumed)
        return _rules(one) == _rules(other)

    def _fields(self, node: Node) -> dict[str, Node] | None:
        """By the key that a model writes. `None` if a validator or an alias path reads the object."""
        if (named := _named_fields(node)) is None:
            return None
        keys = [(field.get("validation_alias", name), field) for name, field in named.items()]
        return dict(keys) if all(isinstance(key, str) for key, _ in keys) else None

    def keys_if_all_optional(self, node: Node) -> set[str]:
        """The keys of a class that takes any object at all, and would drop what it does not know."""
        fields = _named_fields(node)
        if not fields or _required(fields) or "extra_fields_behavior" in node.get("config", {}):
            return set()
        keys = {key for name, field in fields.items() for key in _keys(field.get("validation_alias", name))}
        return keys | fields.keys() if node["config"].get("validate_by_name") else keys

    def tie_finder(self, union: Node) -> Callable[[Any], bool] | None:
        """Tells whether one member fits an object, or a list of them, best. pydantic would take the first."""
        members = [(each, _class_in(self._item_of(each))) for each in self.members(union)]
        objects = [(each, inner, fields) for each, inner in members if (fields := self._fields(inner))]
        if len(objects) < 2:
            return None

        @cache
        def validator(index: int) -> SchemaValidator:
            member = {key: value for key, value in objects[index][0].items() if key != "ref"}
            return validator_of(
                {"type": "definitions", "schema": member, "definitions": [*self._definitions.values()]}
            )

        def fits(index: int, value: Any, *, strict: bool | None = None) -> bool:
            try:
                validator(index).validate_json(to_json(value), strict=strict)
            except ValueError:
                return False
            return True

        def is_clear(value: Any) -> bool:
            items = value if isinstance(value, list) else [value]
            if not (items and all(isinstance(item, dict) for item in items)):
                return True
            known = {
                index: sum(len(fields.keys() & item.keys()) for item in items)
                for index, (_, _, fields) in enumerate(objects)
                if _required(fields) <= items[0].keys()
            }
            if len({*known.values()}) == len(known):
                return True
            fitting = [index for index in known if fits(index, value)]
            most = max(map(known.__getitem__, fitting), default=0)
            best = [index for index in fitting if known[index] == most]
            if len(best) > 1:  # `"1"` is plainly for the member that takes text
                best = [index for index in best if fits(index, value, strict=True)] or best
            classes = [objects[index][1] for index in best]
            return all(each["cls"] is classes[0]["cls"] or _extends(each, classes[0]) for each in classes)

        return is_clear


def _named_fields(node: Node) -> dict[str, Node] | None:
    listed = node if node["type"] == "typed-dict" else node.get("schema", {"type": ""})
    if listed["type"] not in FIELD_LISTS:
        return None
    fields = listed["fields"]
    return fields if isinstance(fields, dict) else {each["name"]: each for each in fields}


def _keys(alias: Any) -> list[str]:
    """Where an alias looks first. It is a key, a path, or a choice of paths."""
    if isinstance(alias, str):
        return [alias]
    return [path[0] for path in alias] if isinstance(alias[0], list) else alias[:1]


def _class_in(node: Node) -> Node:
    while node["type"] in VALIDATORS:
        node = node["schema"]
    return node


def _extends(node: Node, base: Node) -> bool:
    """An object with none of a subclass's own fields is plainly the base."""
    return base["cls"] in getattr(node["cls"], "__mro__", ())


def _required(fields: dict[str, Node]) -> set[str]:
    return {
        key
        for key, field in fields.items()
        if field["schema"]["type"] != "default" and field.get("required", True)
    }


def _choices(node: Node) -> set[bytes]:
    return {to_json(json_of(each)) for each in choices_of(node)}


def _rules(node: Node) -> Node:
    return {key: value for key, value in node.items() if key not in _NO_RULES}
