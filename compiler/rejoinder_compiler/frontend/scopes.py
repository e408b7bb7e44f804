"""Evaluates annotations in the scope where they were written."""

import ast
import importlib
import importlib.util
import inspect
import linecache
import sys
import typing
from collections.abc import Callable, Mapping
from pathlib import Path
from types import FrameType, SimpleNamespace
from typing import Any, TypeAlias, TypeVar

from typing_extensions import Format, get_annotations

Frames: TypeAlias = tuple[FrameType, ...]


def enclosing_frames(frame: FrameType | None, qualname: str) -> Frames:
    """The functions around a definition, outermost first. A frame also shows names that are bound later."""
    frames: Frames = ()
    while frame and "<locals>" in qualname:
        if qualname.startswith(f"{frame.f_code.co_qualname}.<locals>."):
            frames = (frame, *frames)
            qualname = frame.f_code.co_qualname
        frame = frame.f_back
    return frames


def local_names(owner: type, frames: Frames) -> dict[str, Any]:
    names: dict[str, Any] = {}
    for frame in frames:
        names.update(frame.f_locals)
    names[owner.__name__] = owner
    names.update((variable.__name__, variable) for variable in getattr(owner, "__type_params__", ()))
    # Only the class's types: a tool called `list` must not hide the builtin.
    for name, value in vars(owner).items():
        if isinstance(value, type) or type(value).__module__ in ("typing", "types", "typing_extensions"):
            names[name] = value
    return names


def own_annotations(owner: type) -> dict[str, Any]:
    return get_annotations(owner, format=Format.FORWARDREF)


def signature(function: Callable[..., Any]) -> inspect.Signature:
    if sys.version_info >= (3, 14):
        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def evaluate(annotation: Any, global_names: dict[str, Any], names: Mapping[str, Any]) -> Any:
    if not _needs_evaluating(annotation):
        return annotation
    holder = SimpleNamespace(__annotations__={"hint": annotation})
    return typing.get_type_hints(holder, global_names, names, include_extras=True)["hint"]


def _needs_evaluating(annotation: Any) -> bool:
    if isinstance(annotation, type) or getattr(annotation, "__origin__", None) is typing.Literal:
        return False
    arguments = getattr(annotation, "__args__", None)
    return not arguments or any(map(_needs_evaluating, arguments))


def type_arguments(cls: type) -> dict[type, dict[Any, Any]]:
    """For each generic ancestor, what its type variables stand for in `cls`."""
    bound: dict[type, dict[Any, Any]] = {}
    for owner in cls.__mro__:
        for base in vars(owner).get("__orig_bases__", ()):
            if origin := typing.get_origin(base):
                given = (substitute(argument, bound.get(owner, {})) for argument in typing.get_args(base))
                pairs = zip(getattr(origin, "__parameters__", ()), given, strict=False)
                for variable, argument in pairs:
                    bound.setdefault(origin, {}).setdefault(variable, argument)
    return bound


def default_of(variable: Any) -> Any:
    """What a type variable that nothing binds stands for."""
    return variable.__default__ if hasattr(variable, "has_default") and variable.has_default() else Any


def substitute(annotation: Any, arguments: Mapping[Any, Any]) -> Any:
    if not arguments:
        return annotation
    if isinstance(annotation, TypeVar):
        return arguments.get(annotation, annotation)
    is_generic = typing.get_origin(annotation) or hasattr(annotation, "__pydantic_generic_metadata__")
    variables = getattr(annotation, "__parameters__", ()) if is_generic else ()
    if not any(variable in arguments for variable in variables):
        return annotation
    return annotation[tuple(arguments.get(variable, variable) for variable in variables)]


class OnlyForCheckers(Exception):
    """A name that is bound under `TYPE_CHECKING`, and is not worth an import."""


def checker_only_name(name: str, module: dict[str, Any]) -> Any:
    """What a name under `if TYPE_CHECKING:` stands for: agents that link in a circle are imported so."""
    source = "".join(linecache.getlines(module.get("__file__") or "", module))
    if not source:
        raise OnlyForCheckers
    for guard in ast.walk(ast.parse(source)):
        if isinstance(guard, ast.If) and "TYPE_CHECKING" in ast.unparse(guard.test):
            for node in ast.walk(guard):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    for alias in node.names:
                        if name == (alias.asname or alias.name.partition(".")[0]):
                            return _import_from_project(node, alias, module)
                elif name in (getattr(node, "id", None), getattr(node, "name", None)):
                    raise OnlyForCheckers
    raise NameError(f"name {name!r} is not defined", name=name)


def _import_from_project(node: ast.Import | ast.ImportFrom, alias: ast.alias, module: dict[str, Any]) -> Any:
    source = alias.name if isinstance(node, ast.Import) else "." * node.level + (node.module or "")
    try:
        source = importlib.util.resolve_name(source, module.get("__package__"))
        top = source.partition(".")[0]
        is_sibling = Path(module["__file__"]).with_name(f"{top}.py").exists()
        if not (source in sys.modules or is_sibling or top == module["__name__"].partition(".")[0]):
            raise OnlyForCheckers
        if isinstance(node, ast.ImportFrom):
            return getattr(__import__(source, fromlist=[alias.name]), alias.name)
        imported = importlib.import_module(source)
        return imported if alias.asname else sys.modules[top]
    except (ImportError, AttributeError) as error:
        raise OnlyForCheckers from error
