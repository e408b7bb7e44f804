"""Tells a serializer that only formats a date or a number from one that may mask it."""

import dis
import re
from datetime import UTC, date, datetime
from decimal import Decimal
from types import FunctionType
from typing import Any
from uuid import UUID

from .schema_nodes import Node, is_check

# For each kind of node: a value, and what its letters and digits must still hold once it is formatted.
_DAY = r"(?=.*87)(?=.*(11|Nov))(?=.*23)"
_SAMPLES: dict[str, tuple[Any, str]] = {
    "date": (date(1987, 11, 23), _DAY),
    "datetime": (datetime(1987, 11, 23, 6, 54, 30, tzinfo=UTC), f"{_DAY}|564648870"),
    "decimal": (Decimal("98765432.19"), "9876543219"),
    "float": (98765432.19, "9876543219"),
    "uuid": (UUID("12345678-9abc-4def-8123-456789abcdef"), "123456789abc4def8123456789abcdef"),
}
_BUILTINS = (str, float, date.isoformat, datetime.isoformat, datetime.timestamp)
_HARMLESS_NAMES = frozenset(
    """
    str float int round format hex Decimal quantize normalize ROUND_HALF_UP
    isoformat strftime timestamp astimezone replace timezone utc UTC
    """.split()  # noqa: SIM905
)


def only_formats(node: Node) -> bool:
    """Whether its serializer treats all values alike, and leaves a sample readable."""
    serializer = node["serialization"]
    while node["type"] in ("default", "nullable") or is_check(node):
        node = node["schema"]
    function = serializer.get("function")
    if node["type"] not in _SAMPLES or serializer["type"] != "function-plain" or not _is_simple(function):
        return False
    sample, readable = _SAMPLES[node["type"]]
    # With `None` for the instance and for `info`, a serializer that depends on either fails.
    instance, info = ([None] * bool(serializer.get(key)) for key in ("is_field_serializer", "info_arg"))
    try:
        return bool(re.search(readable, re.sub(r"\W", "", str(function(*instance, sample, *info)))))
    except Exception:
        return False


def _is_simple(function: Any) -> bool:
    """It calls nothing but formatting, so it is safe to try, and it compares its value with nothing."""
    if not isinstance(function, FunctionType):
        return function in _BUILTINS
    code = function.__code__
    return (
        _HARMLESS_NAMES.issuperset(code.co_names)
        and not code.co_freevars
        and not any(step.opname in ("COMPARE_OP", "CONTAINS_OP") for step in dis.get_instructions(code))
    )
