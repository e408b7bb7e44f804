"""Variants of a type's pydantic-core schema that validate fresh input. `recorded_schemas` has the rest."""

from collections.abc import Callable
from typing import Any

from pydantic import EncodedBytes
from pydantic_core import PydanticCustomError, ValidationError, core_schema

from .schema_nodes import CLASSES, FIELDS, Node, map_children, nodes, validated_class, wrapped

BASE64: Any = {"ser_json_bytes": "base64", "val_json_bytes": "base64"}
NEEDLESS_NULL = "needless_null"


def normalised(node: Node) -> Node:
    """What every variant starts from."""
    if node["type"] == "function-after" and node["schema"]["type"] == "bytes" and _encodes_bytes(node):
        # `Base64Bytes` and its kin are text already, and must not go through base64 a second time.
        encode = node["serialization"]["function"]
        as_text = core_schema.plain_serializer_function_ser_schema(lambda data: encode(data).decode())
        return {
            **node,
            "schema": wrapped("function-before", _as_bytes, node["schema"]),
            "serialization": as_text,
        }
    node = map_children(node, normalised)
    if node["type"] == "generator":  # a record is read many times
        node["type"] = "list"
    elif node["type"] == "bytes":
        node["metadata"] = {"pydantic_js_updates": {"format": "base64url"}, **node.get("metadata", {})}
    return node


def _encodes_bytes(node: Node) -> bool:
    return isinstance(getattr(node["function"]["function"], "__self__", None), EncodedBytes)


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


def for_model_text(node: Node, *, closed: bool) -> Node:
    """Validates what a model wrote. `closed` refuses unknown keys unless the type sets `extra` itself."""
    node = map_children(node, lambda child: for_model_text(child, closed=closed))
    if node["type"] == "float":
        node["allow_inf_nan"] = False
    elif node["type"] in CLASSES:
        node["config"] = config = {**node.get("config", {}), **BASE64}
        if closed and "extra_fields_behavior" not in config:
            config["extra_fields_behavior"] = "forbid"
            if node.get("extra_behavior") == "ignore":
                node["extra_behavior"] = "forbid"
            if node.get("custom_init"):
                return _checked_before_init(node)
    return node


def _checked_before_init(model: Node) -> Node:
    """A model's own `__init__` validates by the class's rules, which ignore unknown keys."""
    fields = next(node for node in nodes(model) if node["type"] == "model-fields")["fields"]
    known = {
        *fields,
        *(field.get("validation_alias") for field in fields.values() if _has_plain_alias(field)),
    }

    def refuse_unknown(data: Any) -> Any:
        if isinstance(data, dict) and (unknown := [key for key in data if key not in known]):
            errors: Any = [{"type": "extra_forbidden", "loc": (key,), "input": None} for key in unknown]
            raise ValidationError.from_exception_data(model["cls"].__name__, errors)
        return data

    return wrapped("function-before", refuse_unknown, model)


def _has_plain_alias(field: Node) -> bool:
    return isinstance(field.get("validation_alias"), str)


def for_finding_nulls(node: Node) -> Node:
    """Reports `NEEDLESS_NULL` for each null that an optional field refuses. A mapping has no such fields."""
    node = map_children(node, for_finding_nulls)
    if node["type"] in FIELDS:
        if node["schema"]["type"] == "default":
            node["schema"]["schema"] = wrapped("function-wrap", _report_null, node["schema"]["schema"])
        elif node.get("required") is False:
            node["schema"] = wrapped("function-wrap", _report_null, node["schema"])
    return node


def _report_null(value: Any, validate: Callable[[Any], Any]) -> Any:
    try:
        return validate(value)
    except ValidationError:
        if value is None:
            raise PydanticCustomError(NEEDLESS_NULL, "Leave it out") from None
        raise
