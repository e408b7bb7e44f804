"""Reads an agent class into the IR."""

import dataclasses
import inspect
import re
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Annotated, Any, ClassVar, TypeVar, get_args, get_origin

from pydantic.fields import FieldInfo

from ..diagnostics import DeclarationError, Location
from ..ir import declared as ir
from ..ir import names
from ..ir.bases import Bases
from ..values.value_type import ValueType
from . import docstrings, scopes
from .answers import check_answers
from .declarations import (
    HOOK_MARK,
    MARKED_NAMES,
    TOOL_MARK,
    HookOptions,
    LinkOptions,
    StateOptions,
    ToolOptions,
)
from .defaults import read_field
from .hooks import read_hook
from .problems import Problems
from .signatures import Method, ToolReader, members_of, unwrap_member, without_none
from .state import read_state


@dataclasses.dataclass(frozen=True, slots=True)
class Site:
    """Where a class statement ran."""

    location: Location
    frames: scopes.Frames
    global_names: dict[str, Any]


def read_agent(cls: type, bases: Bases, *, last_chance: bool) -> ir.Agent | None:
    """The IR, or `None` while the class refers to a name that may still get defined."""
    problems = Problems(last_chance=last_chance)
    agent = _AgentReader(cls, bases, problems).read()
    if problems.found:
        raise DeclarationError(
            sorted(problems.found, key=lambda each: (each.location.file, each.location.line))
        )
    return None if problems.waiting else agent


class _AgentReader:
    def __init__(self, cls: type, bases: Bases, problems: Problems) -> None:
        self.cls = cls
        self.name = cls.__name__
        self.bases = bases
        self.problems = problems
        self.location = _site(cls).location
        self.owners = [owner for owner in reversed(cls.__mro__) if owner not in bases.agent.__mro__]
        self.type_arguments = scopes.type_arguments(cls)
        self.options = scopes.own_annotations(bases.agent).keys()
        self.class_prefixes: set[str] = set()
        self.unresolved_fields: set[str] = set()
        self._local_names: dict[tuple[type, scopes.Frames], dict[str, Any]] = {}

    def read(self) -> ir.Agent | None:
        tools = tuple(self._tools())
        declared = self._declared_fields()
        states = tuple(self._states(declared))
        kept = {
            name: each for name, each in declared.items() if not isinstance(self._default(name), StateOptions)
        }
        links = tuple(link for name, (owner, hint) in kept.items() if (link := self._link(name, owner, hint)))
        self._check_names(tools, links, declared)
        output, input = self._output(), self._input()
        if output is None or input is None:
            return None
        docstring = next(filter(None, map(docstrings.of, reversed(self.owners))), "")
        if docstrings.STRIPPED:
            parameters = (each.type for tool in tools for each in tool.parameters)
            docstrings.warn_of_stripped([each.annotation for each in (input, output, *parameters)])
        agent = ir.Agent(
            cls=self.cls,
            name=self.name,
            description=inspect.cleandoc(docstring),
            output=output,
            input=input,
            tools=tools,
            links=links,
            fields=tuple(read_field(name, self._default(name)) for name in kept),
            unresolved_fields=frozenset(self.unresolved_fields),
            location=self.location,
            hooks=tuple(self._hooks({"input": input.annotation, "output": output.annotation})),
            states=states,
            is_workflow=hasattr(self.cls, "__rejoinder_workflow__"),
        )
        check_answers(
            agent, lambda cls: _AgentReader(cls, self.bases, self.problems)._output(), self.problems
        )
        if agent.is_workflow:
            self._check_workflow(agent)
        return agent

    def _default(self, name: str) -> Any:
        return getattr(self.cls, name, ir.REQUIRED)

    def _states(self, declared: Mapping[str, tuple[type, Any]]) -> Iterator[ir.State]:
        for name, (owner, hint) in declared.items():
            if isinstance(options := self._default(name), StateOptions):
                site, evaluate = _site(owner), partial(self._field_hint, owner, hint)
                local_names = self._names_in(owner, site.frames)
                if state := read_state(
                    self.name, name, options, evaluate, local_names, site.location, self.problems
                ):
                    yield state

    def _hooks(self, subjects: dict[str, Any]) -> Iterator[ir.Hook]:
        """An override stays a hook in its parent's place: a missed decorator must not drop a guard."""
        marked: dict[str, tuple[type, tuple[HookOptions, ...]]] = {}
        for owner in filter(self.owners.__contains__, _as_written(self.cls)):
            for name, member in vars(owner).items():
                if marks := getattr(unwrap_member(member), "__dict__", {}).get(HOOK_MARK):
                    marked[name] = marked.get(name, (owner,))[0], marks
        # What is outside on the way in comes last on the way out.
        outwards = sorted(marked, key=lambda name: self.cls.__mro__.index(marked[name][0]))
        subjects = subjects | {"model": Any, "tool": self.bases.request}
        for is_output, ordered in ((False, marked), (True, outwards)):
            for name in ordered:
                member, (owner, marks) = inspect.getattr_static(self.cls, name), marked[name]
                local_names = self._names_in(owner, _site(owner).frames)
                for options in marks if callable(unwrap_member(member)) else ():
                    if (options.kind == "output") == is_output:
                        yield read_hook(
                            f"{self.name}.{name}",
                            member,
                            options,
                            subjects[options.kind],
                            local_names,
                            self.bases.context,
                            self.location,
                            self.problems,
                        )

    def _check_workflow(self, agent: ir.Agent) -> None:
        for name in ("flow", *(tool.method for tool in agent.tools)):
            function = inspect.unwrap(getattr(self.cls, name))
            if not inspect.iscoroutinefunction(function):
                message = f"`{self.name}.{name}` is not async, as `flow` and a workflow's tools must be"
                self.problems.add(
                    "invalid-workflow", self.location, message, "make it `async def`", at=rf"def {name}\b"
                )
        if len(scopes.signature(self.cls.flow).parameters) != 2:  # type: ignore[attr-defined]
            message = f"`{self.name}.flow` has the wrong parameters"
            self.problems.add(
                "invalid-workflow", self.location, message, "take `(self, input)`", at=r"def flow\b"
            )

    def _names_in(self, owner: type, frames: scopes.Frames) -> dict[str, Any]:
        if (owner, frames) not in self._local_names:
            self._local_names[owner, frames] = scopes.local_names(owner, frames)
        return self._local_names[owner, frames]

    def _class_prefix(self, name: str) -> str:
        return names.claim(self.name + names.pascal_case(name), self.class_prefixes)

    def _tools(self) -> Iterator[ir.Tool]:
        methods: dict[str, Method] = {}
        for owner in self.owners:
            for name, member in vars(owner).items():
                function = unwrap_member(member)
                options = vars(function).get(TOOL_MARK) if hasattr(function, "__dict__") else None
                if isinstance(options, ToolOptions):
                    methods[name] = self._method(owner, name, member, options, docstrings.of(function))
                elif name in methods and not callable(function):
                    del methods[name]
                elif name in methods and _is_fully_annotated(function):
                    # An override stays a tool with its options: a missed decorator must not drop an approval.
                    parent = methods[name]
                    options = dataclasses.replace(parent.options, frames=_site(owner).frames)
                    methods[name] = self._method(
                        owner, name, member, options, docstrings.of(function) or parent.docstring
                    )
            for name, (code, offset) in vars(owner).get(MARKED_NAMES, {}).items():
                member = unwrap_member(vars(owner).get(name))
                if name in vars(owner) and name not in methods and not hasattr(member, HOOK_MARK):
                    line = next(line for _, end, line in code.co_lines() if offset < end)
                    message = f"a decorator above `@tool` or `@hook` hides `{self.name}.{name}`"
                    fix = "put `@tool` or `@hook` first, or have that decorator use `functools.wraps`"
                    self.problems.add("hidden-tool", Location(_site(owner).location.file, line), message, fix)
        for method in methods.values():
            reader = ToolReader(self.name, method, self.location, self.problems)
            if hasattr(self.bases.agent, method.name):
                fix = f'rename the method; `@tool(name="{method.name}")` keeps that name for the model'
                self._report_shadowing("tool", method.name, reader.location, fix, r"\bdef\b")
            if tool := reader.read(self.bases.context, self._class_prefix(method.name)):
                yield tool

    def _method(self, owner: type, name: str, member: Any, options: ToolOptions, doc: str | None) -> Method:
        takes_receiver = not isinstance(member, staticmethod)
        local_names = self._names_in(owner, options.frames)
        arguments = self.type_arguments.get(owner, {})
        return Method(name, unwrap_member(member), takes_receiver, options, doc, local_names, arguments)

    def _declared_fields(self) -> dict[str, tuple[type, Any]]:
        return {
            name: (owner, hint)
            for owner in self.owners
            for name, hint in scopes.own_annotations(owner).items()
            if not _is_class_variable(hint)
            and not name.startswith("__")
            and not isinstance(inspect.getattr_static(self.cls, name, None), property)
        }

    def _field_hint(self, owner: type, annotation: Any) -> Any:
        site = _site(owner)
        local_names = dict(self._names_in(owner, site.frames))
        while True:
            try:
                hint = scopes.evaluate(annotation, site.global_names, local_names)
                return scopes.substitute(hint, self.type_arguments.get(owner, {}))
            except NameError as error:
                if not self.problems.last_chance or not error.name or error.name in local_names:
                    raise
                local_names[error.name] = scopes.checker_only_name(error.name, site.global_names)

    def _link(self, name: str, owner: type, annotation: Any) -> ir.Link | None:
        location, at = _site(owner).location, rf"^\s*{name}\s*:"
        try:
            hint = self._field_hint(owner, annotation)
        except (NameError, AttributeError) as error:
            self.problems.unresolved(error, f"field `{self.name}.{name}`", location, at)
            return None
        except (scopes.OnlyForCheckers, TypeError):
            self.unresolved_fields.add(name)
            return None
        members = without_none(hint)
        default = self._default(name)
        options = default if isinstance(default, LinkOptions) else LinkOptions(default, "", True, False)
        if not any(self._is_agent_class(get_origin(member) or member) for member in members):
            if options is default:
                message = f"`{self.name}.{name}` is marked with `link()`, but its type is no agent"
                self.problems.add(
                    "invalid-link", location, message, "annotate it with an agent's class", at=at
                )
            return None
        if len(members) > 1 or get_origin(members[0]) or members[0] is self.bases.agent:
            message = f"link `{self.name}.{name}` names no one agent class, so its response has no one type"
            fix = (
                "name one subclass of BaseAgent, without type arguments; for a union, declare a link for each"
            )
            self.problems.add("ambiguous-link", location, message, fix, at=at)
            return None
        if options.handoff and not options.offered:
            message = f"link `{self.name}.{name}` is a handoff that no model is offered"
            self.problems.add("invalid-link", location, message, "drop `handoff` or `offered`", at=at)
        notes = [
            note for note in (default, *get_args(hint)) if isinstance(note, FieldInfo) and note.description
        ]
        optional = options.default is None or type(None) in members_of(hint)
        return ir.Link(
            name,
            self._class_prefix(name),
            members[0],
            optional,
            options.description or (notes and notes[0].description) or "",
            location,
            options.offered,
            options.handoff,
        )

    def _is_agent_class(self, value: Any) -> bool:
        return isinstance(value, type) and self.bases.agent in value.__mro__

    def _report_shadowing(self, kind: str, name: str, location: Location, fix: str, at: str) -> None:
        message = f"{kind} `{self.name}.{name}` hides `BaseAgent.{name}`"
        self.problems.add("reserved-name", location, message, fix, at=at)

    def _check_names(
        self, tools: tuple[ir.Tool, ...], links: tuple[ir.Link, ...], fields: Mapping[str, tuple[type, Any]]
    ) -> None:
        linked = {link.name for link in links}
        for name, (owner, _) in fields.items():
            if hasattr(self.bases.agent, name) and (name in linked or name not in self.options):
                kind = "link" if name in linked else "field"
                self._report_shadowing(kind, name, _site(owner).location, "rename it", rf"^\s*{name}\s*:")
        offered = set(linked)
        for tool in tools:
            if tool.name in offered or tool.method in fields:
                message = f"`{self.name}` has more than one tool, link or field called `{tool.name}`"
                self.problems.add("duplicate-name", tool.location, message, "rename one of them")
            offered.add(tool.name)
        for name, value in vars(self.cls).items():
            if isinstance(value, self.bases.agent) and name not in fields:
                message = f"`{self.name}.{name}` holds an agent, but has no annotation to make it a link"
                fix = f"write `{name}: {type(value).__name__} = ...`"
                self.problems.add("unannotated-link", self.location, message, fix, at=rf"^\s*{name}\s*=")
            elif isinstance(value, StateOptions | LinkOptions) and name not in fields:
                message, fix = f"`{self.name}.{name}` has no type", f"write `{name}: TYPE = ...`"
                self.problems.add("missing-annotation", self.location, message, fix, at=rf"^\s*{name}\s*=")

    def _type_argument(self, position: int, what: str) -> ValueType | None:
        variable = self.bases.agent.__parameters__[position]
        given = self.type_arguments.get(self.bases.agent, {}).get(variable, str)
        site = _site(self.cls)
        local_names = self._names_in(self.cls, site.frames)
        parent = next((owner for owner in self.owners if given in _written_arguments(owner)), self.cls)
        hint = scopes.default_of(given) if isinstance(given, TypeVar) else given
        return self.problems.value_type(
            lambda: scopes.evaluate(hint, _site(parent).global_names, local_names),
            local_names,
            f"the {what} of `{self.name}`",
            self.location,
        )

    def _output(self) -> ValueType | None:
        output = self._type_argument(0, "output")
        schema = getattr(self.cls, "output_schema", None)
        if schema is None or output is None:
            return output
        from .output_schema import OutputSchema  # jsonschema is slow to import

        if output.annotation not in (str, dict[str, Any]):
            message = f"`{self.name}` has both an output type and `output_schema`"
            self.problems.add("two-outputs", self.location, message, "keep one of them")
        try:
            return ValueType(Annotated[dict[str, Any], OutputSchema(f"{self.name}Output", schema)])
        except ValueError as error:
            message = f"`{self.name}.output_schema` cannot be used: {error}"
            fix = "give a self-contained JSON Schema (2020-12) for an object"
            self.problems.add("invalid-output-schema", self.location, message, fix, at=r"^\s*output_schema\b")
            return None

    def _input(self) -> ValueType | None:
        input = self._type_argument(1, "input")
        if (
            input
            and input.annotation not in (str, Any)
            and "properties" not in object_root(input.json_schema)
        ):
            message = f"the input of `{self.name}` has no fields for a parent's model to fill"
            self.problems.add("invalid-input", self.location, message, "use `str`, or a pydantic model")
        return input


def object_root(schema: dict[str, Any]) -> dict[str, Any]:
    """A recursive model's schema is a bare reference. Providers want to see the object."""
    if "$ref" not in schema:
        return schema
    return {**schema["$defs"][schema["$ref"].rpartition("/")[2]], "$defs": schema["$defs"]}


def _site(owner: type) -> Site:
    if compiled := vars(owner).get("__rejoinder__"):
        return compiled.site  # type: ignore[no-any-return]
    module = getattr(sys.modules.get(owner.__module__), "__dict__", {})
    return Site(
        Location(module.get("__file__") or "<unknown>", getattr(owner, "__firstlineno__", 1)), (), module
    )


def _as_written(cls: type) -> list[type]:
    """The class after its bases, and those from left to right."""
    return [*dict.fromkeys(each for base in cls.__bases__ for each in _as_written(base)), cls]


def _written_arguments(owner: type) -> list[Any]:
    return [argument for base in vars(owner).get("__orig_bases__", ()) for argument in get_args(base)]


def _is_class_variable(hint: Any) -> bool:
    if isinstance(hint, str):
        return bool(re.match(r"(\w+\.)?(ClassVar|TypeAlias)\b", hint))
    return hint is ClassVar or get_origin(hint) is ClassVar or repr(hint) == "typing.TypeAlias"


def _is_fully_annotated(function: Any) -> bool:
    signature = scopes.signature(function)
    return signature.return_annotation is not signature.empty and all(
        each.name in ("self", "cls") or (each.annotation is not each.empty and each.kind != each.VAR_KEYWORD)
        for each in signature.parameters.values()
    )
