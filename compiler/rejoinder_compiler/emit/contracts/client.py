"""The `typescript-client` format: a contract's types, the decisions that its calls take, and a client."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from rejoinder_templates import render

from ...compiled import CompiledAgent
from ...ir.declared import Tool
from ...ir.names import claim
from ...json_schema.keywords import Schema
from ...json_schema.references import DEFS, names_in, reachable, repoint
from ...printing import tree
from ...printing.from_schema import read_type
from ...printing.tree import NOTHING, NULL, Type, union_of
from ...printing.typescript import declaration
from .describer import Describer
from .document import Contract
from .naming import assign_names, portable

_DECLARED = re.compile(r"^export (?:type|class) (\w+)", re.MULTILINE)
_LIBRARY = '/// <reference lib="es2022" />'
_TEXT = tree.Scalar("string")


def with_client(top: CompiledAgent, contract: Contract, types_of: Callable[[Contract], str]) -> str:
    """`types_of` gives the text of the `typescript` format."""
    agent = portable(contract.agent)
    tools = {tool.ref: tool for each in top.tree for tool in each.ir.public_tools}
    definitions = contract.definitions
    pending = {
        name: tools[definitions[name]["properties"]["tool_ref"]["const"]]
        for name in names_in(definitions[f"{agent}Paused"]["properties"].get("pending", {}))
    }
    external = {name: tool for name, tool in pending.items() if tool.external}
    results, result_types = _results(external, {*definitions})
    decisions = _decisions(agent, pending, results)
    client = render("client.ts.j2", agent=agent, decisions=decisions)
    own = dict(_decision_types(agent, pending, results, decisions))
    contract = _make_room(contract, {*own, *_DECLARED.findall(client)}, {*result_types})
    declarations = (declaration(name, type) + "\n" for name, type in (result_types | own).items())
    notice, _, types = types_of(contract).partition("\n")
    return "\n".join([f"{notice}\n{_LIBRARY}", types, *declarations, client])


def _results(external: Mapping[str, Tool], taken: set[str]) -> tuple[dict[str, Type], dict[str, Type]]:
    """The type of the value that resolves each pending call, and the declarations that those need.

    The contract has only how a result is dumped, which differs where it has a default or an alias.
    """
    describer = Describer()
    tools = {f"{name}:": tool for name, tool in external.items()}  # no key of pydantic's has a colon
    found: dict[Any, Schema] = {
        key: describer.describe(tool.returns.schema, "validation") for key, tool in tools.items()
    }
    found |= describer.definitions
    used = reachable(tools, {key: describer.tidy(each) for key, each in found.items()})
    fixed = {key: f"{tool.class_prefix}Result" for key, tool in tools.items()}
    wanted = assign_names(used, describer.origins(), fixed)
    names = {key: claim(wanted[key] + ("" if key in fixed else "Value"), taken) for key in used}
    definitions = _renamed(used, names)
    return (
        {name: tree.Named(names[f"{name}:"]) for name in external},
        {name: read_type(each, definitions) for name, each in definitions.items()},
    )


def _decisions(agent: str, pending: Mapping[str, Tool], results: Mapping[str, Type]) -> dict[str, tree.Field]:
    """Each decision that some call can take, with the field that is its own."""
    fields = {}
    if any(tool.needs_approval for tool in pending.values()):
        fields["approve"] = tree.Field("shown", tree.Named(f"{agent}Approvable"), required=False)
    if pending:
        fields["deny"] = tree.Field("reason", union_of([_TEXT, NULL]), required=False)
    if results:
        fields["resolve"] = tree.Field("value", union_of(results.values()), required=True)
    return fields


def _decision_types(
    agent: str, pending: Mapping[str, Tool], results: Mapping[str, Type], decisions: Mapping[str, tree.Field]
) -> Iterator[tuple[str, Type]]:
    def one_of(suffix: str, description: str, options: list[Type]) -> tuple[str, Type]:
        return agent + suffix, union_of(options).noting({"description": description})

    def decision(kind: str) -> Type:
        tag = tree.Field("decision", tree.Choice((kind,)), required=True)
        return tree.Object((tree.Field("call_id", _TEXT, required=True), tag, decisions[kind]))

    def pair(name: str) -> Type:
        return tree.Array(NOTHING, (tree.Named(name), results[name]), limits={"minItems": 2})

    approvable: list[Type] = [tree.Named(name) for name, tool in pending.items() if tool.needs_approval]
    yield one_of("Waiting", "A call that waits, at any depth of links.", [*map(tree.Named, pending)])
    yield one_of("Approvable", "A call of a tool that may need approval.", approvable)
    yield one_of("Resolution", "A call of an external tool, and a result for it.", [*map(pair, results)])
    yield one_of("Decision", "What `approve`, `deny` and `resolve` give.", [*map(decision, decisions)])


def _make_room(contract: Contract, reserved: set[str], others: set[str]) -> Contract:
    """A user's class that has one of the client's names gives it up."""
    definitions = contract.definitions
    if reserved.isdisjoint(definitions):
        return contract
    taken = {*definitions, *reserved, *others}
    names = {name: claim(f"{name}Model", taken) if name in reserved else name for name in definitions}
    return replace(contract, definitions=_renamed(definitions, names))


def _renamed(definitions: Mapping[str, Schema], names: Mapping[str, str]) -> dict[str, Schema]:
    return {new: repoint(definitions[old], lambda key: DEFS + names[key]) for old, new in names.items()}
