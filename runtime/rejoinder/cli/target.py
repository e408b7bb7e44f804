"""Loads a TARGET: `module:Class` or `path/file.py:Class`."""

import importlib
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from rejoinder_compiler.compiled import compiled
from rejoinder_compiler.diagnostics import DeclarationError
from rejoinder_compiler.project.settings import load_settings
from rejoinder_compiler.project.sources import Project

from .._declare.agent import BaseAgent
from .errors import UsageError

HELP = "module:Class or path/file.py:Class"


def load_class(target: str) -> type[BaseAgent[Any, Any]]:
    found = _load(target)
    return found if isinstance(found, type) else type(found)


def load_agent(target: str, model: str | None = None) -> BaseAgent[Any, Any]:
    """An instance. The target may name one, or a class whose only required fields are links."""
    found = _load(target)
    try:
        agent = _instantiate(found, ()) if isinstance(found, type) else found
    except TypeError as error:
        raise UsageError(f"{error}; make an instance in the module, and name that as the target") from None
    agent.model = model or agent.model
    if agent.model is None:
        raise UsageError(f"{target} has no model; pass --model PROVIDER:NAME")
    if isinstance(agent.model, str):
        from ..providers import resolve

        try:
            resolve(agent.model)
        except ValueError as error:
            raise UsageError(str(error)) from None
    return agent


def _instantiate(cls: type[Any], parents: tuple[type, ...]) -> Any:
    required = [link for link in compiled(cls).ir.links if not link.optional and not hasattr(cls, link.name)]
    return cls(
        **{link.name: _instantiate(link.target, (*parents, cls)) for link in required if cls not in parents}
    )


def _load(target: str) -> type[BaseAgent[Any, Any]] | BaseAgent[Any, Any]:
    source, _, name = target.rpartition(":")
    if not (source and name.replace(".", "_").isidentifier()):
        raise UsageError(f"{target!r} is not a target; write {HELP}")
    found: Any = import_source(source)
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
    return isinstance(value, BaseAgent) or (isinstance(value, type) and BaseAgent in value.__mro__[1:])


def import_source(source: str) -> ModuleType:
    roots = [Path.cwd(), Path.cwd() / "src"]
    name = source
    if source.endswith(".py"):
        if not Path(source).is_file():
            raise UsageError(f"there is no file {source}")
        root, name = module_of(Path(source))
        roots.insert(0, root)
    sys.path[:0] = [str(root) for root in roots if root.is_dir()]
    try:
        module = importlib.import_module(name)
    except DeclarationError:
        raise
    except (Exception, SystemExit) as error:
        raise UsageError(f"cannot import {source}: {describe_import_error(error)}") from error
    if (
        source.endswith(".py")
        and Path(getattr(module, "__file__", None) or "").resolve() != Path(source).resolve()
    ):
        raise UsageError(
            f"cannot import {source}: another module is already called `{name}`; rename the file"
        )
    return module


def module_of(file: Path) -> tuple[Path, str]:
    """The folder to import a file from, and its module's name."""
    file = file.resolve()
    module = Project(file, load_settings(file)).module(file)
    return module.root, module.name


def describe_import_error(error: BaseException) -> str:
    """The cause and the last line of the user's own code, in place of a traceback."""
    if isinstance(error, SyntaxError):
        return f"{error.filename}:{error.lineno}: SyntaxError: {error.msg}"
    frames = traceback.extract_tb(error.__traceback__)[1:]
    own = [
        frame
        for frame in frames
        if not any(mark in frame.filename for mark in ("importlib", "site-packages"))
    ]
    place = f"{own[-1].filename}:{own[-1].lineno}: " if own else ""
    return f"{place}{type(error).__name__}: {error}"
