"""What a build will write. Modules that share a search path are imported together, in one child process."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rejoinder_compiler.diagnostics import DeclarationError, Diagnostic, Location
from rejoinder_compiler.project.binding import bind
from rejoinder_compiler.project.discovery import agent_modules
from rejoinder_compiler.project.plan import Plan, orphans, plan_types, refuse_foreign_files
from rejoinder_compiler.project.settings import Settings
from rejoinder_compiler.project.sources import Module, Project, Source

from .._engine import building
from .child import Step, run_in_child
from .errors import UsageError
from .importing import load, prepare_process
from .stale_imports import stale_imports
from .target import set_up_django

if TYPE_CHECKING:
    from .export import ConfiguredExport


@dataclass(slots=True)
class _Group:
    """Two folders may each have an `agents.py`, so each search path needs a process of its own."""

    search_path: tuple[Path, ...]
    settings: Settings
    files: list[Path] = field(default_factory=list)
    exports: list["ConfiguredExport"] = field(default_factory=list)


@dataclass(slots=True)
class _Planned:
    """What one step in the child process found."""

    files: Plan = field(default_factory=dict)
    mixins: dict[Path, dict[str, str]] = field(default_factory=dict)
    problems: list[Diagnostic] = field(default_factory=list)
    wrong_export: UsageError | None = None


def plan_build(projects: list[Project]) -> tuple[Plan, list[Module]]:
    """The plan, and the agent modules as they were read. Raises `DeclarationError` with every problem."""
    modules, groups = _find_work(projects)
    plan: Plan = {file: None for project in projects for file in orphans(project)}
    problems: list[Diagnostic] = []
    wrong_exports: list[UsageError] = []
    places = {file: (module.root, module.project) for file, module in modules.items()}
    for group in groups:
        planned: list[_Planned] = []
        try:
            for each in run_in_child(partial(_import_group, group, places), group.settings.import_timeout):
                planned.append(each)  # one by one, to keep what came before a timeout
        except DeclarationError as error:
            planned.append(_Planned(problems=[*error.diagnostics]))
        for each in planned:
            plan |= each.files
            problems += each.problems
            wrong_exports += filter(None, [each.wrong_export])
            try:
                plan |= {file: bind(modules[file], mixins) for file, mixins in each.mixins.items()}
            except DeclarationError as error:
                problems += error.diagnostics
    if problems := problems or [each for project in projects for each in stale_imports(project, plan)]:
        raise DeclarationError(problems)
    if wrong_exports:
        raise wrong_exports[0]
    return plan, [*modules.values()]


def _find_work(projects: list[Project]) -> tuple[dict[Path, Module], list[_Group]]:
    modules: dict[Path, Module] = {}
    groups: dict[tuple[Path, ...], _Group] = {}

    def group_of(project: Project, root: Path) -> _Group:
        search_path = tuple(project.search_path(root))
        return groups.setdefault(search_path, _Group(search_path, project.settings))

    for project in projects:
        for module in agent_modules(project):
            if modules.setdefault(module.source.file, module) is module:
                group_of(project, module.root).files.append(module.source.file)
    for project in {each.folder: each for each in projects if each.settings.exports}.values():
        from .export import configured_exports  # contracts are slow to import

        for export in configured_exports(project, modules):
            group_of(project, export.root).exports.append(export)
    return modules, [*groups.values()]


def _import_group(group: _Group, places: dict[Path, tuple[Path, Path]]) -> Iterator[Step | _Planned]:
    """Runs in the child. It reads the sources again, since a deep syntax tree cannot be pickled."""
    modules = {file: Module(Source(file), *place) for file, place in places.items()}
    settings = group.settings
    prepare_process(modules.values(), group.search_path)
    in_settings = Step(Location(str(settings.file), 1))
    yield in_settings
    yield (planned := _attempt(set_up_django, settings))
    if planned.problems:
        return
    is_sound = True
    for file in group.files:
        yield Step(Location(str(file), 1))
        yield (planned := _attempt(_plan_module, modules[file], settings, modules))
        is_sound = is_sound and not planned.problems
    for export in group.exports if is_sound else ():
        yield in_settings
        yield _attempt(_plan_export, export, settings)


def _plan_module(module: Module, settings: Settings, modules: dict[Path, Module]) -> _Planned:
    refuse_foreign_files(module)
    files, mixins = plan_types(module, load(module, settings), modules)
    return _Planned(files, {module.source.file: mixins})


def _plan_export(export: "ConfiguredExport", settings: Settings) -> _Planned:
    try:
        return _Planned({export.output: export.text(settings).encode()})
    except UsageError as error:
        return _Planned(wrong_export=error)


def _attempt(step: Callable[..., _Planned | None], *arguments: Any) -> _Planned:
    """Its result, with the problems of the classes that were defined on the way."""
    try:
        planned = step(*arguments) or _Planned()
    except DeclarationError as error:
        planned = _Planned(problems=[*error.diagnostics])
    planned.problems[:0] = building.problems
    building.problems.clear()
    return planned
