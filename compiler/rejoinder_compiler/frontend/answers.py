"""Checks the tools and links whose result is the agent's own answer."""

from collections.abc import Callable, Iterator
from typing import Any, Literal, get_args, get_origin

from ..diagnostics import Location
from ..ir import declared as ir
from ..values.value_type import ValueType
from .problems import Problems, spelling_of
from .signatures import members_of


def check_answers(agent: ir.Agent, output_of: Callable[[type], ValueType | None], problems: Problems) -> None:
    for what, option, given, location, at in _answers(agent, output_of):
        if agent.is_workflow:
            message = f"{what} has `{option}`, but a workflow answers with what `flow` returns"
            problems.add("invalid-workflow", location, message, "drop it, and return that result", at=at)
        elif given and not _fits(given.annotation, agent.output.annotation):
            shown = spelling_of(given.annotation)
            message = f"{what} answers with `{shown}`, which does not fit the output of `{agent.name}`"
            wider = f"{spelling_of(agent.output.annotation)} | {shown}"
            fix = f"add that type to the output, as in `BaseAgent[{wider}]`, or drop `{option}`"
            problems.add("answer-type", location, message, fix, at=at)
        elif hook := next((each for each in agent.hooks if each.kind == "output"), None):
            message = f"{what} answers by itself, so its record would show what `{hook.method}` refuses"
            fix = f"check the answer where it is made, or drop `{option}`"
            problems.add("hook-beside-answer", location, message, fix, at=at)


def _answers(
    agent: ir.Agent, output_of: Callable[[type], ValueType | None]
) -> Iterator[tuple[str, str, ValueType | None, Location, str]]:
    for tool in agent.tools:
        if tool.final:
            yield f"tool `{tool.ref}`", "final=True", tool.returns, tool.location, "@"
    for link in agent.links:
        if link.handoff:
            yield (
                f"link `{agent.name}.{link.name}`",
                "handoff=True",
                output_of(link.target),
                link.location,
                "",
            )


def _fits(inner: Any, outer: Any) -> bool:
    return all(any(_is_member(each, whole) for whole in members_of(outer)) for each in members_of(inner))


def _is_member(inner: Any, outer: Any) -> bool:
    if outer is Any or inner == outer:
        return True
    if get_origin(inner) is Literal:
        allowed = get_args(outer) if get_origin(outer) is Literal else ()
        return all(value in allowed or type(value) is outer for value in get_args(inner))
    if origin := get_origin(inner):
        parts = get_args(inner), get_args(outer)
        is_alike = origin is get_origin(outer) and len(parts[0]) == len(parts[1])
        return origin is outer or (is_alike and all(map(_fits, *parts)))
    return isinstance(inner, type) and inner is not bool and outer in inner.__mro__
