"""`rejoinder show`: draws an agent's state, hooks, tools, links and types."""

import argparse
from collections.abc import Iterator, Mapping
from typing import Any

from rich.console import Console
from rich.text import Text
from rich.tree import Tree

from rejoinder_compiler.compiled import CompiledAgent, compiled
from rejoinder_compiler.emit.stubs.printing import readable
from rejoinder_compiler.ir import declared as ir

from .._declare.tool_mode import TOOL_OF_MODE
from .._modes.mode import offer_in
from .._modes.offers import size_of
from .._types.display import printable
from . import target


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="TARGET", help=target.HELP)
    parser.add_argument("--provider", metavar="NAME", help="show the schemas that this provider is sent")


def run(args: argparse.Namespace) -> int:
    agent = compiled(target.load_class(args.target))
    if args.provider:
        from .show_provider import show_for_provider

        return show_for_provider(agent.offer(), args.provider)
    Console().print(_agent(agent, None, set()))
    if agent.offer().tools and not agent.ir.is_workflow:
        print(f"\nTools in the first request, by tool_mode: {', '.join(_sizes(agent))}")
    return 0


def _sizes(agent: CompiledAgent) -> Iterator[str]:
    for mode, own_tool in TOOL_OF_MODE.items():
        if own_tool in agent.call_targets:
            yield f"{mode} is ruled out by `{own_tool}`"
        else:
            yield f"{mode} {size_of(offer_in(mode, agent, agent.offer())) / 1000:,.1f} kB"


def _label(name: str, colour: str, types: str, notes: list[str], description: str) -> Text:
    label = Text.assemble((printable(name), colour), printable(types))
    label.append(f"  [{', '.join(notes)}]" if notes else "", "yellow")
    summary = " ".join(description.partition("\n\n")[0].split())
    label.append(f"  {printable(summary)}" if summary else "", "dim")
    # A terminal may have no way to write some letters.
    encoding = Console().encoding
    label.plain = label.plain.encode(encoding, "replace").decode(encoding)
    return label


def _agent(agent: CompiledAgent, link: ir.Link | None, drawn: set[CompiledAgent]) -> Tree:
    declared = agent.ir
    types = f"({readable(declared.input.annotation)}) -> {readable(declared.output.annotation)}"
    name, description, flags = declared.name, declared.description, {"workflow": declared.is_workflow}
    if link:
        name, description = f"{link.name}: {name}", link.description or description
        flags |= {"optional": link.optional, "handoff": link.handoff, "not offered": not link.offered}
    tree = Tree(_label(name, "bold", types, _notes(flags | {"see above": agent in drawn}), description))
    if agent not in drawn:
        drawn.add(agent)
        tree.children += map(_state, declared.states)
        tree.children += map(_hook, declared.hooks)
        tree.children += map(_tool, declared.tools)
        tree.children += (_agent(agent.target(each), each, drawn) for each in declared.links)
    return tree


def _notes(flags: Mapping[str, Any]) -> list[str]:
    return [note for note, is_set in flags.items() if is_set]


def _state(state: ir.State) -> Tree:
    notes = ["public state" if state.public else "private state"]
    return Tree(_label(state.name, "green", f": {readable(state.type.annotation)}", notes, ""))


def _hook(hook: ir.Hook) -> Tree:
    notes = _notes({f"{hook.kind} hook": True, "tree": hook.tree, "stream": hook.stream})
    return Tree(_label(hook.method, "magenta", "", notes, ""))


def _tool(tool: ir.Tool) -> Tree:
    approval = "may need approval" if callable(tool.needs_approval) else "needs approval"
    flags: dict[str, Any] = {
        approval: tool.needs_approval,
        "external": tool.external,
        "private": tool.private,
        "final": tool.final,
        "parallel": tool.parallel,
        "idempotent": tool.idempotent,
        f"when {getattr(tool.when, '__name__', '...')}": tool.when,
    }
    notes = _notes(flags)
    tree = Tree(
        _label(tool.name, "cyan", f" -> {readable(tool.returns.annotation)}", notes, tool.description)
    )
    for each in tool.parameters:
        notes = ["optional"] * (not each.required) + [f"sent as {each.alias}"] * (each.alias != each.field)
        tree.add(_label(each.field, "", f": {readable(each.type.annotation)}", notes, each.description))
    return tree
