"""Reads one `@tool` method into the IR."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Final, Optional, get_args, get_origin

from pydantic import Field
from pydantic.fields import FieldInfo
from typing_inspection.introspection import is_union_origin
from typing_inspection.typing_objects import is_typealiastype

from ..diagnostics import Location
from ..ir import declared as ir
from ..ir import names
from ..values.value_type import ValueType
from . import docstrings, scopes
from .declarations import ToolOptions
from .problems import Problems

WHOLE_CALL = ("call", "args")
"""The names under which an approval predicate gets the typed call. Any other may be a misspelling."""

_EMPTY = inspect.Parameter.empty
_VARIADIC: dict[Any, str] = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
_WRAPPERS = (staticmethod, classmethod)
_TYPE_OPTIONS = ("discriminator", "title", "examples", "json_schema_extra")


@dataclass(slots=True, eq=False, repr=False)
class Method:
    """A tool as it was found on a class."""

    name: str
    function: Callable[..., Any]
    takes_receiver: bool
    options: ToolOptions
    docstring: str | None
    local_names: Mapping[str, Any]
    type_arguments: Mapping[Any, Any]


def unwrap_member(member: Any) -> Any:
    return member.__func__ if isinstance(member, _WRAPPERS) else member


def location_of(function: Any, fallback: Location) -> Location:
    code = getattr(function, "__code__", None)
    return Location(code.co_filename, code.co_firstlineno) if code else fallback


def without_none(annotation: Any) -> tuple[Any, ...]:
    """The members of a union, or the type itself, other than `None`."""
    return tuple(member for member in members_of(annotation) if member is not type(None))


def members_of(annotation: Any) -> tuple[Any, ...]:
    origin = None if isinstance(annotation, type) else get_origin(annotation)
    if origin in (Annotated, Final):
        return members_of(get_args(annotation)[0])
    if is_typealiastype(annotation):
        return members_of(annotation.__value__)
    if origin and is_union_origin(origin):
        return tuple(inner for member in get_args(annotation) for inner in members_of(member))
    return (annotation,)


class ToolReader:
    def __init__(self, agent: str, method: Method, fallback: Location, problems: Problems) -> None:
        self.agent = agent
        self.method = method
        self.problems = problems
        self.label = f"`{agent}.{method.name}`"
        self._hints: dict[int, Any] = {}
        self.innermost = inspect.unwrap(method.function)
        self.location = location_of(self.innermost, fallback)

    def read(self, context: type, class_prefix: str) -> ir.Tool | None:
        method, options = self.method, self.method.options
        signature = scopes.signature(method.function)
        declared = list(signature.parameters.values())
        if method.takes_receiver:
            self._check_receiver(declared[:1])
            declared = declared[1:]
        description, notes = docstrings.parse(method.docstring)
        injected = tuple(each.name for each in declared if self._is_context(each, context))
        offered = [each for each in declared if each.name not in injected]
        fields = names.record_fields(each.name for each in offered)
        read = [self._parameter(each, fields[each.name], notes.get(each.name, "")) for each in offered]
        parameters = tuple(each for each in read if each)
        returns = self._returns(signature.return_annotation)
        self._check_aliases(parameters)
        self._check_options([each.name for each in declared], [each.name for each in offered])
        name = options.name or method.name
        if returns is None:
            return None
        return ir.Tool(
            method=method.name,
            name=name,
            ref=f"{self.agent}.{name}",
            class_prefix=class_prefix,
            description=options.description or description,
            parameters=parameters,
            context_parameters=injected,
            positional=tuple(each.name for each in declared if each.kind is each.POSITIONAL_ONLY),
            returns=returns,
            needs_approval=options.needs_approval,
            external=bool(options.external),
            owner_resolves=options.external == "owner",
            private=options.private,
            timeout=options.timeout,
            parallel=options.parallel,
            idempotent=options.idempotent,
            final=options.final,
            when=options.when,
            location=self.location,
        )

    def _hint(self, annotation: Any) -> Any:
        if type(annotation) is type:  # most are, and need no evaluating
            return annotation
        if id(annotation) not in self._hints:
            own = {each.__name__: each for each in getattr(self.innermost, "__type_params__", ())}
            names = {**self.method.local_names, **own} if own else self.method.local_names
            hint = scopes.evaluate(annotation, getattr(self.innermost, "__globals__", {}), names)
            self._hints[id(annotation)] = scopes.substitute(hint, self.method.type_arguments)
        return self._hints[id(annotation)]

    def _is_context(self, parameter: inspect.Parameter, context: type) -> bool:
        try:
            hint = self._hint(parameter.annotation)
            return hint is context if type(hint) is type else without_none(hint) == (context,)
        except Exception:  # reported when it is read as an ordinary parameter
            return False

    def _report(self, id: str, message: str, fix: str, at: str = r"\bdef\b") -> None:
        self.problems.add(id, self.location, message, fix, at=at)

    def _parameter(self, declared: inspect.Parameter, field: str, note: str) -> ir.Parameter | None:
        name, default = declared.name, declared.default
        what = f"parameter `{name}` of {self.label}"
        at = rf"(^\s*|[(,]\s*)\**{name}\s*[:,=)]"
        if stars := _VARIADIC.get(declared.kind):
            fix = "name each parameter, or take one `list[...]` or `dict[str, ...]`"
            self._report(
                "variadic-parameter", f"{self.label} takes `{stars}{name}`, which has no schema", fix, at
            )
            return None
        if declared.annotation is _EMPTY:
            self._report("missing-annotation", f"{what} has no type", f"annotate it, as in `{name}: str`", at)
            return None
        info: FieldInfo | None = None

        def hint() -> Any:
            nonlocal info, default
            annotation = self._hint(declared.annotation)
            if isinstance(default, FieldInfo) or get_origin(annotation) is Annotated:
                info = _field_info(annotation, default)
                default = _EMPTY if info.is_required() or info.default_factory else info.default
                annotation = _bare_annotation(info)
            if default is None and annotation is not Any and type(None) not in get_args(annotation):
                return Optional[annotation]  # noqa: UP045
            return annotation

        value_type = self.problems.value_type(hint, self.method.local_names, what, self.location, at)
        if value_type is None:
            return None
        default = ir.REQUIRED if default is _EMPTY else self._default(default, value_type, what, at)
        if info is None:
            return ir.Parameter(name, name, field, value_type, note, default)
        alias = next(each for each in (info.validation_alias, info.alias, name) if each is not None)
        if not isinstance(alias, str) or info.default_factory_takes_validated_data:
            fix = "give `alias` as one string, and a `default_factory` that takes no arguments"
            self._report("unsupported-field", f"{what} has a `Field` that a tool cannot use", fix, at)
            return None
        factory: Any = info.default_factory
        description = info.description or note
        return ir.Parameter(name, alias, field, value_type, description, default, factory, bool(info.exclude))

    def _default(self, default: Any, value_type: ValueType, what: str, at: str) -> Any:
        if default is None or (type(default) is value_type.annotation and type(default) in (str, int, bool)):
            return default
        try:
            default = value_type.coerce(default)
            default, _ = value_type.publish(default)
        except ValueError:
            message = f"the default of {what} does not fit its type, or has no JSON form"
            self._report("invalid-default", message, "change the default, or use `None`", at)
        return default

    def _returns(self, annotation: Any) -> ValueType | None:
        if inspect.isasyncgenfunction(self.innermost):
            self._report("async-generator", f"{self.label} yields its results", "return them in a list")
            return None
        return self.problems.value_type(
            lambda: Any if annotation is _EMPTY else self._hint(annotation),
            self.method.local_names,
            f"the result of {self.label}",
            self.location,
            "->",
            model_writes_it=False,
        )

    def _check_receiver(self, first: list[inspect.Parameter]) -> None:
        if not first or (first[0].annotation is not _EMPTY and first[0].name not in ("self", "cls")):
            self._report("missing-self", f"{self.label} takes no `self`", "add `self`, or `@staticmethod`")

    def _check_aliases(self, parameters: tuple[ir.Parameter, ...]) -> None:
        aliases = [parameter.alias for parameter in parameters]
        for alias in {alias: None for alias in aliases if aliases.count(alias) > 1}:
            message = f"the model would see two parameters of {self.label} as `{alias}`"
            self._report("duplicate-name", message, "give each its own alias", re.escape(alias))

    def _check_options(self, parameters: list[str], offered: list[str]) -> None:
        options = self.method.options
        if options.private and (options.needs_approval or options.external):
            message = f"{self.label} is private, so nobody could see it waiting"
            self._report("private-pause", message, "drop `private`, or `needs_approval` and `external`", "@")
        if options.name is not None and not (isinstance(options.name, str) and options.name.strip()):
            self._report("invalid-option", f"{self.label} has an empty name", "give `name` some text", "@")
        if options.external not in (True, False, "owner"):
            message = f"`external` of {self.label} is {options.external!r}"
            self._report("invalid-option", message, 'give `True` or `"owner"`', "@")
        if options.timeout is not None and not (
            isinstance(options.timeout, int | float) and options.timeout > 0
        ):
            message = f"the timeout of {self.label} is {options.timeout!r}"
            self._report("invalid-option", message, "give a positive number of seconds", "@")
        if options.when is not None and not _takes_agent(options.when, offered):
            message = f"`when` of {self.label} is not a function of the agent alone"
            self._report(
                "invalid-option", message, "give one that takes `self`, and perhaps a `Context`", "@"
            )
        if callable(options.needs_approval):
            asked = scopes.signature(options.needs_approval).parameters.values()
            known = {*parameters, "self", *WHOLE_CALL}
            unknown = [
                p.name
                for p in asked
                if p.name not in known and p.default is _EMPTY and p.kind != p.VAR_KEYWORD
            ]
            if unknown:
                message = f"`needs_approval` of {self.label} takes `{unknown[0]}`, which the tool does not"
                self._report(
                    "invalid-option", message, "name its parameters after the tool's, or take `call`", "@"
                )


def _takes_agent(predicate: Any, arguments: list[str]) -> bool:
    """It is asked before the model has written any `arguments`, so it cannot take one."""
    if not callable(predicate):
        return False
    needed = [each for each in scopes.signature(predicate).parameters.values() if each.default is _EMPTY]
    return len(needed) <= 2 and all(
        each.kind < each.KEYWORD_ONLY and (each.name not in arguments or "Context" in str(each.annotation))
        for each in needed
    )


def _field_info(annotation: Any, default: Any) -> FieldInfo:
    if default is _EMPTY:
        return FieldInfo.from_annotation(annotation)
    return FieldInfo.from_annotated_attribute(annotation, default)


def _bare_annotation(info: FieldInfo) -> Any:
    """The type and its rules, without what belongs to the parameter: alias, default and description."""
    options: Any = {name: value for name in _TYPE_OPTIONS if (value := getattr(info, name)) is not None}
    rules = [*info.metadata, *([Field(**options)] if options else [])]
    return Annotated[(info.annotation, *rules)] if rules else info.annotation
