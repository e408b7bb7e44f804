"""Turns what a model wrote into typed values, or into what it should correct."""

import contextlib
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from pydantic_core import ErrorDetails, SchemaValidator, ValidationError, from_json, to_json

from . import model_schemas
from .core_schemas import validator_of
from .model_text import JSON_OPENERS, MAX_NESTING, holds_nan, nests_too_deep, unfenced, with_digits_kept
from .schema_nodes import Node, keeps_extras, nodes

_MOST_PROBLEMS = 10
# These messages are built from the rule alone. Others may quote the value, or the text of an exception.
_QUOTES_NOTHING = (
    *("_type", "missing", "_than", "_equal", "too_short", "too_long", "multiple_of", "finite_number"),
    *("literal_error", "enum", "pattern_mismatch", "int_parsing", "float_parsing", "bool_parsing"),
    *("decimal_parsing", "int_from_float", "extra_forbidden", "json_invalid", "union_tag_not_found"),
    *("_max_digits", "_max_places", "_whole_digits", "_past", "_future", "_aware", "_naive"),
    model_schemas.MISREAD,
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
    steps = model_schemas.without_guards(steps)
    return "$" + "".join(f"[{step}]" if isinstance(step, int) else f".{step[:80]}" for step in steps)


def rule_of(problem: ErrorDetails, *, quoting: bool) -> str:
    kind = problem["type"]
    if kind in _UNKNOWN_KEY:
        return "Unknown key"
    if quoting or kind.endswith(_QUOTES_NOTHING):
        return problem["msg"][:500]
    return f"Input is not valid ({kind})"


class Parser:
    def __init__(self, schema: Node, *, closed: bool) -> None:
        self._schema = model_schemas.for_json(schema, closed=closed)
        self._validator = validator_of(model_schemas.guarded(self._schema, numbers=False))
        self._has_untyped_values = any(node["type"] == "any" or keeps_extras(node) for node in nodes(schema))
        self._has_decimals = any(node["type"] == "decimal" for node in nodes(schema))

    def _validate(self, text: str) -> Any:
        has_truth_value = "true" in text or "false" in text
        return (self._number_guard if has_truth_value else self._validator).validate_json(text)

    @cached_property
    def _number_guard(self) -> SchemaValidator:
        """Slower, since it looks at each number."""
        return validator_of(model_schemas.guarded(self._schema, numbers=True))

    def parse(self, text: str) -> tuple[Any, str]:
        """The value, and the text that gave it. Only text that fails as it stands is repaired."""
        if nests_too_deep(text):
            raise Invalid(f"$: nested deeper than the limit of {MAX_NESTING} levels")
        if self._has_untyped_values and holds_nan(text):
            raise Invalid("$: every number should be finite")
        if self._has_decimals:
            text = with_digits_kept(text)
        try:
            return self._validate(text), text
        except ValidationError as error:
            failure = error
        for repair in (_with_containers_decoded, self._without_needless_nulls):
            if repaired := repair(text, failure):
                text = repaired
                try:
                    return self._validate(text), text
                except ValidationError as error:
                    failure = error
        raise _invalid(failure)

    def parse_answer(self, text: str) -> tuple[Any, str]:
        """As `parse`, for a final answer. Models fence those, and leave a lone string unquoted."""
        text = text.strip()
        inner = unfenced(text)
        try:
            return self.parse(inner)
        except Invalid:
            for bare in () if inner.startswith(JSON_OPENERS) else (text, inner):
                with contextlib.suppress(ValueError):
                    if bare:
                        return self._validate(quoted := to_json(bare).decode()), quoted
            raise

    def _without_needless_nulls(self, text: str, _: ValidationError) -> str | None:
        try:
            if "null" in text:
                self._null_finder.validate_json(text)
        except ValidationError as error:
            return _edited(text, error, _drop_null)
        return None

    @cached_property
    def _null_finder(self) -> SchemaValidator:
        return validator_of(model_schemas.for_finding_nulls(self._schema))


def _with_containers_decoded(text: str, error: ValidationError) -> str | None:
    return _edited(text, error, _decode_container)


def _drop_null(kind: str, parent: Any, key: int | str) -> bool:
    if kind != model_schemas.NEEDLESS_NULL:
        return False
    del parent[key]
    return True


def _decode_container(kind: str, parent: Any, key: int | str) -> bool:
    value = parent[key]
    if not (kind.endswith("_type") and isinstance(value, str) and value.lstrip().startswith(("[", "{"))):
        return False
    try:
        parent[key] = from_json(with_digits_kept(value))
    except ValueError:
        return False
    return True


def _edited(text: str, error: ValidationError, edit: Callable[[str, Any, int | str], bool]) -> str | None:
    """The text after `edit` has had its turn at the place of each problem, if that changed it."""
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
        if parent[key] == problem["input"]:
            changed |= edit(problem["type"], parent, key)
    return to_json(holder[0]).decode() if changed else None


def _holds(container: Any, step: int | str) -> bool:
    if isinstance(container, list):
        return isinstance(step, int) and step < len(container)
    return isinstance(container, dict) and step in container
