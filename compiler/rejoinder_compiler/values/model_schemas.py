"""Variants of a type's pydantic-core schema that read what a model wrote, and never as something else."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from pydantic_core import PydanticCustomError, ValidationError

from . import libraries
from .core_schemas import BASE64
from .enums import choices_of
from .schema_nodes import CLASSES, FIELDS, Node, map_children, wrapped
from .unions import Shapes

NEEDLESS_NULL = "needless_null"
MISREAD = "misread"

_ALLOWED = "\0allowed"
_GUARD_LABEL = re.compile(r"tagged-union\[([^,\[\]]+)\]")
_OWN_CODE = ("custom_init", "post_init")
_NUMBER = re.compile(r"\s*[+-]?[\d_.]+([eE][+-]?\d+)?\s*")
_MOMENTS = {"date": "YYYY-MM-DD", "datetime": "YYYY-MM-DDTHH:MM:SS", "time": "HH:MM:SS"}
_NUMBERS = ("int", "float", "decimal", "fraction", "complex", "timedelta", "enum", "literal")


def for_json(node: Node, *, closed: bool) -> Node:
    """Validates fresh JSON. `closed` refuses unknown keys unless the type sets `extra` itself."""
    node = map_children(node, lambda child: for_json(child, closed=closed))
    if node["type"] == "float":
        node["allow_inf_nan"] = False
    elif node["type"] in CLASSES:
        node["config"] = config = {**node.get("config", {}), **BASE64}
        if closed and "extra_fields_behavior" not in config:
            config["extra_fields_behavior"] = "forbid"
            if node.get("extra_behavior") == "ignore":
                node["extra_behavior"] = "forbid"
    return node


def guarded(schema: Node, *, numbers: bool) -> Node:
    """Refuses what pydantic would take by guessing. With `numbers`, that includes `true` for 1."""
    shapes = Shapes(schema)

    def visit(original: Node) -> Node:
        node = map_children(original, visit)
        kind = node["type"]
        if kind in _MOMENTS:
            return _guard(node, _is_not_a_number, f"Input should be written as {_MOMENTS[kind]}")
        if numbers and kind in _NUMBERS and not _offers_truth_values(node):
            return _guard(
                node, lambda value: not isinstance(value, bool), "Input should not be true or false"
            )
        if kind == "union" and (is_clear := shapes.tie_finder(original)):
            message = "Input fits more than one choice; include a field that tells which one is meant"
            return _guard(node, is_clear, message)
        if node.get("custom_init") and not libraries.has_sqlmodel_init(node["cls"]):
            return _checked_before_init(node)
        if kind in CLASSES and (keys := shapes.keys_if_all_optional(original)):
            # An answer inside an envelope would be read as an object with nothing in it.
            message = f"Input has none of the expected keys: {', '.join(sorted(keys))}"
            return _guard(
                node,
                lambda value: not (isinstance(value, dict) and value and keys.isdisjoint(value)),
                message,
            )
        return node

    return visit(schema)


def _guard(node: Node, allows: Callable[[Any], bool], message: str) -> Node:
    """A union of one choice hands JSON on as JSON. A validator would hand on Python, with other rules."""
    reference = {"ref": node.pop("ref")} if "ref" in node else {}
    return {
        "type": "tagged-union",
        "choices": {_ALLOWED: node},
        "discriminator": lambda value: _ALLOWED if allows(value) else None,
        "custom_error_type": MISREAD,
        "custom_error_message": message,
        **reference,
    }


def without_guards(path: Iterable[int | str]) -> list[int | str]:
    """The path of an error, with no trace of the guards on it."""
    return [
        _GUARD_LABEL.sub(r"\1", step) if isinstance(step, str) else step for step in path if step != _ALLOWED
    ]


def _is_not_a_number(value: Any) -> bool:
    return not (isinstance(value, int | float) or (isinstance(value, str) and _NUMBER.fullmatch(value)))


def _offers_truth_values(node: Node) -> bool:
    return any(isinstance(getattr(each, "value", each), bool) for each in choices_of(node))


def _checked_before_init(model: Node) -> Node:
    """A model's own `__init__` validates by the class's rules: no guards, and unknown keys ignored."""

    def check(data: Any, validate: Callable[[Any], Any]) -> Any:
        try:
            validate(data)
        except ValidationError as error:
            found: Any = [
                {"type": PydanticCustomError(each["type"], each["msg"]), "loc": each["loc"], "input": None}
                for each in error.errors()
                if each["type"] in (MISREAD, "extra_forbidden")
            ]
            if found:
                raise ValidationError.from_exception_data(model["cls"].__name__, found) from None
        return data

    reference = {"ref": model.pop("ref")} if "ref" in model else {}
    trial = wrapped("function-wrap", check, {key: model[key] for key in model if key not in _OWN_CODE})
    return {"type": "chain", "steps": [trial, model], **reference}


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
