"""A value as a checkpoint holds it: its tree, and what its public dump showed of it."""

import dataclasses
import json
from typing import Any

from .recorded_schemas import MASK
from .saved_trees import ABSENT, data_of, is_named, part_of

_FORM = "$rejoinder.value"


@dataclasses.dataclass
class Saved:
    tree: Any
    is_whole: bool
    """Whether the tree holds every part. An object that is not data has a gap in its place."""
    shown: Any = ABSENT
    """The public dump by field names, if that may differ from the tree. What it lacks was hidden."""

    @staticmethod
    def is_form_of(data: Any) -> bool:
        return isinstance(data, dict) and data.keys() == {_FORM}

    @classmethod
    def from_data(cls, data: dict[str, str]) -> "Saved":
        return cls(**json.loads(data[_FORM]))

    def as_data(self) -> dict[str, str]:
        """As text: the tree may be deeper than a JSON parser allows, or hold NaN or lone surrogates."""
        if self.is_whole and self.shown is not ABSENT and self.shown == data_of(self.tree, ABSENT):
            self.shown = ABSENT
        parts = {name: part for name, part in vars(self).items() if part is not ABSENT}
        text = json.dumps(parts, ensure_ascii=False, separators=(",", ":"))
        return {_FORM: text.encode(errors="backslashreplace").decode()}

    def as_json(self) -> Any:
        """The whole value with no classes, as its type would read it."""
        data = data_of(self.tree, self.shown)
        return None if data is ABSENT else data

    def hide_again(self, now: Any) -> bool:
        """Put masks where the dump `now` shows what was hidden. Tells whether there was such a place."""
        before, self.tree = self.tree, _hidden_again(self.tree, self.shown, now)
        return bool(before != self.tree)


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
