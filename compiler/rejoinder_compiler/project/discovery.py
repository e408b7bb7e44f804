"""Tells which files can define agents, by following base classes through source text. Nothing is run."""

import ast
import re
import sys
from collections.abc import Iterable, Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from ..emit.stubs.naming import generated_files, is_generated
from .sources import Module, Project, Source, flatten

_SUBCLASS = re.compile(rb"\bclass\s+[^\s(:\[]+\s*[(\[\\]")
_BASE_AGENTS = [("rejoinder", "BaseAgent"), ("rejoinder", "Workflow")]
_NO_AGENTS = {*sys.stdlib_module_names, "pydantic", "typing_extensions"}


def classes_in(body: Iterable[ast.stmt], prefix: str = "") -> Iterator[tuple[str, ast.ClassDef]]:
    """Each class that has a qualified name to import it by."""
    for node in flatten(body):
        if isinstance(node, ast.ClassDef):
            yield prefix + node.name, node
            yield from classes_in(node.body, f"{prefix}{node.name}.")


def agent_modules(project: Project) -> Iterator[Module]:
    """Modules that may define an agent, or are bound as if they did."""
    resolvers: dict[Path, _Resolver] = {}
    for file in project.files:
        source = project.source(file)
        # A link is built where it points, since that is the file that an edit would change.
        if file.suffix != ".py" or file.is_symlink() or not file.is_file():
            continue
        was_built = is_generated(generated_files(file)[1])
        if not (was_built or _SUBCLASS.search(source.data) or b"_types " in source.data):
            continue
        if not isinstance(source.parsed, ast.Module):
            if was_built or re.search(rb"rejoinder|BaseAgent|@tool\b", source.data):
                yield project.module(file)
            continue
        module = project.module(file)
        resolver = resolvers.setdefault(module.root, _Resolver(project, module.root))
        if source.bindings or any(
            resolver.is_agent(base, source, module.package)
            for _, node in classes_in(source.parsed.body)
            for base in node.bases
        ):
            yield module


class _Resolver:
    def __init__(self, project: Project, root: Path) -> None:
        self._project = project
        self._path = [str(folder) for folder in project.search_path(root)]
        self._answers: dict[tuple[Path, tuple[str, ...]], bool] = {}
        self._specs: dict[str, ModuleSpec | None] = {}

    def is_agent(self, node: ast.expr, source: Source, package: str, rest: tuple[str, ...] = ()) -> bool:
        match node:
            case ast.Name(name):
                return self._member(source, package, (name, *rest))
            case ast.Attribute(value, attribute):
                return self.is_agent(value, source, package, (attribute, *rest))
            case ast.Subscript(value) | ast.Call(value):
                return self.is_agent(value, source, package, rest)
            case ast.IfExp(_, first, second):
                return any(self.is_agent(each, source, package, rest) for each in (first, second))
        return False

    def _member(self, source: Source, package: str, path: tuple[str, ...]) -> bool:
        key = source.file, path
        if key not in self._answers and len(path) < 12:  # `x = x.y` would go on for ever
            self._answers[key] = False
            self._answers[key] = any(self._binds(each, source, package, path) for each in source.statements)
        return self._answers.get(key, False)

    def _binds(self, node: ast.stmt, source: Source, package: str, path: tuple[str, ...]) -> bool:
        """Whether this statement makes `path` an agent class."""
        name, rest = path[0], path[1:]
        values: list[ast.expr] = []
        match node:
            case ast.ClassDef() if node.name == name:
                found = dict(classes_in([node])).get(".".join(path))
                values, rest = found.bases if found else [], ()
            case ast.FunctionDef() if node.name == name:  # it may make a base class
                values = [base for _, inner in classes_in(node.body) for base in inner.bases]
                values += [
                    each.value for each in flatten(node.body) if isinstance(each, ast.Return) and each.value
                ]
            case ast.Assign([ast.Name(target)], value) | ast.AnnAssign(
                ast.Name(target), _, ast.expr() as value
            ):
                values = [value] if target == name else []
            case ast.Import(aliases):
                return any(
                    self._imported((*alias.name.split("."), *rest) if alias.asname else path)
                    for alias in aliases
                    if (alias.asname or alias.name.partition(".")[0]) == name
                )
            case ast.ImportFrom(module, aliases, level):
                parents = package.split(".") if package and level else []
                start = (*parents[: len(parents) - level + 1], *(module.split(".") if module else ()))
                return any(
                    self._imported((*start, name if alias.name == "*" else alias.name, *rest))
                    for alias in aliases
                    if (alias.asname or alias.name) in (name, "*")
                )
        return any(self.is_agent(value, source, package, rest) for value in values)

    def _imported(self, path: tuple[str, ...]) -> bool:
        if (path[0], path[-1]) in _BASE_AGENTS:
            return True
        for length in range(len(path) - 1, 0, -1):
            spec = self._spec(".".join(path[:length]))
            if spec and spec.origin and spec.origin.endswith(".py"):
                source = self._project.source(Path(spec.origin))
                if isinstance(source.parsed, Exception):
                    return bool(re.search(rb"rejoinder|BaseAgent", source.data))
                package = path[: length if spec.submodule_search_locations is not None else length - 1]
                return self._member(source, ".".join(package), path[length:])
        return False

    def _spec(self, name: str) -> ModuleSpec | None:
        """`importlib.util.find_spec` would import the packages above a module."""
        if name not in self._specs:
            parent, _, last = name.rpartition(".")
            if parent:
                above = self._spec(parent)
                folders = list(above.submodule_search_locations or ()) if above else []
                spec = PathFinder.find_spec(last, folders)
            else:
                spec = None if name in _NO_AGENTS else self._top_level(name)
            self._specs[name] = spec
        return self._specs[name]

    def _top_level(self, name: str) -> ModuleSpec | None:
        hooks = (finder.find_spec(name, None) for finder in sys.meta_path if finder is not PathFinder)
        return PathFinder.find_spec(name, [*self._path, *sys.path]) or next(filter(None, hooks), None)
