"""Turns what a model wrote into typed values, or into what it should correct."""

import contextlib
from collections.abc import Iterable
from typing import Any

from pydantic_core import ErrorDetails, ValidationError, from_json, to_json

from . import core_schemas
from .model_text import JSON_OPENERS, unfenced, with_digits_kept
from .values import validator_of

_MOST_PROBLEMS = 10
# These messages are built from the rule alone. Others may quote the value, or the text of an exception.
_QUOTES_NOTHING = (
    *("_type", "missing", "_than", "_equal", "too_short", "too_long", "multiple_of", "finite_number"),
    *("literal_error", "enum", "pattern_mismatch", "int_parsing", "float_parsing", "bool_parsing"),
    *("decimal_parsing", "int_from_float", "extra_forbidden", "json_invalid", "union_tag_not_found"),
    *("_max_digits", "_max_places", "_whole_digits", "_past", "_future", "_aware", "_naive"),
)
_UNKNOWN_KEY = ("extra_forbidden", "unexpected_keyword_argument")


class Invalid(Exception):
    """Text that does not fit its type."""

    def __init__(self, public: str, for_model: str = "", *, has_unknown_key: bool = False) -> None:
        super().__init__(public)
        self.public = public
        self.for_model = for_model or public
        self.has_unknown_key = has_unknown_key


def _invalid(error: ValidationError) -> Invalid:
    has_unknown_key = any(each["type"] in _UNKNOWN_KEY for each in error.errors())
    return Invalid(describe(error), describe(error, quoting=True), has_unknown_key=has_unknown_key)


def describe(error: ValidationError, *, quoting: bool = False) -> str:
    """Each problem's path and rule. Without `quoting`, never the value."""
    problems = error.errors(include_url=False)
    lines = [f"{_path(each['loc'])}: {rule_of(each, quoting=quoting)}" for each in problems[:_MOST_PROBLEMS]]
    if len(problems) > _MOST_PROBLEMS:
        lines.append(f"and {len(problems) - _MOST_PROBLEMS} more")
    return "; ".join(lines)


def _path(steps: Iterable[int | str]) -> str:
    return "$" + "".join(f"[{step}]" if isinstance(step, int) else f".{step[:80]}" for step in steps)


def rule_of(problem: ErrorDetails, *, quoting: bool) -> str:
    kind = problem["type"]
    if kind in _UNKNOWN_KEY:
        return "Unknown key"
    if quoting or kind.endswith(_QUOTES_NOTHING):
        return problem["msg"][:500]
    return f"Input is not valid ({kind})"


class Parser:
    def __init__(self, schema: core_schemas.Node, *, closed: bool) -> None:
        self._validate = validator_of(core_schemas.for_model_text(schema, closed=closed)).validate_json
        self._has_decimals = any(node["type"] == "decimal" for node in core_schemas.nodes(schema))

    def parse(self, text: str) -> tuple[Any, str]:
        """The value, and the text that gave it. Only text that fails as it stands is repaired."""
        if self._has_decimals:
            text = with_digits_kept(text)
        try:
            return self._validate(text), text
        except ValidationError as error:
            repaired = _repair(text, error)
            if repaired is None:
                raise _invalid(error) from None
        try:
            return self._validate(repaired), repaired
        except ValidationError as error:
            raise _invalid(error) from None

    def parse_answer(self, text: str) -> tuple[Any, str]:
        """As `parse`, for a final answer. Models fence those, and leave a lone string unquoted."""
        text = unfenced(text)
        try:
            return self.parse(text)
        except Invalid:
            if text and not text.startswith(JSON_OPENERS):
                with contextlib.suppress(ValueError):
                    quoted = to_json(text).decode()
                    return self._validate(quoted), quoted
            raise


def _repair(text: str, error: ValidationError) -> str | None:
    """Decode containers that were sent as strings, and leave out a `null` that its field refuses."""
    try:
        holder = [from_json(text)]
    except (ValueError, TypeError):
        return None
    changed = False
    for problem in error.errors():
        parent: Any = holder
        key: int | str = 0
        for step in problem["loc"]:
            # A step that is not in the data names a branch of a union.
            if _holds(parent[key], step):
                parent, key = parent[key], step
        value = parent[key]
        if value != problem["input"] or problem["type"] in _UNKNOWN_KEY:
            continue
        if value is None and isinstance(parent, dict):
            del parent[key]
            changed = True
        elif (
            isinstance(value, str) and problem["type"].endswith("_type") and value.lstrip()[:1] in ("[", "{")
        ):
            try:
                parent[key] = from_json(value)
            except ValueError:
                continue
            changed = True
    return to_json(holder[0]).decode() if changed else None


def _holds(container: Any, step: int | str) -> bool:
    if isinstance(container, list):
        return isinstance(step, int) and step < len(container)
    return isinstance(container, dict) and step in container
