"""Finds an agent's tools among its own and its inherited methods."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from ..diagnostics import Location
from ..ir import declared as ir
from . import docstrings, scopes
from .declarations import HOOK_MARK, MARKED_NAMES, TOOL_MARK, ToolOptions
from .hierarchy import Hierarchy, site_of
from .signatures import Method, ToolReader, unwrap_member


def read_tools(agent: Hierarchy) -> Iterator[ir.Tool]:
    methods: dict[str, Method] = {}
    for owner in agent.owners:
        for name, member in vars(owner).items():
            function = unwrap_member(member)
            options = vars(function).get(TOOL_MARK) if hasattr(function, "__dict__") else None
            if isinstance(options, ToolOptions):
                methods[name] = _method(agent, owner, name, options, docstrings.of(function))
            elif name in methods and not callable(function):
                del methods[name]
            elif name in methods and _is_fully_annotated(function):
                # An override stays a tool with its options: a missed decorator must not drop an approval.
                parent = methods[name]
                options = dataclasses.replace(parent.options, frames=site_of(owner).frames)
                docstring = docstrings.of(function) or parent.docstring
                methods[name] = _method(agent, owner, name, options, docstring)
        for (name, decorator), (code, offset) in vars(owner).get(MARKED_NAMES, {}).items():
            is_seen = (
                name in methods
                if decorator == "tool"
                else hasattr(unwrap_member(vars(owner).get(name)), HOOK_MARK)
            )
            if name in vars(owner) and not is_seen:
                line = next(line for _, end, line in code.co_lines() if offset < end)
                message = f"a decorator above `@{decorator}` hides `{agent.name}.{name}`"
                fix = f"put `@{decorator}` first, or have that decorator use `functools.wraps`"
                id = "hidden-tool" if decorator == "tool" else "invalid-hook"
                agent.problems.add(id, Location(code.co_filename, line), message, fix)
    for method in methods.values():
        reader = ToolReader(agent.name, method, agent.location, agent.problems)
        if hasattr(agent.bases.agent, method.name):
            fix = f'rename the method; `@tool(name="{method.name}")` keeps that name for the model'
            agent.report_shadowing("tool", method.name, reader.location, fix, r"\bdef\b")
        if tool := reader.read(agent.bases.context, agent.class_prefix(method.name)):
            yield tool


def _method(agent: Hierarchy, owner: type, name: str, options: ToolOptions, doc: str | None) -> Method:
    member = vars(owner)[name]
    takes_receiver = not isinstance(member, staticmethod)
    local_names, arguments = agent.names_in(owner, options.frames), agent.type_arguments.get(owner, {})
    return Method(name, unwrap_member(member), takes_receiver, options, doc, local_names, arguments)


def _is_fully_annotated(function: Any) -> bool:
    signature = scopes.signature(function)
    return signature.return_annotation is not signature.empty and all(
        each.name in ("self", "cls") or (each.annotation is not each.empty and each.kind != each.VAR_KEYWORD)
        for each in signature.parameters.values()
    )
