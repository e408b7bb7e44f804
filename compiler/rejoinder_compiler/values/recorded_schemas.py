"""Variants of a type's pydantic-core schema for values that are already recorded.

A user's type is written to validate fresh input. A record needs a dump that is always JSON, and a load
that inverts it without running validators again.
"""

import contextlib
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from pydantic import BaseModel, SecretStr
from pydantic_core import PydanticSerializationUnexpectedValue, core_schema, from_json

from .core_schemas import BASE64
from .enums import choices_of
from .internals import JSON_SCHEMA_FUNCTIONS, from_pydantic, type_behind
from .schema_nodes import (
    CLASSES,
    FIELD_LISTS,
    FIELDS,
    VALIDATORS,
    Node,
    has_own_serializer,
    is_check,
    is_masked,
    is_secret,
    map_children,
    unwrapped,
    validated_class,
    with_metadata,
    wrapped,
)
from .snapshots import snapshot

MASK = "**********"
# NaN is spelled out, not turned into null, so that it can be noticed.
DUMP_CONFIG: Any = {**BASE64, "ser_json_inf_nan": "constants"}

_BOUNDS = (
    "ge",
    "gt",
    "le",
    "lt",
    "multiple_of",
    "min_length",
    "max_length",
    "pattern",
    "max_digits",
    "decimal_places",
)
_CONVERTERS = (
    *VALIDATORS,
    "function-plain",
    "is-instance",
    "json-or-python",
    "lax-or-strict",
    "chain",
    "any",
)
_CLASS_OF = {
    cls.__name__.lower(): cls for cls in (int, float, Decimal, date, datetime, time, timedelta, UUID)
}
SETS = ("set", "frozenset")
_ANY: Node = {"type": "any"}


def for_record(node: Node) -> Node:
    """What every variant here starts from: it promises only what holds of a value after validation."""
    node = map_children(node, for_record)
    kind = node["type"]
    if kind in ("function-after", "function-wrap") and is_check(node):
        node["schema"] = _unbounded(node["schema"])  # the validator may move the value past them
    elif (
        kind == "function-after" and is_masked(node["schema"]) and from_pydantic(node["function"]["function"])
    ):
        return unwrapped(node, node["schema"])  # a mask has no part in a secret's length
    elif kind == "bytes" or (kind == "str" and (node.get("to_upper") or node.get("to_lower"))):
        return _unbounded(node)  # they do not hold of the text that is dumped
    elif _has_coded_keys(node):
        node["metadata"] = {JSON_SCHEMA_FUNCTIONS: [_with_text_keys]}
    elif (
        kind == "default"
        and node.get("default", ...) is None
        and node["schema"]["type"] not in ("nullable", "any")
    ):
        node["schema"] = {"type": "nullable", "schema": node["schema"]}  # `size: int = None`
    elif kind in ("datetime", "time") and node.get("tz_constraint") in (None, "naive"):
        return with_metadata(node, JSON_SCHEMA_FUNCTIONS, [_with_optional_offset])
    elif is_secret(node):
        node["serialization"] = {**node["serialization"], "return_schema": _ANY}
        node["metadata"] = {JSON_SCHEMA_FUNCTIONS: [lambda *_: {"type": "string", "format": "password"}]}
    return node


def _with_optional_offset(node: Node, describe: Callable[[Node], Node]) -> Node:
    """The formats `date-time` and `time` promise an offset, which a naive value does not have."""
    described = describe(node)
    if described.get("format") not in ("date-time", "time"):
        return described
    local = {"type": "string", "format": f"{described['format']}-local"}
    return described | local if node.get("tz_constraint") else {"anyOf": [described, local]}


def _has_coded_keys(node: Node) -> bool:
    """Whether it is a mapping with keys that JSON turns into text, and that pydantic does not read back."""
    keys = node.get("keys_schema", _ANY)
    choices = [getattr(each, "value", each) for each in choices_of(keys)]
    return keys["type"] == "nullable" or not all(isinstance(choice, str) for choice in choices)


def _with_text_keys(mapping: Node, describe: Callable[[Node], Node]) -> Node:
    return {key: value for key, value in describe(mapping).items() if key != "propertyNames"}


def _read_key(key: Any, validate: Callable[[Any], Any]) -> Any:
    try:
        return validate(key)
    except ValueError:
        return validate(None if key == "None" else from_json(key))


def _unbounded(node: Node) -> Node:
    if node["type"] == "nullable" or is_check(node):
        return {**node, "schema": _unbounded(node["schema"])}
    return {key: value for key, value in node.items() if key not in _BOUNDS}


def for_dump(node: Node) -> Node:
    node = map_children(node, for_dump)
    if node["type"] in CLASSES:
        node["config"] = {**node.get("config", {}), **DUMP_CONFIG}
    elif node["type"] in SETS and "serialization" not in node:
        node["serialization"] = core_schema.wrap_serializer_function_ser_schema(
            lambda items, dump: in_order(dump(items)), when_used="json"
        )
    elif node["type"] == "union":
        node["choices"] = [*map(_serializing_only_its_own, node["choices"])]
    return node


def _serializing_only_its_own(choice: Any) -> Any:
    """pydantic lets the first member's serializer write any value of a union: `float` makes 150 of "0150"."""
    if isinstance(choice, tuple):
        return _serializing_only_its_own(choice[0]), choice[1]
    # A validator may give a value any class, so only a member that has none is sure of its own.
    serializer, cls = choice.get("serialization", {}), _CLASS_OF.get(choice["type"])
    if not (cls and "function" in serializer) or from_pydantic(serializer["function"]):
        return choice

    def serialize(value: Any, *rest: Any) -> Any:
        if not isinstance(value, cls):
            raise PydanticSerializationUnexpectedValue("It is another member")
        return serializer["function"](value, *rest)

    return {**choice, "serialization": {**serializer, "function": serialize}}


def in_order(items: list[Any], data_of: Callable[[Any], Any] = lambda item: item) -> list[Any]:
    """A set's own order changes from one process to the next."""
    try:
        return sorted(items, key=data_of)
    except TypeError:
        return sorted(items, key=lambda item: repr(data_of(item)))


def for_load(node: Node) -> Node:
    """Reads back what `for_dump` wrote."""
    if has_own_serializer(node):
        return _without_after_checks(node)  # the others may be what reads the serializer's format
    if is_secret(node):
        return wrapped("function-wrap", _unless_masked, map_children(node, for_load))
    if node["type"] == "function-plain" and (declared := type_behind(node)):
        return unwrapped(node, for_load(declared))
    if node["type"] in FIELDS:
        node = {key: value for key, value in node.items() if key != "validation_alias"}
        if "serialization_alias" in node:
            node["validation_alias"] = node["serialization_alias"]
        if node.get("serialization_exclude") and node["schema"]["type"] != "default":
            node["schema"] = {"type": "default", "schema": node["schema"], "default": None}
            node.pop("required", None)
    if node["type"] == "function-after" and not (
        is_check(node) or from_pydantic(node["function"]["function"])
    ):
        node = {
            **node,
            "function": {**node["function"], "function": _only_converting(node["function"]["function"])},
        }
    if _has_coded_keys(node):
        node = _passive(node, for_load)
        return {**node, "keys_schema": wrapped("function-wrap", _read_key, node["keys_schema"])}
    if node["type"] in FIELD_LISTS and node.get("computed_fields"):
        return _without_computed_keys(_passive(node, for_load))
    return _passive(node, for_load)


def for_recheck(node: Node) -> Node:
    """Looks inside instances, which pydantic trusts: a dataclass, or a model changed since it was made."""
    is_function = node["type"] in (*VALIDATORS, "function-plain")
    if (
        is_function
        and not is_check(node)
        and (
            "serialization" in node
            or not from_pydantic(node["function"]["function"])
            or node.get("schema", _ANY)["type"] == "enum"  # `use_enum_values`
        )
    ):
        return unwrapped(node, _ANY)
    if node.get("serialization_exclude"):  # it is in no dump, and may not have been saved
        return {**node, "schema": {"type": "default", "schema": _ANY, "default": None}} | (
            {"required": False} if "required" in node else {}
        )
    if node["type"] in ("model", "dataclass"):
        node = {**node, "revalidate_instances": "always"}
    return _passive(node, for_recheck)


def _passive(node: Node, rule: Callable[[Node], Node]) -> Node:
    """The node with nothing that changes a value again, or refuses one that was right when it was made."""
    if is_check(node):
        if node["type"] == "function-after" and getattr(
            validated_class(node), "__private_attributes__", None
        ):
            hook = {**node["function"], "function": keeping_fields(node["function"]["function"])}
            return {**node, "function": hook, "schema": rule(node["schema"])}
        return unwrapped(node, rule(node["schema"]))
    if node["type"] == "json":
        return unwrapped(node, rule(node.get("schema", _ANY)))
    node = map_children(node, rule)
    node.pop("now_op", None)
    for key, passive in (("strict", False), ("init", True), ("custom_init", False)):
        if node.get(key, passive) != passive:
            node[key] = passive
    config = node.get("config", {})
    if config.get("strict") or config.get("validate_by_alias") is False:
        node["config"] = {**config, "strict": False, "validate_by_alias": True}
    if node["type"] == "dataclass" and node.get("post_init"):
        return wrapped(
            "function-after", keeping_fields(node["cls"].__post_init__), {**node, "post_init": False}
        )
    if node["type"] == "model" and node.pop("post_init", None):
        return wrapped("function-after", keeping_fields(lambda model: model.model_post_init(None)), node)
    return node


def _without_after_checks(node: Node) -> Node:
    if node["type"] == "function-after" and is_check(node):
        return unwrapped(node, _without_after_checks(node["schema"]))
    if node["type"] in ("default", "nullable"):
        return {**node, "schema": _without_after_checks(node["schema"])}
    return node


def _only_converting(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function in a type's own schema may give a value its class. Any other change, it has made before."""

    def convert(value: Any, *info: Any) -> Any:
        converted = function(snapshot(value), *info)
        return value if type(converted) is type(value) else converted

    return convert


def _unless_masked(value: Any, validate: Callable[[Any], Any]) -> Any:
    return SecretStr(MASK) if isinstance(value, str) and value == MASK else validate(value)


def keeping_fields(hook: Callable[..., Any]) -> Callable[..., Any]:
    """Runs a hook for the private state that it sets up. It had its say on the fields when they were made."""

    def run(instance: Any, *info: Any) -> Any:
        names = instance.__dict__ if isinstance(instance, BaseModel) else instance.__dataclass_fields__
        fields = snapshot({name: getattr(instance, name) for name in names if hasattr(instance, name)})
        with contextlib.suppress(Exception):
            hook(instance, *info)
        for name, value in fields.items():
            object.__setattr__(instance, name, value)
        return instance

    return run


def _without_computed_keys(fields: Node) -> Node:
    computed = {field.get("alias") or field["property_name"] for field in fields["computed_fields"]}

    def drop(data: Any) -> Any:
        return {key: data[key] for key in data if key not in computed} if isinstance(data, dict) else data

    return wrapped("function-before", drop, fields)


def for_checkpoint(node: Node) -> Node:
    """The type with nothing excluded or reformatted. `for_load` of it reads the JSON of a whole value."""
    node = map_children(node, for_checkpoint)
    for key in ("serialization_exclude", "serialization_exclude_if"):
        node.pop(key, None)
    if node.get("computed_fields"):
        node["computed_fields"] = []
    if has_own_serializer(node):
        inner = node
        while inner["type"] in ("default", "nullable") or is_check(inner):
            inner = inner["schema"]
        # Under a converter the serializer may be the only way to JSON.
        if inner["type"] not in _CONVERTERS:
            del node["serialization"]
    return node
