"""Imports agent modules for `rejoinder build`, whatever state their generated files are in."""

import ast
import importlib
import sys
import traceback
from collections.abc import Iterable, Sequence
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from rejoinder_compiler.diagnostics import DeclarationError, Diagnostic, Location
from rejoinder_compiler.emit.stubs.naming import is_foreign, is_generated, source_of, types_stem
from rejoinder_compiler.emit.stubs.printing import is_module_name
from rejoinder_compiler.project.binding import imported_mixins, stray_mixins
from rejoinder_compiler.project.discovery import classes_in
from rejoinder_compiler.project.settings import Settings
from rejoinder_compiler.project.sources import Module, Source

from .._declare import agent
from .._engine import building
from ..generated import live_type
from .import_errors import import_failure


def _define_empty(module: ModuleType, names: Iterable[str]) -> None:
    vars(module).update({name: type(name, (), {"__module__": module.__name__}) for name in names})


class _SourceLoader(SourceFileLoader):
    def __init__(self, name: str, module: Module) -> None:
        super().__init__(name, str(module.source.file))
        self.source = module.source
        self.types_import = module.types_import

    def get_code(self, fullname: str) -> CodeType:
        """With its import of types as the build will write it: the file may have moved since the last."""
        # Cached bytecode would also miss an edit of the same size in the same second.
        source = self.source
        if isinstance(source.parsed, Exception):
            raise source.parsed
        mixins = imported_mixins(source)
        for node in source.bindings:
            others = [alias for alias in node.names if alias.name not in mixins]
            if others and (node.module or "").rpartition(".")[2] != types_stem(source.file):
                node.names = others  # of the agents that stayed in the other file
            else:
                node.module, node.level = self.types_import.lstrip("."), int(self.types_import[0] == ".")
        return compile(source.parsed, self.path, "exec", dont_inherit=True, optimize=0)

    def exec_module(self, module: ModuleType) -> None:
        _define_empty(module, stray_mixins(self.source) | imported_mixins(self.source))
        try:
            super().exec_module(module)
        except building.RunRefused as error:
            line = next(
                n for frame, n in traceback.walk_tb(error.__traceback__) if frame.f_globals is vars(module)
            )
            if any(isinstance(node, ast.ClassDef) and node.lineno > line for node in self.source.statements):
                message = "importing this module runs an agent, before all its classes are defined"
                fix = 'move the run under `if __name__ == "__main__":`'
                raise DeclarationError(
                    [Diagnostic("runs-on-import", Location(self.path, line), message, fix)]
                ) from None


class _StandIn(SourceFileLoader):
    """In place of a generated module, which may be stale, deleted or half merged."""

    def exec_module(self, module: ModuleType) -> None:
        source = Source(source_of(Path(self.path)) or Path())
        _define_empty(module, imported_mixins(source))
        vars(module)["__getattr__"] = partial(_stand_in, module, source)


def _stand_in(module: ModuleType, source: Source, name: str) -> Any:
    classes = [qualname for qualname, node in classes_in(source.statements) if node.bases]
    return live_type(vars(module), name, list(dict.fromkeys(classes)), _linked_agents(source, name))


def _linked_agents(source: Source, name: str) -> list[str]:
    """Agents that are loaded and come from other files: the stub may be declaring their types too."""
    classes: list[type] = [agent.BaseAgent]
    for cls in classes:
        classes += cls.__subclasses__()
    return [
        f"{cls.__module__}:{cls.__qualname__}"
        for cls in classes[1:]
        if name.startswith(cls.__name__)
        and getattr(sys.modules.get(cls.__module__), "__file__", str(source.file)) != str(source.file)
    ]


class _Finder:
    def __init__(self, modules: Iterable[Module]) -> None:
        self.modules = {module.source.file: module for module in modules}
        self.names = {name for file in self.modules for name in (file.stem, file.parent.name)}

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        last = name.rpartition(".")[2]
        if source_of(Path(f"{last}.py")):
            for folder in sys.path if path is None else path:
                file = Path(folder, f"{last}.py").resolve()
                source = source_of(file)
                is_missing = not file.exists() and source and source.is_file()
                if is_missing or (source in self.modules and not is_foreign(file)):
                    return spec_from_file_location(name, file, loader=_StandIn(name, str(file)))
                if is_generated(file):
                    return None
        if last in self.names:
            spec = PathFinder.find_spec(name, path)
            if spec and spec.origin and (found := self.modules.get(Path(spec.origin).resolve())):
                spec.loader, spec.origin = _SourceLoader(name, found), str(found.source.file)
                return spec
        return None


def prepare_process(modules: Iterable[Module], folders: Sequence[Path]) -> None:
    """For good, so only in a child process. `modules` are all that the build has."""
    sys.path[:0] = map(str, folders)
    sys.meta_path.insert(0, _Finder(modules))
    sys.dont_write_bytecode = True
    building.in_progress = True
    importlib.invalidate_caches()


def load(module: Module, settings: Settings) -> ModuleType:
    """Raises `DeclarationError` for whatever goes wrong."""
    file = module.source.file
    if not is_module_name(module.name):
        problem = f"a stub cannot import `{module.name}`", "rename it with letters, digits and underscores"
        raise DeclarationError([Diagnostic("unimportable-module", Location(str(file), 1), *problem)])
    try:
        if isinstance(module.source.parsed, Exception):
            raise module.source.parsed
        live = importlib.import_module(module.name)
    except DeclarationError:
        raise
    except BaseException as error:
        fix = "a build imports each module that defines agents; "
        fix += "make it importable, or list it under `exclude`"
        raise DeclarationError([import_failure(error, str(file), settings, fix)]) from None
    if Path(getattr(live, "__file__", None) or "").resolve() != file:
        problem = f"`import {module.name}` gives another module", "rename this file, or set `import-roots`"
        raise DeclarationError([Diagnostic("shadowed-module", Location(str(file), 1), *problem)])
    return live
