"""An agent class with its bases and mixins, and the scopes that each was written in."""

import inspect
import re
import sys
from dataclasses import dataclass
from typing import Any, ClassVar, get_origin

from ..diagnostics import Location
from ..ir.bases import Bases
from ..ir.declared import REQUIRED
from ..ir.names import claim, pascal_case
from . import scopes
from .problems import Problems


@dataclass(slots=True, eq=False, repr=False)
class Site:
    """Where a class statement ran."""

    location: Location
    frames: scopes.Frames
    global_names: dict[str, Any]


def site_of(owner: type) -> Site:
    if compiled := vars(owner).get("__rejoinder__"):
        return compiled.site  # type: ignore[no-any-return]
    module = getattr(sys.modules.get(owner.__module__), "__dict__", {})
    return Site(
        Location(module.get("__file__") or "<unknown>", getattr(owner, "__firstlineno__", 1)), (), module
    )


class Hierarchy:
    def __init__(self, cls: type, bases: Bases, problems: Problems) -> None:
        self.cls = cls
        self.name = cls.__name__
        self.bases = bases
        self.problems = problems
        self.location = site_of(cls).location
        self.owners = [owner for owner in reversed(cls.__mro__) if owner not in bases.agent.__mro__]
        """The classes that declare its members, the most distant first."""
        self.type_arguments = scopes.type_arguments(cls)
        self.annotated = {
            name: (owner, hint)
            for owner in self.owners
            for name, hint in scopes.own_annotations(owner).items()
            if not _is_class_variable(hint)
            and not name.startswith("__")
            and not isinstance(inspect.getattr_static(cls, name, None), property)
        }
        """Its fields, links and state: the class that annotates each, and the annotation as written."""
        self._class_prefixes: set[str] = set()
        self._local_names: dict[tuple[type, scopes.Frames], dict[str, Any]] = {}

    def default(self, name: str) -> Any:
        return getattr(self.cls, name, REQUIRED)

    def names_in(self, owner: type, frames: scopes.Frames | None = None) -> dict[str, Any]:
        key = owner, site_of(owner).frames if frames is None else frames
        if key not in self._local_names:
            self._local_names[key] = scopes.local_names(*key)
        return self._local_names[key]

    def class_prefix(self, member: str) -> str:
        return claim(self.name + pascal_case(member), self._class_prefixes)

    def field_hint(self, name: str) -> Any:
        owner, annotation = self.annotated[name]
        global_names, local_names = site_of(owner).global_names, dict(self.names_in(owner))
        while True:
            try:
                hint = scopes.evaluate(annotation, global_names, local_names)
                return scopes.substitute(hint, self.type_arguments.get(owner, {}))
            except NameError as error:
                if not self.problems.last_chance or not error.name or error.name in local_names:
                    raise
                local_names[error.name] = scopes.checker_only_name(error.name, global_names)

    def report_shadowing(self, kind: str, name: str, location: Location, fix: str, at: str = "") -> None:
        message = f"{kind} `{self.name}.{name}` hides `BaseAgent.{name}`"
        self.problems.add("reserved-name", location, message, fix, at=at)


def _is_class_variable(hint: Any) -> bool:
    if isinstance(hint, str):
        return bool(re.match(r"(\w+\.)?(ClassVar|TypeAlias)\b", hint))
    return hint is ClassVar or get_origin(hint) is ClassVar or repr(hint) == "typing.TypeAlias"
