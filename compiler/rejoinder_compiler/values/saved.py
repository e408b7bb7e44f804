"""A value as a checkpoint holds it: its tree, and what its public dump showed of it."""

import contextlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic_core import PydanticCustomError, PydanticSerializationError, ValidationError, to_json

from .recorded_schemas import MASK
from .saved_classes import Classes
from .saved_trees import ABSENT, Writer, data_of, is_named, part_of, read


@dataclass(frozen=True, slots=True)
class Saver:
    """Saves and restores the values of one type."""

    classes: Classes
    is_sensitive: bool
    show: Callable[[Any], Any]
    """Gives a value's public dump, by field names."""
    recheck: Callable[[Any], Any]
    """Raises unless a value fits the type as it is."""
    convert: Callable[[Any], Any]
    """Makes a value of plain data, by field names."""

    def save(self, value: Any) -> str:
        """Text, since the tree may be deeper than a JSON parser allows, or hold NaN or lone surrogates."""
        writer = Writer(self.classes)
        saved = {"tree": writer.write(value), "is_whole": writer.is_whole}
        if self.is_sensitive or writer.may_hide or not writer.is_whole:
            saved["shown"] = self.show(value)
        try:
            return to_json(saved).decode()
        except PydanticSerializationError:  # the slower writer takes any depth and any text
            return json.dumps(saved, separators=(",", ":"))

    def fingerprint(self, value: Any) -> str:
        def portable(tree: Any) -> Any:
            if isinstance(tree, list):
                return [*map(portable, tree)]
            if not isinstance(tree, dict):
                return tree
            parts = {key: portable(part) for key, part in tree.items()}
            # A module is `__main__` in one process, and has its own name in the next.
            return parts | {"$": str(tree["$"]).rpartition(":")[2]} if is_named(tree) else parts

        return json.dumps(portable(Writer(self.classes).write(value)), sort_keys=True)

    def restore(self, text: str) -> Any:
        try:
            return self._restore(**json.loads(text))
        except ValidationError:
            raise
        except Exception as error:
            problem: Any = {"type": PydanticCustomError("saved_type", "It cannot be read"), "input": None}
            raise ValidationError.from_exception_data("saved value", [problem]) from error

    def _restore(self, tree: Any, is_whole: bool, shown: Any = ABSENT) -> Any:
        value = self._rebuild(tree, is_whole, shown)
        # A change of type must not bring to light what was hidden.
        if shown is not ABSENT and (masked := _hidden_again(tree, shown, self.show(value))) != tree:
            return self._rebuild(masked, is_whole, shown)
        return value

    def _rebuild(self, tree: Any, is_whole: bool, shown: Any) -> Any:
        """The very value, if it still fits and lacks nothing public. If not, what its data converts to."""
        with contextlib.suppress(Exception):
            value = read(tree, self.classes)
            self.recheck(value)
            if is_whole or self.show(value) == shown:
                return value
        return self.convert(data_of(tree, shown))


def _hidden_again(tree: Any, before: Any, now: Any) -> Any:
    if before == now or now is ABSENT or now == MASK or (before is ABSENT and now is None):
        return tree
    inner = tree.get("value") if is_named(tree) else tree
    if isinstance(inner, list | dict) and type(inner) is type(before) is type(now):
        keys = inner if isinstance(inner, dict) else range(len(inner))
        parts = {key: _hidden_again(inner[key], part_of(before, key), part_of(now, key)) for key in keys}
        if is_named(tree) and "keys" in tree:  # a mapping's keys are listed apart
            parts = {key: MASK if part is ABSENT else part for key, part in parts.items()}
        kept = {key: part for key, part in parts.items() if part is not ABSENT}
        inner = kept if isinstance(inner, dict) else [*kept.values()]
        return {**tree, "value": inner} if is_named(tree) else inner
    if isinstance(inner, dict) and isinstance(before, list) and isinstance(now, list):
        return {**tree, "value": _hidden_again(inner, before, now)}  # a named tuple, or a root model
    if before is ABSENT:
        return MASK if isinstance(now, str) else ABSENT
    # A serializer may have masked text. For dates and the like, it only chose a format.
    is_text = isinstance(inner, str) and (not is_named(tree) or ":" in tree["$"])
    return before if before == MASK or (is_text and inner == now) else tree
