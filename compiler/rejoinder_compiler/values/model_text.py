"""Habits of the JSON that models write."""

import json
import re
from decimal import Decimal
from typing import Any

from pydantic_core import from_json, to_json

MAX_NESTING = 100
JSON_OPENERS = ("{", "[", '"')

# Other words around a fence may say that it is an example, or what the model will not answer.
_LEAD_IN = (
    r"(?:sure[,.!] )?here(?: is|'s)?(?: (?:the|my) (?:final )?(?:answer|json|output|response|result))?:"
)
_FENCED = re.compile(
    rf"(?:{_LEAD_IN}\s*+)?(`{{3,9}}+|~{{3,9}}+)(?:[ \t]*+(?:json5|[a-z]++)(?!\s*+\1))?((?:(?!\n\1).)*?)"
    r"(?:\n\1[`~]*+|\1)",
    re.DOTALL | re.I,
)
_MAX_DIGITS = 4300
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_MAYBE_NAN = re.compile(r"NaN|Infinity|[eE]\+?[0-9]{3}|\.(?<=[0-9]{300}\.)")
_MANY_DIGITS = re.compile(r"[0-9.]{17}")
_MANY_DIGIT_BYTES = re.compile(_MANY_DIGITS.pattern.encode())
_STRING_OR_FRACTION = re.compile(
    r'"(?:[^"\\]++|\\.)*+"?|(-?[0-9]++\.[0-9]++(?:[eE][+-]?[0-9]{1,4})?)|[0-9]++'
)


def nests_too_deep(text: str) -> bool:
    """The JSON parser stops at 200 levels, and a checkpoint must have room to wrap the value."""
    if len(text) <= MAX_NESTING or text.count("[") + text.count("{") <= MAX_NESTING:
        return False
    room = 200 - MAX_NESTING
    try:
        from_json("[" * room + text + "]" * room)
    except ValueError as error:
        return "recursion limit" in str(error)
    return False


def holds_nan(text: str) -> bool:
    """Whether it has NaN or an infinity, which parsers let through and JSON has no way to write."""
    if not _MAYBE_NAN.search(text):
        return False
    try:
        data = from_json(text)
    except (ValueError, TypeError):
        return False
    return to_json(data, inf_nan_mode="null") != to_json(data)


def holds_huge_number(text: bytes) -> bool:
    if len(text) <= _MAX_DIGITS or b"0" * _MAX_DIGITS not in text.translate(_DIGITS_TO_ZERO):
        return False
    try:
        from_json(text)
    except ValueError as error:
        return "out of range" in str(error)
    return False


def unfenced(text: str) -> str:
    """What a model put in a code fence, if that is its whole reply, or else all that it wrote."""
    text = text.strip()
    fenced = None if text.startswith(JSON_OPENERS) else _FENCED.fullmatch(text)
    return fenced[2].strip() if fenced else text


def with_digits_kept(text: str) -> str:
    """Quotes each number that a float would round: pydantic reads even a `Decimal` through a float."""

    def quote(token: re.Match[str]) -> str:
        is_rounded = token[1] and Decimal(token[1]) != Decimal(repr(float(token[1])))
        return f'"{token[1]}"' if is_rounded else token[0]

    return _STRING_OR_FRACTION.sub(quote, text) if _MANY_DIGITS.search(text) else text


class _Number(float):
    """A float that remembers how it was written."""

    def __init__(self, text: str) -> None:
        self.text = text


def read_exactly(data: bytes) -> Any:
    """Parses JSON so that `write_exactly` can write any part of it with all its digits."""
    value = from_json(data)  # Always, since it also bounds the nesting.
    return json.loads(data, parse_float=_Number) if _MANY_DIGIT_BYTES.search(data) else value


def write_exactly(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join([f"{write_exactly(k)}:{write_exactly(v)}" for k, v in value.items()]) + "}"
    if isinstance(value, list):
        return "[" + ",".join([write_exactly(item) for item in value]) + "]"
    return value.text if isinstance(value, _Number) else to_json(value).decode()
