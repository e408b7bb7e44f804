"""What the files of one agent module should hold."""

import ast
import sys
from collections.abc import Container, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from ..compiled import CompiledAgent, compiled
from ..diagnostics import DeclarationError, Diagnostic, Location
from ..emit.stubs.emitter import emit
from ..emit.stubs.naming import MIXIN, generated_files, is_foreign, is_generated, source_of, types_stem
from ..emit.stubs.printing import Unimportable, address
from .binding import choose_mixins
from .discovery import classes_in
from .sources import Module, Project

Plan = dict[Path, bytes | None]
"""What each file should hold. `None` deletes it."""


def plan_types(module: Module, live: ModuleType, in_build: Container[Path]) -> tuple[Plan, dict[str, str]]:
    """Its generated files and its agents' mixins. `in_build` are all the sources of this build."""
    agents = dict(_agents(module, live))
    mixins = choose_mixins(module.source, agents)
    files = generated_files(module.source.file)
    if not agents:
        return {file: None for file in files if is_generated(file)}, {}
    problems: list[Diagnostic] = []
    for agent in agents.values():
        try:
            _ = agent.tree
        except DeclarationError as error:
            problems += error.diagnostics
    if problems:
        raise DeclarationError(problems)
    named = {agent: mixins[name] for name, agent in agents.items()}
    texts = emit(named, module.package, lambda agent: _stub_of(agent.cls, in_build))
    return {file: text.encode() for file, text in zip(files, texts, strict=True)}, mixins


def refuse_foreign_files(module: Module) -> None:
    """Raises `DeclarationError` if the types would overwrite a file that someone wrote."""
    source = module.source.file
    message = f"the types of {source.name} go here, but `rejoinder build` did not write this file"
    if foreign := [*filter(is_foreign, generated_files(source))]:
        places = (Location(str(file), 1) for file in foreign)
        raise DeclarationError(
            Diagnostic("foreign-file", each, message, "rename or delete it") for each in places
        )


def orphans(project: Project) -> Iterator[Path]:
    """Generated files whose source was deleted or renamed."""
    for file in project.files:
        if (source := source_of(file)) and not source.exists() and is_generated(file):
            yield file


def _agents(module: Module, live: ModuleType) -> Iterator[tuple[str, CompiledAgent]]:
    assert isinstance(module.source.parsed, ast.Module)
    for name, _ in classes_in(module.source.parsed.body):
        found: Any = live
        for part in name.split("."):
            found = getattr(found, part, None)
        if _can_be_bound(found) and (found.__module__, found.__qualname__) == (live.__name__, name):
            yield name, compiled(found)


def _can_be_bound(cls: Any) -> bool:
    """A generic agent has no types of its own until a subclass fills its variables in."""
    return isinstance(cls, type) and "__rejoinder__" in vars(cls) and not vars(cls).get("__parameters__")


def _stub_of(cls: type, in_build: Container[Path]) -> str | None:
    try:
        module = sys.modules[address(cls)[0]]
    except Unimportable:
        return None
    file = Path(module.__file__ or "").resolve()
    is_bound = MIXIN.fullmatch(cls.__bases__[0].__name__) and is_generated(generated_files(file)[1])
    if _can_be_bound(cls) and (file in in_build or is_bound):
        return f"{module.__package__}.{types_stem(file)}".lstrip(".")
    return None
