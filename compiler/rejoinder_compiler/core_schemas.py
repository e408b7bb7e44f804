"""Variants of a type's pydantic-core schema.

A user's type is written to validate fresh input. Recording it needs more: a dump that is always JSON,
a load that inverts the dump without running validators again, and a checkpoint that hides nothing.
"""

import contextlib
import copy
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from pydantic import BaseModel, EncodedBytes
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


def normalised(node: Node) -> Node:
    """What every variant starts from."""
    if node["type"] == "function-after" and node["schema"]["type"] == "bytes" and _encodes_bytes(node):
        # `Base64Bytes` and its kin are text already, and must not go through base64 a second time.
        encode = node["serialization"]["function"]
        as_text = core_schema.plain_serializer_function_ser_schema(lambda data: encode(data).decode())
        return {
            **node,
            "schema": _wrapped("function-before", _as_bytes, node["schema"]),
            "serialization": as_text,
        }
    node = _map_children(node, normalised)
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
    node = _map_children(node, for_results)
    if cls := _validated_class(node):
        # pydantic would run a class's own validators again on an instance that has passed them.
        def once(value: Any, validate: Callable[[Any], Any]) -> Any:
            return value if isinstance(value, cls) else validate(value)

        return _wrapped("function-wrap", once, node)
    return node


def for_model_text(node: Node, *, closed: bool) -> Node:
    """Validates what a model wrote. `closed` refuses unknown keys unless the type itself decides."""
    node = _map_children(node, lambda child: for_model_text(child, closed=closed))
    if node["type"] == "float":
        node["allow_inf_nan"] = False
    elif node["type"] in _CLASSES:
        unknown_keys = {"extra_fields_behavior": "forbid"} if closed else {}
        node["config"] = {**unknown_keys, **node.get("config", {}), **BASE64}
    return node


def for_dump(node: Node) -> Node:
    node = _map_children(node, for_dump)
    if node["type"] in _CLASSES:
        node["config"] = {**node.get("config", {}), **DUMP_CONFIG}
    return node


def for_load(node: Node) -> Node:
    """Reads back what `for_dump` wrote."""
    if _has_own_serializer(node):
        return node
    if node["type"] in _VALIDATORS and _only_checks(node):
        if node["type"] == "function-after" and getattr(
            _validated_class(node), "__private_attributes__", None
        ):
            hook = {**node["function"], "function": _keeping_fields(node["function"]["function"])}
            return {**node, "function": hook, "schema": for_load(node["schema"])}
        return for_load(node["schema"]) | {key: node[key] for key in ("ref",) if key in node}
    node = _map_children(node, for_load)
    kind = node["type"]
    if node.get("strict"):
        node["strict"] = False
    node.pop("now_op", None)  # what was in the future when it was recorded need not be now
    if kind == "json":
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
        if kind == "dataclass" and node.get("post_init"):
            node["post_init"] = False
            return _wrapped("function-after", _keeping_fields(node["cls"].__post_init__), node)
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
    return True


def _validated_class(node: Node) -> type | None:
    """The class, if this is one of its own model validators."""
    inner = node
    while inner["type"] in _VALIDATORS:
        inner = inner["schema"]
    if inner is node or inner["type"] not in ("model", "dataclass"):
        return None
    decorators = getattr(inner["cls"], "__pydantic_decorators__", None)
    own = [each.func for each in decorators.model_validators.values()] if decorators else []
    return inner["cls"] if node["function"]["function"] in own else None


def _keeping_fields(hook: Callable[..., Any]) -> Callable[..., Any]:
    """Runs a hook for the private state that it sets up. It had its say on the fields when they were made."""

    def run(instance: Any, *info: Any) -> Any:
        names = instance.__dict__ if isinstance(instance, BaseModel) else instance.__dataclass_fields__
        fields = copy.deepcopy({name: getattr(instance, name) for name in names if hasattr(instance, name)})
        with contextlib.suppress(Exception):
            hook(instance, *info)
        for name, value in fields.items():
            object.__setattr__(instance, name, value)
        return instance

    return run


def _wrapped(kind: str, function: Callable[..., Any], node: Node) -> Node:
    reference = {"ref": node.pop("ref")} if "ref" in node else {}
    return {"type": kind, "function": {"type": "no-info", "function": function}, "schema": node, **reference}


def _without_computed_keys(fields: Node) -> Node:
    computed = {field.get("alias") or field["property_name"] for field in fields["computed_fields"]}

    def drop(data: Any) -> Any:
        return {key: data[key] for key in data if key not in computed} if isinstance(data, dict) else data

    return _wrapped("function-before", drop, fields)
