"""Variants of a type's pydantic-core schema.

A user's type is written to validate fresh input. Recording it needs more: a dump that is always JSON,
a load that inverts the dump without running validators again, and a checkpoint that hides nothing.
"""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from pydantic import BaseModel
from pydantic_core import core_schema

Node: TypeAlias = dict[str, Any]
Rule: TypeAlias = Callable[[Node], Node]

BASE64: Any = {"ser_json_bytes": "base64", "val_json_bytes": "base64"}
# NaN is spelled out, not turned into null, so that it can be noticed.
DUMP_CONFIG: Any = {**BASE64, "ser_json_inf_nan": "constants"}

_CHILD_KEYS = frozenset(
    """
    schema items_schema keys_schema values_schema choices steps lax_schema strict_schema json_schema
    python_schema fields definitions extras_schema arguments_schema computed_fields return_schema
    """.split()  # noqa: SIM905
)
_CLASSES = ("model", "dataclass", "typed-dict")
_FIELD_LISTS = ("model-fields", "dataclass-args", "typed-dict")
_FIELDS = ("model-field", "dataclass-field", "typed-dict-field")
_VALIDATORS = ("function-before", "function-after", "function-wrap")
_CONVERTERS = (
    *_VALIDATORS,
    "function-plain",
    "is-instance",
    "json-or-python",
    "lax-or-strict",
    "chain",
    "any",
)


def _map_children(node: Node, rule: Rule) -> Node:
    def visit(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(visit, value))
        if not isinstance(value, dict):
            return value
        if isinstance(value.get("type"), str):
            return rule(value)
        return {key: visit(item) for key, item in value.items()}

    return {key: visit(value) if key in _CHILD_KEYS else value for key, value in node.items()}


def nodes(schema: Node) -> Iterator[Node]:
    pending = [schema]

    def collect(child: Node) -> Node:
        pending.append(child)
        return child

    while pending:
        node = pending.pop()
        yield node
        _map_children(node, collect)


def for_results(node: Node) -> Node:
    """Validates what a tool returns. A lazy iterable is read out, since a record is read many times."""
    node = _map_children(node, for_results)
    if node["type"] == "generator":
        node["type"] = "list"
    return node


def for_model_text(node: Node, *, closed: bool) -> Node:
    """Validates what a model wrote. `closed` refuses unknown keys unless the type itself decides."""
    node = _map_children(node, lambda child: for_model_text(child, closed=closed))
    if node["type"] == "generator":
        node["type"] = "list"
    elif node["type"] == "float":
        node["allow_inf_nan"] = False
    elif closed and node["type"] in _CLASSES and "extra_behavior" not in node:
        node["config"] = {"extra_fields_behavior": "forbid", **node.get("config", {})}
    return node


def for_dump(node: Node) -> Node:
    node = _map_children(node, for_dump)
    if node["type"] == "generator":
        node["type"] = "list"
    elif node["type"] in _CLASSES:
        node["config"] = {**node.get("config", {}), **DUMP_CONFIG}
    return node


def for_load(node: Node) -> Node:
    """Reads back what `for_dump` wrote."""
    if _has_own_serializer(node):
        return node
    if node["type"] in _VALIDATORS and _only_checks(node):
        return for_load(node["schema"]) | {key: node[key] for key in ("ref",) if key in node}
    node = _map_children(node, for_load)
    kind = node["type"]
    if node.get("strict"):
        node["strict"] = False
    if kind == "generator":
        node["type"] = "list"
    elif kind == "json":
        return node.get("schema", {"type": "any"})  # type: ignore[no-any-return]
    elif kind in _FIELDS:
        node.pop("validation_alias", None)
        if "serialization_alias" in node:
            node["validation_alias"] = node["serialization_alias"]
        if node.get("init") is False:
            node["init"] = True
    elif kind in _CLASSES:
        config = node.get("config", {})
        if config.get("strict") or config.get("validate_by_alias") is False:
            node["config"] = {**config, "strict": False, "validate_by_alias": True}
    if kind in _FIELD_LISTS and node.get("computed_fields"):
        return _without_computed_keys(node)
    return node


def for_checkpoint(node: Node) -> Node:
    """The type with nothing masked, excluded or reformatted. Dump it and load it as any other."""
    if is_secret(node):
        held = next(inner for inner in nodes(node) if inner["type"] == "json-or-python")["json_schema"][
            "schema"
        ]
        reveal = core_schema.wrap_serializer_function_ser_schema(
            lambda secret, dump: dump(secret.get_secret_value()), schema=for_dump(for_checkpoint(held))
        )
        return {**node, "serialization": reveal}
    node = _map_children(node, for_checkpoint)
    for key in ("serialization_exclude", "serialization_exclude_if"):
        node.pop(key, None)
    if node.get("computed_fields"):
        node["computed_fields"] = []
    if _has_own_serializer(node):
        inner = node
        while inner["type"] in ("default", "nullable"):
            inner = inner["schema"]
        # Under a converter the serializer may be the only way to JSON.
        if inner["type"] not in _CONVERTERS:
            del node["serialization"]
    return node


def is_secret(node: Node) -> bool:
    function = node.get("serialization", {}).get("function")
    return _from_pydantic(function) and "secret" in function.__name__


def _from_pydantic(function: Any) -> bool:
    function = getattr(function, "func", function)
    return str(getattr(function, "__module__", "")).startswith("pydantic")


def _has_own_serializer(node: Node) -> bool:
    serializer = node.get("serialization")
    if serializer is None:
        return False
    return node["type"] in _VALIDATORS or not _from_pydantic(serializer.get("function"))


def _only_checks(node: Node) -> bool:
    """Whether a validator works on a value that already has its type, or is what makes that type."""
    function = node["function"]["function"]
    if isinstance(function, type) or _from_pydantic(function):
        return False
    if "__get_pydantic_core_schema__" in getattr(function, "__qualname__", ""):
        return False
    if owner := getattr(function, "__func__", None) and function.__self__:
        return isinstance(owner, type) and (issubclass(owner, BaseModel) or dataclasses.is_dataclass(owner))
    # A model's own after-validator may set up private state.
    return node["type"] != "function-after" or node["schema"]["type"] not in _CLASSES


def _without_computed_keys(fields: Node) -> Node:
    computed = {field.get("alias") or field["property_name"] for field in fields["computed_fields"]}

    def drop(data: Any) -> Any:
        return {key: data[key] for key in data if key not in computed} if isinstance(data, dict) else data

    return {"type": "function-before", "function": {"type": "no-info", "function": drop}, "schema": fields}
