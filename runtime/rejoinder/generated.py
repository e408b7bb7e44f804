"""What the files of `rejoinder build` import. They are committed, so these names must last."""

import importlib
import os
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Never, TypeVar

from pydantic import BaseModel, GetPydanticSchema

from rejoinder_compiler.api import UNIONS, DeclarationError, compiled, early_class
from rejoinder_compiler.emit.stubs.naming import MIXIN, source_of

from ._declare.agent import _BASES, CommonOptions, Decisions, RunInput, RunOptions
from ._declare.import_finder import frames
from ._types.outcomes import AgentState, UnfinishedAgent

__all__ = [
    "AgentState",
    "CommonOptions",
    "Decisions",
    "NoItems",
    "NoState",
    "Result",
    "RunInput",
    "RunOptions",
    "UnfinishedAgent",
    "live_type",
]

Result = TypeVar("Result")

if TYPE_CHECKING:

    class NoItems(Sequence[Never]):
        """A list that this agent cannot have. It is always empty, so an index is an error."""

        def __getitem__(self, index: "slice[Any, Any, Any]") -> Sequence[Never]: ...  # type: ignore[override]
        def __len__(self) -> int: ...
        def __eq__(self, other: object) -> bool: ...

    class NoState:
        """This agent declares no state, so reading it from an outcome is an error."""

        def __get__(self, outcome: None, owner: type) -> "NoState": ...


def live_type(
    generated: dict[str, Any],
    name: str,
    agents: Sequence[str],
    linked: Sequence[str] = (),
    bases: Mapping[str, str] | None = None,
) -> Any:
    """A name of a generated module: the class or union that runs are made of.

    Args:
        generated: That module's globals.
        name: What is asked for.
        agents: The qualified names of the agents in its source file.
        linked: `module:Class` of each linked agent that has no generated module of its own.
        bases: `module:Class` of each base that a name does not tell. With no module, it is in this one.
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
            finish = partial(_find_or_raise, namespace, owners, name)
            endings = [name.removeprefix(each.rpartition(".")[2]) for each in owners]
            if any(each in UNIONS for each in endings):
                return Annotated[Any, GetPydanticSchema(lambda _, handler: handler.generate_schema(finish()))]
            base = _built_base(generated, (bases or {}).get(name)) or _base_by_name(endings)
            return early_class(namespace, name, base, finish)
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
    return next(filter(None, (compiled(cls).models.for_import(name) for cls in classes)), None)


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


def _built_base(generated: dict[str, Any], address: str | None) -> Any:
    if address is None:
        return None
    module, _, name = address.partition(":")
    try:
        if not module:
            return generated["__getattr__"](name)
        return getattr(importlib.import_module(module, generated["__package__"]), name)
    except (ImportError, AttributeError):  # it has moved since the build, which must not stop a program
        return None


def _base_by_name(endings: Sequence[str]) -> type[BaseModel]:
    """`endings` are what is left of a class's name after that of each agent that it may belong to."""
    own = (_BASES.of_agent.get(each) for each in endings)
    members = (base for kind, base in _BASES.of_member.items() if endings[0].endswith(kind))
    return next(filter(None, (*own, *members)), BaseModel)
