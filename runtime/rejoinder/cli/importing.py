"""Imports agent modules for `rejoinder build`, whatever state their generated files are in."""

import ast
import contextlib
import importlib
import io
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any
from unittest import mock

from rejoinder_compiler.diagnostics import DeclarationError, Diagnostic, Location
from rejoinder_compiler.emit.stubs.naming import is_foreign, is_generated, source_of
from rejoinder_compiler.emit.stubs.printing import is_module_name
from rejoinder_compiler.project.binding import imported_mixins, spelling, stray_mixins
from rejoinder_compiler.project.discovery import classes_in
from rejoinder_compiler.project.sources import Module, Source

from .._declare import agent
from .._engine import building
from ..generated import live_type


def _define_empty(module: ModuleType, names: Iterable[str]) -> None:
    vars(module).update({name: type(name, (), {"__module__": module.__name__}) for name in names})


class _SourceLoader(SourceFileLoader):
    def __init__(self, name: str, source: Source) -> None:
        super().__init__(name, str(source.file))
        self.source = source

    def get_code(self, fullname: str) -> CodeType:
        # Cached bytecode misses an edit of the same size in the same second.
        return compile(self.source.data, self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        _define_empty(module, stray_mixins(self.source))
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
        self.sources = {module.source.file: module.source for module in modules}
        self.bound = {
            file.with_name(f"{spelling(node).rpartition('.')[2]}.py")
            for file, source in self.sources.items()
            for node in source.bindings
        }

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        last = name.rpartition(".")[2]
        if source_of(Path(f"{last}.py")):
            for folder in sys.path if path is None else path:
                file = Path(folder, f"{last}.py").resolve()
                source = source_of(file)
                is_missing = not file.exists() and (file in self.bound or (source and source.is_file()))
                if is_missing or (source in self.sources and not is_foreign(file)):
                    return spec_from_file_location(name, file, loader=_StandIn(name, str(file)))
                if is_generated(file):
                    return None
        if any(last in (file.stem, file.parent.name) for file in self.sources):
            spec = PathFinder.find_spec(name, path)
            if spec and spec.origin and (found := self.sources.get(Path(spec.origin).resolve())):
                spec.loader, spec.origin = _SourceLoader(name, found), str(found.file)
                return spec
        return None


@contextlib.contextmanager
def importing(modules: Iterable[Module], folders: Sequence[Path]) -> Iterator[None]:
    """Afterwards the folders' modules are forgotten: two folders may each have an `agents.py`."""
    known = set(sys.modules)
    with (
        mock.patch.object(sys, "path", [*map(str, folders), *sys.path]),
        mock.patch.object(sys, "meta_path", [_Finder(modules), *sys.meta_path]),
        mock.patch.object(sys, "dont_write_bytecode", True),
        mock.patch.object(sys, "argv", sys.argv[:1]),
        mock.patch.object(sys, "stdin", io.StringIO()),
        mock.patch.object(building, "in_progress", True),
        contextlib.redirect_stdout(sys.stderr),
    ):
        importlib.invalidate_caches()
        try:
            yield
        finally:
            new = {name: sys.modules[name] for name in sys.modules.keys() - known}
            own = {name for name, module in new.items() if _is_directly_in(module, folders)}
            for name, module in new.items():
                if name.partition(".")[0] in own or isinstance(getattr(module, "__loader__", None), _StandIn):
                    del sys.modules[name]


@contextlib.contextmanager
def collecting(problems: list[Diagnostic]) -> Iterator[None]:
    """A wrong class does not stop its module's import, so that the classes after it are checked too."""
    try:
        yield
    finally:
        problems += (each for error in building.wrong_classes for each in error.args[0])
        building.wrong_classes.clear()


def _is_directly_in(module: ModuleType, folders: Sequence[Path]) -> bool:
    spec = getattr(module, "__spec__", None)
    if not isinstance(spec, ModuleSpec) or "." in spec.name:
        return False
    return any(
        Path(each).parent in folders for each in spec.submodule_search_locations or [spec.origin or ""]
    )


def load(module: Module) -> ModuleType:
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
    except (Exception, SystemExit, building.RunRefused) as error:
        raise DeclarationError([_failure(error, file)]) from None
    if Path(getattr(live, "__file__", None) or "").resolve() != file:
        problem = f"`import {module.name}` gives another module", "rename this file, or set `import-roots`"
        raise DeclarationError([Diagnostic("shadowed-module", Location(str(file), 1), *problem)])
    return live


def _failure(error: BaseException, file: Path) -> Diagnostic:
    """The cause and the last line of the user's own code, in place of a traceback."""
    if isinstance(error, SyntaxError):
        place = Location(error.filename or str(file), error.lineno or 1)
        return Diagnostic("syntax-error", place, error.msg, "correct it and build again")
    libraries = (sys.prefix, sys.base_prefix, str(Path(__file__).parents[1]), "<")
    frames = traceback.extract_tb(error.__traceback__)
    own = [each for each in frames if each.filename == str(file) or not each.filename.startswith(libraries)]
    place = Location(own[-1].filename, own[-1].lineno or 1) if own else Location(str(file), 1)
    cause = (
        "it runs an agent" if isinstance(error, building.RunRefused) else f"{type(error).__name__}: {error}"
    )
    fix = "a build imports each module that defines agents; make it importable, or list it under `exclude`"
    return Diagnostic("import-failed", place, cause, fix)
