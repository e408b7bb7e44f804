"""A type's pydantic-core schema, as every variant of it starts, and as it checks what a tool returns."""

from collections.abc import Callable
from typing import Any

from pydantic_core import SchemaValidator, core_schema

from . import enums, internals, libraries
from .schema_nodes import (
    CHECK,
    VALIDATORS,
    Node,
    map_children,
    secret_made_by,
    validated_class,
    with_metadata,
    wrapped,
)

BASE64: Any = {"ser_json_bytes": "base64", "val_json_bytes": "base64"}


def normalised(node: Node, is_validator: Callable[[Any], bool]) -> Node:
    function = node.get("function", {}).get("function")
    if node["type"] == "function-after" and internals.encodes_bytes(function):
        # `Base64Bytes` and its kin are text already, and must not go through base64 a second time.
        encode = node["serialization"]["function"]
        as_text = core_schema.plain_serializer_function_ser_schema(lambda data: encode(data).decode())
        return {
            **node,
            "schema": wrapped("function-before", _as_bytes, {**node["schema"]}),
            "serialization": as_text,
        }
    node = map_children(node, lambda child: normalised(child, is_validator))
    if node["type"] in VALIDATORS and is_validator(function):
        return with_metadata(node, CHECK, True)
    if (secret := secret_made_by(node)) and not internals.from_pydantic(secret.__get_pydantic_core_schema__):
        mask = core_schema.plain_serializer_function_ser_schema(
            internals.secret_serializers()[1], info_arg=True
        )
        node.setdefault("serialization", mask)
    elif node["type"] == "generator":  # a record is read many times
        node["type"] = "list"
    elif node["type"] == "bytes":
        node["metadata"] = {
            internals.JSON_SCHEMA_UPDATES: {"format": "base64url"},
            **node.get("metadata", {}),
        }
    elif node["type"] in ("enum", "literal"):
        return enums.writable(node)
    return node


def _as_bytes(value: Any) -> Any:
    return value.encode() if isinstance(value, str) else value


def for_results(node: Node) -> Node:
    """Validates what a tool returns."""
    node = map_children(node, for_results)
    if cls := validated_class(node):
        # pydantic would run a class's own validators again on an instance that has passed them.
        def once(value: Any, validate: Callable[[Any], Any]) -> Any:
            return value if isinstance(value, cls) else validate(value)

        return wrapped("function-wrap", once, node)
    return node


def validator_of(schema: Node) -> SchemaValidator:
    return internals.build_validator(_readable(schema), BASE64)


def _readable(node: Node) -> Node:
    """Adds what pydantic needs to read a table's row, and any member of an enum."""
    node = map_children(node, _readable)
    if node["type"] == "model" and libraries.has_sqlmodel_init(node["cls"]):
        node["custom_init"] = False
        if libraries.is_table(node["cls"]):
            return wrapped("function-after", libraries.as_row, node)
    return enums.readable(node)


def reads_as_declared(node: Node) -> bool:
    return not enums.odd_members(node) and not (node["type"] == "model" and libraries.is_table(node["cls"]))
