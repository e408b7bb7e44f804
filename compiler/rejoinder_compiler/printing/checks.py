"""What pydantic can check of a type's limits, and whether a default passes those checks."""

import math
import re
import warnings
from functools import lru_cache
from typing import Any

from pydantic_core import SchemaError, SchemaValidator, core_schema

from ..json_schema.keywords import allows, json_type
from . import tree
from .tree import Type

_OPTIONS = {
    "minimum": "ge",
    "exclusiveMinimum": "gt",
    "maximum": "le",
    "exclusiveMaximum": "lt",
    **dict.fromkeys(("maxLength", "maxItems"), "max_length"),
    **dict.fromkeys(("minLength", "minItems"), "min_length"),
    "multipleOf": "multiple_of",
    "pattern": "pattern",
}
# Backtracking takes exponential time only over a repeated group.
_REPEATED_GROUP = re.compile(r"\)[*+{]")


def constraints(type: Type) -> dict[str, Any]:
    """Those of its limits that pydantic can check, under pydantic's names."""
    options = {option: type.limits[key] for key, option in _OPTIONS.items() if key in type.limits}
    if "pattern" in options:
        options["pattern"] = runnable(options["pattern"])
    kind = type.kind if isinstance(type, tree.Scalar) else None
    if kind == "number":
        return {name: float(bound) for name, bound in options.items()}
    if kind == "integer":
        for name, bound in options.items():
            rounded = math.ceil(bound) if name in ("ge", "lt") else math.floor(bound)
            options[name] = None if name == "multiple_of" and rounded != bound else rounded
    return {name: value for name, value in options.items() if value is not None}


@lru_cache(maxsize=1024)
def runnable(pattern: str) -> str | re.Pattern[str] | None:
    """A stranger's pattern, in a form that pydantic runs without hanging the event loop, if it has one."""
    try:
        SchemaValidator(core_schema.str_schema(pattern=pattern))
    except SchemaError:
        try:  # Pydantic runs a compiled pattern with `re`, which has look-around.
            with warnings.catch_warnings(action="error"):
                return None if _REPEATED_GROUP.search(pattern) else re.compile(pattern)
        except (re.error, OverflowError, Warning):
            return None
    return pattern


def fits(value: Any, type: Type) -> bool:
    """Judges only the outside of a list or an object: such a default is shown, never used."""
    kind = json_type(value)
    match type:
        case tree.Union(options):
            return any(fits(value, option) for option in options)
        case tree.Choice(listed):
            return any(value == choice and kind == json_type(choice) for choice in listed)
        case tree.Scalar(own) if allows([own], kind) and kind not in ("null", "boolean"):
            rules: Any = {"type": "str"} if kind == "string" else {"type": "float", "allow_inf_nan": False}
            return SchemaValidator(rules | constraints(type)).isinstance_python(value)
        case tree.Scalar(own):
            return own == kind
    return isinstance(type, tree.Anything) or kind == ("array" if isinstance(type, tree.Array) else "object")
