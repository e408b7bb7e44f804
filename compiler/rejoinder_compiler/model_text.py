"""Habits of the JSON that models write."""

import re
from decimal import Decimal

JSON_OPENERS = ("{", "[", '"')

_FENCED = re.compile(r"```(?:[a-zA-Z]++(?!\s*+```))?(.*)```", re.DOTALL)
_MANY_DIGITS = re.compile(r"[0-9.]{17}")
_STRING_OR_FRACTION = re.compile(
    r'"(?:[^"\\]++|\\.)*+"?|(-?[0-9]++\.[0-9]++(?:[eE][+-]?[0-9]{1,4})?)|[0-9]++'
)


def unfenced(text: str) -> str:
    """What a model put in a code fence, or else all that it wrote."""
    text = text.strip()
    fenced = None if text.startswith(JSON_OPENERS) else _FENCED.search(text)
    return fenced[1].strip() if fenced else text


def with_digits_kept(text: str) -> str:
    """Quotes each number that a float would round: pydantic reads even a `Decimal` through a float."""

    def quote(token: re.Match[str]) -> str:
        is_rounded = token[1] and Decimal(token[1]) != Decimal(repr(float(token[1])))
        return f'"{token[1]}"' if is_rounded else token[0]

    return _STRING_OR_FRACTION.sub(quote, text) if _MANY_DIGITS.search(text) else text
