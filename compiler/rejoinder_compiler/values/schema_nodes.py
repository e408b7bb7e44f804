"""Walks pydantic-core schemas, and tells what their nodes are."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from .annotations import SECRETS
from .internals import CHILD_KEYS, decorated, from_pydantic, secret_serializers

Node: TypeAlias = dict[str, Any]

CLASSES = ("model", "dataclass", "typed-dict")
FIELD_LISTS = ("model-fields", "dataclass-args", "typed-dict")
FIELDS = ("model-field", "dataclass-field", "typed-dict-field")
VALIDATORS = ("function-before", "function-after", "function-wrap")
CHECK = "rejoinder_check"


def map_children(node: Node, rule: Callable[[Node], Node]) -> Node:
    """A copy of the node, with the rule applied to each child."""

    def visit(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(visit, value))
        if not isinstance(value, dict):
            return value
        if isinstance(value.get("type"), str):
            return rule(value)
        return {key: visit(item) for key, item in value.items()}

    return {key: visit(value) if key in CHILD_KEYS else value for key, value in node.items()}


def nodes(schema: Node) -> Iterator[Node]:
    pending = [schema]

    def collect(child: Node) -> Node:
        pending.append(child)
        return child

    while pending:
        node = pending.pop()
        yield node
        map_children(node, collect)


def wrapped(kind: str, function: Callable[..., Any], node: Node) -> Node:
    """The node inside a validator, which takes over its reference."""
    reference = {"ref": node.pop("ref")} if "ref" in node else {}
    return {"type": kind, "function": {"type": "no-info", "function": function}, "schema": node, **reference}


def unwrapped(node: Node, inner: Node) -> Node:
    """`inner` in the place of the node."""
    return inner | {key: node[key] for key in ("ref", "serialization") if key in node}


def with_metadata(node: Node, key: str, value: Any) -> Node:
    return {**node, "metadata": {**node.get("metadata", {}), key: value}}


def is_secret(node: Node) -> bool:
    """Whether pydantic masks it, or it makes a secret and has a serializer of its own."""
    serializer = node.get("serialization")
    return bool(serializer and (serializer.get("function") in secret_serializers() or secret_made_by(node)))


def secret_made_by(node: Node) -> Any:
    """The class, if the node's function is a secret's class or one of its methods."""
    maker = node.get("function", {}).get("function")
    made = getattr(maker, "__self__", maker)
    return made if isinstance(made, type) and issubclass(made, SECRETS) else None


def is_masked(node: Node) -> bool:
    """Whether it is a secret, perhaps under bounds or validators."""
    while node["type"] in ("function-after", "lax-or-strict") and "serialization" not in node:
        node = node.get("lax_schema") or node["schema"]
    return is_secret(node)


def is_hidden(node: Node) -> bool:
    """Whether dumps mask it or leave it out."""
    return is_secret(node) or bool(node.get("serialization_exclude") or node.get("serialization_exclude_if"))


def keeps_extras(node: Node) -> bool:
    return bool(node.get("config", {}).get("extra_fields_behavior") == "allow")


def has_own_serializer(node: Node) -> bool:
    serializer = node.get("serialization")
    return bool(serializer and (node["type"] in VALIDATORS or not from_pydantic(serializer.get("function"))))


def is_check(node: Node) -> bool:
    """Whether it is a user's validator of a value that has its type already. `normalised` marks those."""
    return CHECK in node.get("metadata", ())


def validated_class(node: Node) -> type | None:
    """The class, if this is one of its own model validators."""
    inner = node
    while inner["type"] in VALIDATORS:
        inner = inner["schema"]
    if inner is node or inner["type"] not in ("model", "dataclass"):
        return None
    own = decorated(inner["cls"], "model_validators")
    return inner["cls"] if node["function"]["function"] in own else None
