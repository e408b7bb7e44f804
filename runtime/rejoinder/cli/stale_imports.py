"""Finds imports of generated modules that would fail once a build has written its files."""

import ast
import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

from rejoinder_compiler.diagnostics import Diagnostic, Location
from rejoinder_compiler.emit.stubs.naming import source_of, types_stem
from rejoinder_compiler.project.binding import imported_mixins
from rejoinder_compiler.project.plan import Plan
from rejoinder_compiler.project.sources import Project, Source

_MENTION = re.compile(rb"\b_\w+_types\b")


def stale_imports(project: Project, plan: Plan) -> Iterator[Diagnostic]:
    """Only unconditional imports: one under `if` or `try` may never run, or be expected to fail."""
    names_in = cache(_declared_names)
    for file in project.files:
        source = project.source(file)
        if file.suffix != ".py" or not file.is_file() or not _MENTION.search(source.data):
            continue
        for node in source.parsed.body if isinstance(source.parsed, ast.Module) else ():
            for level, module, names in _imports(node, source, is_rewritten=file in plan):
                if not source_of(Path(f"{module.rpartition('.')[2]}.py")):
                    continue
                place = Location(str(file), node.lineno)
                candidates = _candidates(project, file, level, module)
                found = next((each for each in candidates if _will_exist(each, plan)), None)
                is_in_package = bool(names and (level or "." in module))
                if not found and any(_is_ours(each, plan, is_in_package) for each in candidates):
                    fix = "import from the generated module of the agent's file, and build that file too"
                    yield Diagnostic("stale-import", place, f"the build leaves no module `{module}`", fix)
                elif found and (stub := plan.get(found.with_suffix(".pyi"))):
                    for name in sorted(names - names_in(stub)):
                        closest = get_close_matches(name, names_in(stub), n=1, cutoff=0)[0]
                        fix = f"change or remove the import; the closest name is `{closest}`"
                        yield Diagnostic("stale-import", place, f"`{module}` will have no `{name}`", fix)


def _imports(node: ast.stmt, source: Source, is_rewritten: bool) -> Iterator[tuple[int, str, set[str]]]:
    """The level, the module and the names taken from it, less what the build itself corrects."""
    if isinstance(node, ast.Import):
        yield from ((0, alias.name, set()) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        names = {alias.name for alias in node.names} - {"*"}
        if is_rewritten and node in source.bindings:
            names -= imported_mixins(source)
            own = types_stem(source.file)
            if (node.module or "").rpartition(".")[2] == own:
                node = ast.ImportFrom(own, [], 1)
        if names:
            yield node.level, node.module or "", names
        yield from ((node.level, f"{node.module or ''}.{name}".lstrip("."), set()) for name in names)


def _candidates(project: Project, importer: Path, level: int, module: str) -> list[Path]:
    """The files that the import may mean, likeliest first."""
    if level:
        folders = [*importer.parents[level - 1 : level]]
    else:
        folders = [*project.search_path(project.module(importer).root), *importer.parents]
    return [folder / f"{module.replace('.', '/')}.py" for folder in folders]


def _will_exist(file: Path, plan: Plan) -> bool:
    return (
        plan[file] is not None if file in plan else bool(PathFinder.find_spec(file.stem, [str(file.parent)]))
    )


def _is_ours(file: Path, plan: Plan, is_in_package: bool) -> bool:
    """Whether the import can only mean this file, and not an installed module or a package's variable."""
    source = source_of(file)
    assert source
    return file in plan or source.exists() or (is_in_package and file.with_name("__init__.py").exists())


def _declared_names(stub: bytes) -> set[str]:
    body = ast.parse(stub).body
    aliases = (ast.unparse(each.target) for each in body if isinstance(each, ast.AnnAssign))
    return {*aliases, *(each.name for each in body if isinstance(each, ast.ClassDef))}
