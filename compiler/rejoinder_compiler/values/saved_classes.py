"""Finds a saved value's classes again, and makes their instances without validating anything."""

import contextlib
import dataclasses
import sys
from collections.abc import Iterable, Iterator
from decimal import Decimal
from enum import Enum
from functools import cache
from typing import Any

from pydantic import BaseModel, Secret

from . import libraries
from .annotations import SECRETS
from .internals import decorated, new_model
from .recorded_schemas import keeping_fields

BUILTIN_BASES = (str, int, float, bytes, Decimal, tuple, frozenset, list, set, dict)


class Classes:
    """Names classes, and finds them again among those that are declared or loaded. It imports nothing."""

    def __init__(self, declared: Iterable[type]) -> None:
        self._declared: dict[str, type] = {}
        for cls in declared:
            if _is_data(cls) or cls.__module__.partition(".")[0] not in sys.stdlib_module_names:
                name = _name_of(cls)
                while name in self._declared:  # one function may make several
                    name += "+"
                self._declared[name] = cls
        self._names = {cls: name for name, cls in self._declared.items()}
        self.simple_models: dict[Any, tuple[str, ...]] = {
            cls: tuple(cls.__pydantic_fields__)
            for cls in self._names
            if issubclass(cls, BaseModel) and _has_only_fields(cls)
        }
        """The fields of each declared model that holds nothing else. Its instances skip many checks."""

    def __contains__(self, cls: type) -> bool:
        return cls in self._names

    def name(self, cls: type) -> str | None:
        """`None` for a class whose instances are not data."""
        if cls in self._names:
            return self._names[cls]
        return _name_of(cls) if _is_data(cls) or not self._names.keys().isdisjoint(cls.__mro__) else None

    def find(self, name: str) -> Any:
        return self._declared.get(name) or next(self._candidates(name), None)

    def _candidates(self, name: str) -> Iterator[type]:
        module, _, path = name.partition(":")
        found: Any = sys.modules.get(module)
        for step in path.split("."):
            found = getattr(found, "__dict__", {}).get(step)
        if isinstance(found, type) and self.name(found) == name:
            yield found
        for cls in self._names:
            yield from (each for each in _subclasses(cls) if _name_of(each) == name)
        # A class that has moved to another module.
        yield from (cls for cls in self._names if cls.__name__ == path.rpartition(".")[2])
        for base in (BaseModel, Enum, *SECRETS):
            yield from (each for each in _subclasses(base) if _name_of(each) == name)


def _has_only_fields(cls: type[BaseModel]) -> bool:
    return not (
        cls.__private_attributes__
        or cls.__pydantic_computed_fields__
        or cls.__pydantic_root_model__
        or cls.model_config.get("extra") == "allow"
        or libraries.is_table(cls)
    )


def _name_of(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def _subclasses(cls: type) -> Iterator[type]:
    subclasses: list[type] = type.__subclasses__(cls)
    for subclass in reversed(subclasses):
        yield subclass
        yield from _subclasses(subclass)


def _is_data(cls: type) -> bool:
    has_fields = dataclasses.is_dataclass(cls) or (issubclass(cls, tuple) and hasattr(cls, "_fields"))
    return has_fields or issubclass(cls, Enum) or hasattr(cls, "__get_pydantic_core_schema__")


def instance_of(cls: Any, data: Any, state: dict[str, Any], unset: Iterable[str], lacks_state: bool) -> Any:
    """`state` is what it held besides its fields, and `lacks_state` tells that some could not be saved."""
    if issubclass(cls, Enum):
        return cls(data)
    if issubclass(cls, SECRETS):
        secret = object.__new__(cls)
        Secret.__init__(secret, data)
        return secret
    if issubclass(cls, BaseModel):
        return _model_of(
            cls, {"root": data} if cls.__pydantic_root_model__ else data, state, unset, lacks_state
        )
    if dataclasses.is_dataclass(cls):
        names = [each.name for each in dataclasses.fields(cls)]
        instance = with_attributes(object.__new__(cls), {name: data[name] for name in names})  # type: ignore[arg-type]
        if lacks_state and hasattr(cls, "__post_init__"):
            keeping_fields(cls.__post_init__)(instance)
    else:
        base: Any = next(base for base in BUILTIN_BASES if issubclass(cls, base))
        instance = base.__new__(cls, data)
        if base in (list, set, dict):
            base.__init__(instance, data)
    return with_attributes(instance, state)


def _model_of(
    cls: Any, data: dict[str, Any], state: dict[str, Any], unset: Iterable[str], lacks_state: bool
) -> Any:
    given = data.keys() - {*unset}
    fields = {
        name: data.pop(name) if name in data else field.get_default(call_default_factory=True)
        for name, field in cls.__pydantic_fields__.items()
        if name in data or not field.is_required()
    }
    extra = data if cls.model_config.get("extra") == "allow" else None
    model = new_model(
        cls, fields, given & {*fields, *(extra or ())}, extra, {} if cls.__private_attributes__ else None
    )
    if libraries.is_table(cls):
        libraries.as_row(model)
    if lacks_state or cls.__private_attributes__.keys() - state.keys():
        # The hooks that made what could not be saved may make it again.
        object.__setattr__(model, "__pydantic_private__", None)
        keeping_fields(cls.model_post_init)(model, None)
        for hook in decorated(cls, "model_validators"):
            if not hasattr(hook, "__self__"):  # those that run before are class methods
                keeping_fields(hook)(model)
    for name, value in state.items():
        if name in cls.__private_attributes__:
            model.__pydantic_private__[name] = value
        elif name in cls.__pydantic_computed_fields__:
            vars(model)[name] = value
    if not all(
        _computes(model, name, state[name]) for name in cls.__pydantic_computed_fields__.keys() & state
    ):
        object.__setattr__(model, "__class__", _with_stored_results(cls))
    return model


def _computes(model: BaseModel, name: str, value: Any) -> bool:
    with contextlib.suppress(Exception):
        return bool(getattr(model, name) == value)
    return False


@cache
def _with_stored_results(cls: Any) -> Any:
    """A subclass that reads its computed fields from the instance, since what they came from is lost."""
    subclass = type(cls)(
        cls.__name__, (cls,), {"__module__": cls.__module__, "__qualname__": cls.__qualname__}
    )
    for name in cls.__pydantic_computed_fields__:
        setattr(subclass, name, None)
    return subclass


def with_attributes(instance: Any, attributes: dict[str, Any]) -> Any:
    for name, value in attributes.items():
        object.__setattr__(instance, name, value)
    return instance
