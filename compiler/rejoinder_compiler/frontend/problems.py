"""Collects the problems of one declaration, so that all are reported at once."""

import linecache
import re
from collections.abc import Callable, Mapping
from typing import Any

from ..diagnostics import Diagnostic, Location
from ..values.value_type import ValueType, value_type
from .plain_types import is_plain


def spelling_of(annotation: Any) -> str:
    """For a message: with no module names."""
    return annotation.__name__ if isinstance(annotation, type) else re.sub(r"[\w<>]+\.", "", repr(annotation))


class Problems:
    def __init__(self, *, last_chance: bool) -> None:
        self.last_chance = last_chance
        """Whether the agent is being used. Until then an unknown name may still get defined."""
        self.found: list[Diagnostic] = []
        self.waiting = False

    def add(self, id: str, location: Location, message: str, fix: str, *, at: str = "") -> None:
        """`at` is a pattern that moves the location down to the line that it is about."""
        if at:
            lines = linecache.getlines(location.file)[location.line - 1 :]
            offset = next((index for index, line in enumerate(lines) if re.search(at, line)), 0)
            location = Location(location.file, location.line + offset)
        self.found.append(Diagnostic(id, location, message, fix))

    def unresolved(self, error: Exception, what: str, location: Location, at: str) -> None:
        if isinstance(error, NameError | AttributeError) and not self.last_chance:
            self.waiting = True
            return
        reason = str(error).partition("\n")[0]
        fix = "define or import it before the agent is first used, outside `if TYPE_CHECKING:`"
        self.add("unresolved-type", location, f"the type of {what} cannot be resolved: {reason}", fix, at=at)

    def value_type(
        self,
        hint: Callable[[], Any],
        names: Mapping[str, Any],
        what: str,
        location: Location,
        at: str = "",
        *,
        model_writes_it: bool = True,
    ) -> ValueType | None:
        """The type that `hint` evaluates to, if it has a JSON form."""
        try:
            annotation = hint()
        except Exception as error:
            self.unresolved(error, what, location, at)
            return None
        try:
            compiled = value_type(annotation, names)
            if model_writes_it:
                _ = compiled.json_schema
            elif not is_plain(compiled):  # a run never needs a result's schema
                _ = compiled.dumped_schema
            if model_writes_it and (pair := compiled.look_alikes):
                message = f"in the type of {what}, what a model writes for `{pair[0]}` also fits `{pair[1]}`"
                fix = 'give each a field that tells them apart, such as `kind: Literal["..."]`'
                self.add("ambiguous-union", location, message, fix, at=at)
                return None
            if not compiled.obstacle:
                return compiled
            reason = compiled.obstacle
        except NameError as error:
            self.unresolved(error, what, location, at)
            return None
        except Exception as error:
            reason = re.split(r"\. |\n", str(error))[0]
        fix = "use a type that pydantic can validate and dump; pass a dependency as a field of the agent"
        self.add("no-json-form", location, f"the type of {what} has no JSON form: {reason}", fix, at=at)
        return None
