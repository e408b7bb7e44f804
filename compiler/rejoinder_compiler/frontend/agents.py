"""Reads an agent class into the IR."""

import inspect
from typing import Annotated, Any, TypeVar, get_args

from ..diagnostics import DeclarationError
from ..ir import declared as ir
from ..ir.bases import Bases
from ..values.value_type import ValueType
from . import docstrings, scopes
from .answers import check_answers
from .declarations import LinkOptions, StateOptions
from .defaults import read_field
from .hierarchy import Hierarchy, site_of
from .hooks import read_hooks
from .links import read_link
from .problems import Problems
from .state import read_states
from .tools import read_tools
from .workflows import check_workflow


def read_agent(cls: type, bases: Bases, *, last_chance: bool) -> ir.Agent | None:
    """The IR, or `None` while the class refers to a name that may still get defined."""
    problems = Problems(last_chance=last_chance)
    agent = _read(Hierarchy(cls, bases, problems))
    if problems.found:
        raise DeclarationError(
            sorted(problems.found, key=lambda each: (each.location.file, each.location.line))
        )
    return None if problems.waiting else agent


def _read(agent: Hierarchy) -> ir.Agent | None:
    tools, states = tuple(read_tools(agent)), tuple(read_states(agent))
    fields = [name for name in agent.annotated if not isinstance(agent.default(name), StateOptions)]
    unresolved: set[str] = set()
    links = tuple(link for name in fields if (link := read_link(agent, name, unresolved)))
    _check_names(agent, tools, {link.name for link in links}, fields)
    _check_annotations(agent)
    output, input = _output(agent), _input(agent)
    if output is None or input is None:
        return None
    docstring = next(filter(None, map(docstrings.of, reversed(agent.owners))), "")
    if docstrings.STRIPPED:
        parameters = (each.type for tool in tools for each in tool.parameters)
        docstrings.warn_of_stripped([each.annotation for each in (input, output, *parameters)])
    given = {"input": input.annotation, "output": output.annotation, "tool": agent.bases.request}
    declared = ir.Agent(
        cls=agent.cls,
        name=agent.name,
        description=inspect.cleandoc(docstring),
        output=output,
        input=input,
        tools=tools,
        links=links,
        fields=tuple(read_field(name, agent.default(name)) for name in fields),
        unresolved_fields=frozenset(unresolved),
        location=agent.location,
        hooks=tuple(read_hooks(agent, given, tools)),
        states=states,
        is_workflow=hasattr(agent.cls, "__rejoinder_workflow__"),
    )
    check_answers(declared, lambda cls: _output(Hierarchy(cls, agent.bases, agent.problems)), agent.problems)
    if declared.is_workflow:
        check_workflow(agent, declared)
    return declared


def _check_names(agent: Hierarchy, tools: tuple[ir.Tool, ...], links: set[str], fields: list[str]) -> None:
    base = agent.bases.agent
    for name in fields:
        if hasattr(base, name) and (name in links or name not in scopes.own_annotations(base)):
            kind, location = "link" if name in links else "field", site_of(agent.annotated[name][0]).location
            agent.report_shadowing(kind, name, location, "rename it", rf"^\s*{name}\s*:")
    offered = set(links)
    for tool in tools:
        if tool.name in offered or tool.method in agent.annotated:
            message = f"`{agent.name}` has more than one tool, link or field called `{tool.name}`"
            agent.problems.add("duplicate-name", tool.location, message, "rename one of them")
        offered.add(tool.name)


def _check_annotations(agent: Hierarchy) -> None:
    for owner in agent.owners:
        for name, value in vars(owner).items():
            if name in agent.annotated:
                continue
            if isinstance(value, (StateOptions, LinkOptions)):
                message, fix = f"`{agent.name}.{name}` has no type", f"write `{name}: TYPE = ...`"
                agent.problems.add("missing-annotation", value.location, message, fix)
            elif owner is agent.cls and isinstance(value, agent.bases.agent):
                message = f"`{agent.name}.{name}` holds an agent, but has no annotation to make it a link"
                fix = f"write `{name}: {type(value).__name__} = ...`"
                agent.problems.add("unannotated-link", agent.location, message, fix, at=rf"^\s*{name}\s*=")


def _type_argument(agent: Hierarchy, position: int, what: str) -> ValueType | None:
    variable = agent.bases.agent.__parameters__[position]
    given = agent.type_arguments.get(agent.bases.agent, {}).get(variable, str)
    local_names = agent.names_in(agent.cls)
    parent = next((owner for owner in agent.owners if given in _written_arguments(owner)), agent.cls)
    hint = scopes.default_of(given) if isinstance(given, TypeVar) else given
    return agent.problems.value_type(
        lambda: scopes.evaluate(hint, site_of(parent).global_names, local_names),
        local_names,
        f"the {what} of `{agent.name}`",
        agent.location,
    )


def _written_arguments(owner: type) -> list[Any]:
    return [argument for base in vars(owner).get("__orig_bases__", ()) for argument in get_args(base)]


def _output(agent: Hierarchy) -> ValueType | None:
    output = _type_argument(agent, 0, "output")
    schema = getattr(agent.cls, "output_schema", None)
    if schema is None or output is None:
        return output
    from .output_schema import OutputSchema  # jsonschema is slow to import

    if output.annotation not in (str, dict[str, Any]):
        message = f"`{agent.name}` has both an output type and `output_schema`"
        agent.problems.add("two-outputs", agent.location, message, "keep one of them")
    try:
        return ValueType(Annotated[dict[str, Any], OutputSchema(f"{agent.name}Output", schema)])
    except ValueError as error:
        message = f"`{agent.name}.output_schema` cannot be used: {error}"
        fix = "give a self-contained JSON Schema (2020-12) for an object"
        agent.problems.add("invalid-output-schema", agent.location, message, fix, at=r"^\s*output_schema\b")
        return None


def _input(agent: Hierarchy) -> ValueType | None:
    input = _type_argument(agent, 1, "input")
    if input and input.annotation not in (str, Any) and "properties" not in object_root(input.json_schema):
        message = f"the input of `{agent.name}` has no fields for a parent's model to fill"
        agent.problems.add("invalid-input", agent.location, message, "use `str`, or a pydantic model")
    return input


def object_root(schema: dict[str, Any]) -> dict[str, Any]:
    """A recursive model's schema is a bare reference. Providers want to see the object."""
    if "$ref" not in schema:
        return schema
    return {**schema["$defs"][schema["$ref"].rpartition("/")[2]], "$defs": schema["$defs"]}
