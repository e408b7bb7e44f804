"""A method that a run calls with a value: a hook, or a workflow's `flow`."""

import dataclasses
import inspect
from enum import Enum
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from typing_extensions import is_typeddict

from . import scopes
from .hierarchy import Hierarchy
from .problems import spelling_of
from .signatures import location_of, unwrap_member, without_none


class Callback:
    def __init__(self, agent: Hierarchy, name: str, id: str, label: str) -> None:
        """Its problems are reported under `id`, and call it `label`."""
        self._agent, self._id, self._label = agent, id, label
        self._owner = next(owner for owner in agent.cls.__mro__ if name in vars(owner))
        member = vars(self._owner)[name]
        self.function = inspect.unwrap(unwrap_member(member))
        self.is_async = any(map(inspect.iscoroutinefunction, (self.function, unwrap_member(member))))
        self.location = location_of(self.function, agent.location)
        self.parameters = [*scopes.signature(self.function).parameters.values()]
        if inspect.isfunction(self.function) and not isinstance(member, staticmethod):
            del self.parameters[:1]

    def report(self, problem: str, fix: str) -> None:
        at = r"\bdef\b" if inspect.isfunction(self.function) else ""
        self._agent.problems.add(self._id, self.location, f"{self._label} {problem}", fix, at=at)

    def hint(self, parameter: inspect.Parameter) -> Any:
        written = Any if parameter.annotation is parameter.empty else parameter.annotation
        global_names = getattr(self.function, "__globals__", {})
        try:
            return scopes.evaluate(written, global_names, self._agent.names_in(self._owner))
        except Exception:  # only a type checker needs it
            return Any

    def takes(self, *args: Any, **kwargs: Any) -> bool:
        try:
            inspect.Signature(self.parameters).bind(*args, **kwargs)
        except TypeError:
            return False
        return True

    def check_first_parameter(self, given: Any) -> None:
        """Only what is surely wrong. Finer points are a type checker's."""
        first = self.parameters[0]
        taken = _classes_of(self.hint(first))
        if taken and not all(any(_may_be(each, other) for other in taken) for each in _classes_of(given)):
            shown = spelling_of(given)
            self.report(f"cannot take what it is given, a `{shown}`", f"annotate `{first.name}` as `{shown}`")


def _classes_of(annotation: Any) -> list[Any]:
    classes: list[Any] = []
    for member in without_none(annotation):
        if get_origin(member) is Literal:
            classes += (type(value) for value in get_args(member) if value is not None)
        else:
            generic = getattr(member, "__pydantic_generic_metadata__", {}).get("origin")
            cls = generic or get_origin(member) or member
            classes.append(dict if is_typeddict(cls) else cls)
    return classes


def _may_be(given: Any, taken: Any) -> bool:
    if not (_is_nominal(given) and _is_nominal(taken)):
        return True
    return issubclass(given, taken) or issubclass(taken, given) or (taken is float and issubclass(given, int))


def _is_nominal(cls: Any) -> bool:
    """Whether its values are its instances. Those of a protocol, or of pydantic's `EmailStr`, are not."""
    return isinstance(cls, type) and (
        cls.__module__ == "builtins" or issubclass(cls, BaseModel | Enum) or dataclasses.is_dataclass(cls)
    )
