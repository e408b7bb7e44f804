"""What the files of `rejoinder build` import. They are committed, so these names must last."""

import importlib
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Never, TypeVar

from pydantic import GetPydanticSchema

from rejoinder_compiler.api import DeclarationError, compiled
from rejoinder_compiler.emit.promises import LATE_ATTRIBUTES, PROMISED
from rejoinder_compiler.emit.stubs.catalogue import catalogue
from rejoinder_compiler.emit.stubs.naming import MIXIN, source_of

from ._declare.agent import Decisions, RunInput
from ._declare.import_finder import frames
from ._types.frozen import FrozenModel
from ._types.outcomes import UnfinishedAgent

__all__ = ["Decisions", "NoItems", "Result", "RunInput", "UnfinishedAgent", "live_type"]

Result = TypeVar("Result")

if TYPE_CHECKING:

    class NoItems(Sequence[Never]):
        """A list that this agent cannot have. It is always empty, so an index is an error."""

        def __getitem__(self, index: "slice[Any, Any, Any]") -> Sequence[Never]: ...  # type: ignore[override]
        def __len__(self) -> int: ...
        def __eq__(self, other: object) -> bool: ...


def live_type(generated: dict[str, Any], name: str, agents: Sequence[str], linked: Sequence[str] = ()) -> Any:
    """A name of a generated module: the class or union that runs are made of.

    Args:
        generated: That module's globals.
        name: What is asked for.
        agents: The qualified names of the agents in its source file.
        linked: `module:Class` of each linked agent that has no generated module of its own.
    """
    for address in _owners(name, linked):
        module, _, qualname = address.partition(":")
        if found := _find(vars(importlib.import_module(module)), [qualname], name):
            return found
    if owners := _owners(name, agents):
        namespace, is_running = _source_namespace(generated)
        try:
            if found := _find(namespace, owners, name):
                return found
            is_early = not all(_agent(namespace, each) for each in owners)
        except DeclarationError:  # it may refer to a name that is defined further down
            if not is_running:
                raise
            is_early = True
        if is_running and is_early:
            return _promise(namespace, name, partial(_find_or_raise, namespace, owners, name))
    if MIXIN.fullmatch(name):  # of an agent that is not built yet, or in another file of this name
        return type(name, (), {"__module__": generated["__name__"]})
    raise AttributeError(f"module {generated['__name__']!r} has no {name!r}; run `rejoinder build`")


def _owners(name: str, agents: Sequence[str]) -> list[str]:
    return [each for each in agents if name.startswith(each.replace(":", ".").rpartition(".")[2])]


def _agent(namespace: Mapping[str, Any], qualname: str) -> Any:
    top, *inner = qualname.split(".")
    found = namespace.get(top)
    for part in inner:
        found = getattr(found, part, None)
    return found if hasattr(found, "__rejoinder__") else None


def _find(namespace: Mapping[str, Any], owners: Sequence[str], name: str) -> Any:
    classes = filter(None, (_agent(namespace, each) for each in owners))
    make = next(filter(None, (catalogue(compiled(cls)).get(name) for cls in classes)), None)
    return make and make()


def _find_or_raise(namespace: Mapping[str, Any], owners: Sequence[str], name: str) -> Any:
    if found := _find(namespace, owners, name):
        return found
    raise TypeError(f"`{name}` is used before its agent is defined, or that agent has no such type")


def _source_namespace(generated: dict[str, Any]) -> tuple[dict[str, Any], bool]:
    """The globals of the agents' module, and whether its top level is running.

    It may be loaded under another name, such as `__main__`. Importing it again would make other classes.
    """
    source = source_of(Path(generated["__file__"]))
    assert source
    for frame in frames():
        if frame.f_code.co_name == "<module>" and _is_from(frame.f_globals, source):
            return frame.f_globals, True
    package = generated["__package__"]
    name = package if source.stem == "__init__" else f"{package}.{source.stem}".lstrip(".")
    aliases = (each for each in [*sys.modules] if each.rpartition(".")[2] in (source.stem, "__main__"))
    for each in (name, *aliases):
        if _is_from(namespace := getattr(sys.modules.get(each), "__dict__", {}), source):
            return namespace, False
    return vars(importlib.import_module(name)), False


def _is_from(namespace: Mapping[str, Any], source: Path) -> bool:
    file = namespace.get("__file__")
    return isinstance(file, str) and os.path.realpath(file) == os.path.realpath(source)


class _Promised(FrozenModel):
    pass


class _Late:
    """An attribute of a promised class. Reading it makes the model, which replaces it."""

    def __init__(self, name: str, make: Callable[[], Any]) -> None:
        self.name = name
        self.make = make

    def __get__(self, instance: object, owner: type) -> Any:
        return vars(self.make())[self.name]


def _promise(namespace: dict[str, Any], name: str, make: Callable[[], Any]) -> Any:
    if name.endswith(("Outcome", "Event")) and "Partial" not in name:
        return Annotated[Any, GetPydanticSchema(lambda _, handler: handler.generate_schema(make()))]
    promised = namespace.setdefault(PROMISED, {})
    if name not in promised:
        promised[name] = type(name, (_Promised,), {"__module__": namespace["__name__"]})
        for attribute in LATE_ATTRIBUTES:
            setattr(promised[name], attribute, _Late(attribute, make))
    return promised[name]
