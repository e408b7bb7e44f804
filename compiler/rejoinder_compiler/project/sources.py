"""A project's Python files, read but not run, and the names that they are imported by."""

import ast
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cached_property
from importlib.machinery import PathFinder
from pathlib import Path

from ..emit.stubs.naming import MIXIN, is_foreign, source_of, types_stem
from .settings import Settings

_SKIPPED = {"__pycache__", "node_modules", "site-packages"}
# Build output holds copies of the sources. A package may have such a name too.
_OUTPUT = {"build", "dist"}


class Source:
    def __init__(self, file: Path) -> None:
        self.file = file

    @cached_property
    def data(self) -> bytes:
        return self.file.read_bytes()

    @cached_property
    def parsed(self) -> ast.Module | Exception:
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(self.data, str(self.file))
        except (SyntaxError, ValueError, OSError, RecursionError) as error:
            return error

    @cached_property
    def statements(self) -> list[ast.stmt]:
        """What runs at the top level, inside `if`, `try` and `with` too. Empty if it does not parse."""
        return list(flatten(self.parsed.body)) if isinstance(self.parsed, ast.Module) else []

    @cached_property
    def imports(self) -> set[str]:
        """Dotted names, with leading dots where relative. The binding is left out: a build can change it."""
        names: set[str] = set()
        for node in self.statements:
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not self.imports_types(node):
                start = "." * node.level + (f"{node.module}." if node.module else "")
                names.update(start + alias.name for alias in node.names)
        return names

    def imports_types(self, node: ast.ImportFrom) -> bool:
        *parents, stem = (node.module or "").split(".")
        other = self.file.with_name(f"{stem}.py")
        if source_of(other) is None or is_foreign(other):
            return False
        # A file that was renamed, or an agent that was moved here, is still bound to the old module.
        is_beside = parents[-1:] == [self.file.parent.name] or (not parents and node.level < 2)
        own = {f"{each.name}Types" for each in self.statements if isinstance(each, ast.ClassDef)}
        mixins = {alias.name for alias in node.names if MIXIN.fullmatch(alias.name)}
        return stem == types_stem(self.file) or bool(mixins if is_beside else mixins & own)

    @cached_property
    def bindings(self) -> list[ast.ImportFrom]:
        """Its imports from its generated module."""
        imports = (each for each in self.statements if isinstance(each, ast.ImportFrom))
        return [*filter(self.imports_types, imports)]

    @property
    def has_relative_imports(self) -> bool:
        return any(name.startswith(".") for name in self.imports)

    @property
    def is_runnable(self) -> bool:
        tests = (ast.unparse(each.test) for each in self.statements if isinstance(each, ast.If))
        return "__name__ == '__main__'" in tests

    @property
    def may_be_started(self) -> bool:
        """Whether it looks like a script or an app, which people start from any folder."""
        acts = any(
            isinstance(each, ast.Expr) and isinstance(each.value, ast.Call) for each in self.statements
        )
        return self.is_runnable or acts or any(name.startswith("fastapi") for name in self.imports)


def flatten(body: Iterable[ast.AST]) -> Iterator[ast.stmt]:
    for node in body:
        if isinstance(node, ast.stmt):
            yield node
        if not isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef | ast.expr):
            yield from flatten(ast.iter_child_nodes(node))


@dataclass(frozen=True, slots=True)
class Module:
    source: Source
    root: Path
    project: Path

    @property
    def package(self) -> str:
        return ".".join(self.source.file.parent.relative_to(self.root).parts)

    @property
    def name(self) -> str:
        stem = self.source.file.stem
        return self.package if stem == "__init__" and self.package else f"{self.package}.{stem}".lstrip(".")

    @property
    def types_import(self) -> str:
        """What follows `from` in the import that binds it.

        The import finder makes up for a bare or an absolute import that does not fit how the file was
        started. Nothing can make up for a relative one, so that is for files that stay in their package.
        """
        source, stem = self.source, types_stem(self.source.file)
        if not self.package:
            return stem
        if source.has_relative_imports:
            return f".{stem}"
        top, folder = self.package.partition(".")[0], source.file.parent
        if any(name.startswith(f"{top}.") for name in source.imports):
            return f"{self.package}.{stem}"
        if (folder / f"{top}.py").exists():  # from its folder, that file hides the package
            return stem if source.is_runnable else f".{stem}"
        is_src = self.root.name == "src" and not (self.root / "pyproject.toml").exists()
        stays = ((folder / "__init__.py").exists() or is_src) and not source.may_be_started
        return f".{stem}" if stays else f"{self.package}.{stem}"


class Project:
    """The files under one path."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self.path = path
        self.settings = settings
        self.folder = settings.folder
        self._roots = [(self.folder / root).resolve() for root in settings.import_roots]
        self._sources: dict[Path, Source] = {}
        self._imports: dict[Path, set[str]] = {}

    @cached_property
    def files(self) -> list[Path]:
        """Modules and stubs."""
        return [self.path] if self.path.suffix == ".py" and not self.path.is_dir() else self._walk(self.path)

    def _walk(self, top: Path) -> list[Path]:
        found: list[Path] = []
        for parent, folders, names in os.walk(top):
            folders[:] = [name for name in folders if self._is_searched(Path(parent, name))]
            found += (Path(parent, name) for name in names if name.endswith((".py", ".pyi")))
        return sorted(file for file in found if not (file.name.startswith(".") or self._is_excluded(file)))

    def _is_searched(self, folder: Path) -> bool:
        is_output = folder.name in _OUTPUT and (folder.parent / "pyproject.toml").exists()
        return not (
            folder.name.startswith(".")
            or folder.name in _SKIPPED
            or (is_output and not (folder / "__init__.py").exists())
            or (folder / "pyvenv.cfg").exists()
            or (folder / "conda-meta").exists()
            or self._is_excluded(folder)
        )

    def _is_excluded(self, path: Path) -> bool:
        relative = Path(os.path.relpath(path, self.folder)).as_posix()
        patterns = (Path(pattern).as_posix() for pattern in self.settings.exclude)
        return any(fnmatch(relative, each) or fnmatch(path.name, each) for each in patterns)

    def source(self, file: Path) -> Source:
        return self._sources.setdefault(file, Source(file))

    def search_path(self, root: Path) -> list[Path]:
        """Where the imports of a module under `root` are looked for, before the installed packages."""
        folders = dict.fromkeys([root, *self._roots, self.folder / "src", self.folder])
        return [folder for folder in folders if folder.is_dir()]

    def module(self, file: Path) -> Module:
        source = self.source(file)
        return Module(source, self._root(source), self.folder)

    def _root(self, source: Source) -> Path:
        """A folder with no `__init__.py` may hold scripts or be a namespace package. Imports tell which."""
        file = source.file
        if configured := [root for root in self._roots if root in file.parents]:
            return max(configured, key=lambda root: len(root.parts))
        if self._uses_bare_names(source):
            return file.parent
        packages = [
            each
            for each in file.parents
            if each.is_relative_to(self.folder) and (each / "__init__.py").exists()
        ]
        base = (packages[-1] if packages else file).parent
        while (base / "__init__.py").exists():
            base = base.parent
        # `below` is the module or regular package that `base` holds.
        below = Path(file.relative_to(base).parts[0]).stem
        for root in base.parents:
            parts = base.relative_to(root).parts
            if not (parts[0].isidentifier() and self._is_near(root)):
                break
            if self._is_imported(".".join([*parts, below]), [root, root / "tests", base, file.parent]) or any(
                name.startswith(f"{parts[0]}.") and self._exists(root, name) for name in source.imports
            ):
                return root
        is_script = base == file.parent and not source.has_relative_imports
        if is_script and (self._is_imported(below, [base]) or self._holds_scripts(source)):
            return base
        return self._default_root(source, base)

    def _default_root(self, source: Source, base: Path) -> Path:
        src = self.folder / "src"
        root = src if src in source.file.parents and not (src / "__init__.py").exists() else self.folder
        if not (base.is_relative_to(root) and all(map(str.isidentifier, base.relative_to(root).parts))):
            root = base
        is_relative = source.has_relative_imports or any(each.level for each in source.bindings)
        if root == source.file.parent and source.has_relative_imports and root.name.isidentifier():
            return root.parent
        if base == source.file.parent:
            return base if not is_relative and self._is_plain_folder(source, root) else root
        climbs = any(name.startswith("..") for name in source.imports)
        return root if root == src or (climbs and base == source.file.parent.parent) else base

    def _is_plain_folder(self, source: Source, root: Path) -> bool:
        """Whether its folder is no namespace package under `root`, where no import tells."""
        folder = source.file.parent
        top = (folder.relative_to(root).parts or [folder.name])[0]
        rival = PathFinder.find_spec(top, [str(folder), *sys.path])
        if rival and rival.origin:  # any module wins over a namespace package
            return True
        if source.bindings:  # an earlier build chose
            return any(each.module == types_stem(source.file) for each in source.bindings)
        if root.name == "src" or self._is_imported(top, [root, root / "tests", folder]):
            return False
        return folder == Path.cwd() or (folder.parent == root and not self.settings.file.exists())

    def _holds_scripts(self, source: Source) -> bool:
        beside = [self.source(file) for file in source.file.parent.glob("*.py")]
        scripts = (each for each in beside if each.file.stem != "__main__")
        is_package = any(each.has_relative_imports for each in beside) or source.file.is_relative_to(
            self.folder / "src"
        )
        return source.is_runnable or (not is_package and any(each.is_runnable for each in scripts))

    def _is_near(self, folder: Path) -> bool:
        return folder.is_relative_to(self.folder) or not self.settings.file.exists()

    def _uses_bare_names(self, source: Source) -> bool:
        """Whether it imports a neighbour, or a neighbour imports it, as only scripts can."""
        folder, stem = source.file.parent, source.file.stem
        if source.has_relative_imports:
            return False
        tops = {name.partition(".")[0] for name in source.imports} - {stem, folder.name}
        beside = {top for top in tops - sys.stdlib_module_names if PathFinder.find_spec(top, [str(folder)])}
        if source.is_runnable or not (folder / "__init__.py").exists():
            if any((folder / f"{top}.py").exists() for top in beside):
                return True
        elif stem != folder.name and self._is_imported(stem, [folder]):
            beside.add(stem)
        # In a package, `import redis` beside a `redis.py` means the library.
        path = [*map(str, self.search_path(folder.parent)), *sys.path]
        elsewhere = [each for each in path if Path(each).resolve() != folder]
        return any(not PathFinder.find_spec(top, elsewhere) for top in beside)

    def _exists(self, root: Path, name: str) -> bool:
        path = root.joinpath(*name.split(".")[:2])
        return path.is_dir() or path.with_suffix(".py").exists()

    def _is_imported(self, name: str, folders: list[Path]) -> bool:
        """Whether a file in one of the folders imports `name`, or something from it."""
        for folder in folders:
            if folder not in self._imports:
                sources = map(self.source, folder.glob("*.py"))
                self._imports[folder] = {each for source in sources for each in source.imports}
        return any(f"{each}.".startswith(f"{name}.") for folder in folders for each in self._imports[folder])
