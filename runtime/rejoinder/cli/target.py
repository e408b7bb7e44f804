"""Loads a TARGET: `module:Class` or `path/file.py:Class`."""

import importlib
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from rejoinder_compiler.api import REQUIRED, compiled
from rejoinder_compiler.diagnostics import DeclarationError, Diagnostic
from rejoinder_compiler.project.settings import Settings, load_settings
from rejoinder_compiler.project.sources import Project

from .._declare.agent import BaseAgent
from .._engine.building import RunRefused
from .._engine.models import models_of
from .errors import UsageError
from .import_errors import import_failure

HELP = "module:Class or path/file.py:Class"


def load_class(target: str) -> type[BaseAgent[Any, Any]]:
    found = _load(target)
    return found if isinstance(found, type) else type(found)


def load_agent(target: str, model: str | None = None) -> BaseAgent[Any, Any]:
    """An instance. The target may name one, or a class whose only required fields are links."""
    found = _load(target)
    try:
        agent = _instantiate(found, ()) if isinstance(found, type) else found
    except DeclarationError:
        raise
    except TypeError as error:
        raise UsageError(f"{error}; make an instance in the module, and name that as the target") from None
    agent.model = model or agent.model
    if _lacks_model(agent, set()):
        raise UsageError(f"{target} has no model; pass --model PROVIDER:NAME")
    try:
        models_of(agent)
    except ValueError as error:
        raise UsageError(str(error)) from None
    return agent


def _lacks_model(agent: Any, seen: set[int]) -> bool:
    """A workflow needs one only for the links that have none of their own."""
    if agent is None or agent.model is not None or id(agent) in seen:
        return False
    seen.add(id(agent))
    declared = compiled(type(agent)).ir
    links = (getattr(agent, link.name) for link in declared.links)
    return not declared.is_workflow or any(_lacks_model(each, seen) for each in links)


def _instantiate(cls: type[Any], parents: tuple[type, ...]) -> Any:
    declared = compiled(cls).ir
    required = {
        each.name for each in declared.fields if each.default is REQUIRED and not each.default_factory
    }
    links = [link for link in declared.links if link.name in required and not link.optional]
    return cls(
        **{link.name: _instantiate(link.target, (*parents, cls)) for link in links if cls not in parents}
    )


def _load(target: str) -> type[BaseAgent[Any, Any]] | BaseAgent[Any, Any]:
    return agent_in(_import(source_of(target)), target)


def source_of(target: str) -> str:
    """The module or the file that it names."""
    source, _, name = target.rpartition(":")
    if not (source and name.replace(".", "_").isidentifier()):
        raise UsageError(f"{target!r} is not a target; write {HELP}")
    return source


def agent_in(module: ModuleType, target: str) -> type[BaseAgent[Any, Any]] | BaseAgent[Any, Any]:
    source, _, name = target.rpartition(":")
    found: Any = module
    for part in name.split("."):
        if not hasattr(found, part):
            agents = ", ".join(key for key, value in vars(found).items() if _is_agent(value)) or "none"
            raise UsageError(f"{source} has no `{name}`; its agents are: {agents}")
        found = getattr(found, part)
    if not _is_agent(found):
        raise UsageError(
            f"{target} is not an agent: it must be a subclass of BaseAgent, or an instance of one"
        )
    return found  # type: ignore[no-any-return]


def _is_agent(value: Any) -> bool:
    cls = value if isinstance(value, type) else type(value)
    return BaseAgent in cls.__mro__[1:] and "__rejoinder_workflow__" not in vars(cls)


def _import(source: str) -> ModuleType:
    file = Path(source) if source.endswith(".py") else None
    if file and not file.is_file():
        raise UsageError(f"there is no file {source}")
    project = Project(Path.cwd(), load_settings(file))
    located = file and project.module(file.resolve())
    roots = [*([located.root] if located else []), Path.cwd(), Path.cwd() / "src"]
    sys.path[:0] = map(str, dict.fromkeys([*roots, *project.search_path(project.folder)]))
    set_up_django(project.settings)
    return import_named(located.name if located else source, source, project.settings)


def import_named(name: str, source: str, settings: Settings) -> ModuleType:
    """`source` is how the user wrote it: as that name, or as the path of its file."""
    try:
        module = importlib.import_module(name)
    except DeclarationError:
        raise
    except (Exception, SystemExit, RunRefused) as error:
        problem = import_failure(error, source, settings, "")
        reason = problem if problem.fix else _with_place(problem)
        raise UsageError(f"cannot import {source}: {reason}") from error
    found = Path(getattr(module, "__file__", None) or "")
    if source.endswith(".py") and found.resolve() != Path(source).resolve():
        raise UsageError(
            f"cannot import {source}: another module is already called `{name}`; rename the file"
        )
    return module


def _with_place(problem: Diagnostic) -> str:
    file, line = problem.location.file, problem.location.line
    return f"{file}:{line}: {problem.message}" if Path(file).is_file() else problem.message


def set_up_django(settings: Settings) -> None:
    """Django's models cannot be imported before this. As in `manage.py`, the environment comes first."""
    if settings.django_settings:
        os.environ.setdefault("DJANGO_SETTINGS_MODULE", settings.django_settings)
        try:
            importlib.import_module("django").setup()
        except DeclarationError:
            raise
        except (Exception, SystemExit, RunRefused) as error:
            fix = "Django must start with `django-settings`; if that is not found, set `import-roots`"
            raise DeclarationError([import_failure(error, str(settings.file), settings, fix)]) from None
