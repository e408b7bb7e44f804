"""Seeded tools that differ as real ones do, their source in each style, and scripts that call them."""

import itertools
import random
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from model_server import Call, Script
from tool_work import DOCUMENT, proof

INSTRUCTIONS = "You are a support agent. Use the tools to look things up, and answer briefly."

_VERBS = (
    "find list create update cancel archive export approve assign merge verify schedule restore tag audit"
)
_SUBJECTS = "order invoice customer ticket shipment refund product coupon warehouse contract payment review"
_ASPECTS = "note history address label summary status owner limit attachment reminder"
_CLAUSES = [
    "in the caller's workspace",
    "and tell its owner",
    "without changing any totals",
    "across every region",
    "as the billing system sees it",
    "if the account is still open",
    "and record who asked",
]
_CHOICES = "open closed pending draft low normal high urgent email phone daily weekly monthly newest oldest"
_STRING = {"type": "string"}
_KINDS: list[tuple[str, dict[str, Any], Any, str]] = [
    ("str", _STRING, "as the customer asked", "query reason comment title locale cursor author currency"),
    ("int", {"type": "integer"}, 20, "page quantity days version max_results offset"),
    ("float", {"type": "number"}, 12.5, "amount weight discount threshold"),
    ("bool", {"type": "boolean"}, True, "notify dry_run include_closed force"),
    ("list[str]", {"type": "array", "items": _STRING}, ["gift", "fragile"], "tags recipients columns"),
    ("list[int]", {"type": "array", "items": {"type": "integer"}}, [1, 2, 3], "line_numbers years"),
    ("Literal", _STRING, None, "state priority channel period sort_by"),
]
_RETURNS = {"str": "{}", "list[str]": "[{}, 'and no more']", "dict[str, str]": "dict(state='ok', detail={})"}


@dataclass(frozen=True)
class Parameter:
    name: str
    annotation: str
    schema: dict[str, Any]
    description: str
    example: Any
    default: str | None = None


@dataclass(frozen=True)
class Tool:
    """The first parameter is a string, which the result repeats."""

    name: str
    description: str
    parameters: Sequence[Parameter]
    returns: str = "str"
    result: str = "{}"

    def call(self, key: str) -> Call:
        first, *others = self.parameters
        arguments = {first.name: key} | {parameter.name: parameter.example for parameter in others}
        return Call(self.name, arguments, proof(self.name, key))


READ_DOCUMENT = Tool(
    "read_document",
    "Read a page of the support handbook.",
    [Parameter("path", "str", _STRING, "Where the page is.", "")],
    result="tool_work.DOCUMENT + {}",
)


def make_tools(count: int, seed: int) -> list[Tool]:
    rng = random.Random(seed)
    names = list(itertools.product(_VERBS.split(), _SUBJECTS.split(), _ASPECTS.split()))
    return [_tool(rng, *name) for name in rng.sample(names, count)]


def _tool(rng: random.Random, verb: str, subject: str, aspect: str) -> Tool:
    description = f"{verb.title()} the {aspect} of one {subject} {rng.choice(_CLAUSES)}."
    if rng.random() < 0.4:
        description += f"\n\nUse it only once you know the {subject}, {rng.choice(_CLAUSES)}."
    key = Parameter(f"{subject}_id", "str", _STRING, f"The {subject} whose {aspect} to {verb}.", "")
    pool = [(name, *kind) for *kind, names in _KINDS for name in names.split()]
    others = []
    for name, annotation, schema, example in rng.sample(pool, rng.choice([0, 1, 1, 2, 2, 3, 3, 4, 6])):
        if annotation == "Literal":
            choices = rng.sample(_CHOICES.split(), rng.randint(2, 5))
            annotation, schema, example = f"Literal{choices}", schema | {"enum": choices}, choices[0]
        default = rng.choice([None, None, "None", None if isinstance(example, list) else repr(example)])
        if default == "None":
            annotation += " | None"
        about = f"The {name.replace('_', ' ')} for the {subject}'s {aspect}, {rng.choice(_CLAUSES)}."
        others.append(Parameter(name, annotation, schema, about, example, default))
    others.sort(key=lambda parameter: parameter.default is not None)
    returns = rng.choice(list(_RETURNS))
    return Tool(f"{verb}_{subject}_{aspect}", description, [key, *others], returns, _RETURNS[returns])


TEN_TOOLS = [*make_tools(9, seed=1), READ_DOCUMENT]

_HEAD = f"from typing import Literal\n\nimport tool_work\n\nINSTRUCTIONS = {INSTRUCTIONS!r}\n\n"


def as_functions(tools: Sequence[Tool]) -> str:
    functions = "\n".join(_function(tool, "async def", []) for tool in tools)
    return f"{_HEAD}{functions}\nFUNCTIONS = [{', '.join(tool.name for tool in tools)}]\n"


def as_functions_and_schemas(tools: Sequence[Tool]) -> str:
    return (
        f"{as_functions(tools)}SCHEMAS = {[{'type': 'function', 'function': schema(t)} for t in tools]!r}\n"
    )


def as_agent_class(tools: Sequence[Tool], keyword: str = "async def") -> str:
    methods = "\n".join(f"@tool\n{_function(tool, keyword, ['self'])}" for tool in tools)
    body = textwrap.indent(f"instructions = INSTRUCTIONS\n\n{methods}", "    ")
    return f"from rejoinder import BaseAgent, tool\n{_HEAD}\nclass Support(BaseAgent):\n{body}"


def _function(tool: Tool, keyword: str, leading: list[str]) -> str:
    parameters = [
        f"{each.name}: {each.annotation}" + (f" = {each.default}" if each.default else "")
        for each in tool.parameters
    ]
    documented = "".join(f"    {each.name}: {each.description}\n" for each in tool.parameters)
    result = tool.result.format(f"tool_work.result({tool.name!r}, {tool.parameters[0].name})")
    body = textwrap.indent(f'"""{tool.description}\n\nArgs:\n{documented}"""\nreturn {result}\n', "    ")
    return f"{keyword} {tool.name}({', '.join(leading + parameters)}) -> {tool.returns}:\n{body}"


def schema(tool: Tool) -> dict[str, Any]:
    parameters = {
        "type": "object",
        "properties": {
            each.name: each.schema | {"description": each.description} for each in tool.parameters
        },
        "required": [each.name for each in tool.parameters if each.default is None],
    }
    return {"name": tool.name, "description": tool.description, "parameters": parameters}


def words(count: int) -> list[str]:
    return list(itertools.islice(itertools.cycle(re.findall(r"\S+\s", DOCUMENT)), count))


def short_run(tools: Sequence[Tool] = TEN_TOOLS, latency: float = 0) -> Script:
    """Two parallel calls, one more, then text."""
    first, second, third = (tool.call(f"A-{1000 + index}") for index, tool in enumerate(tools[:3]))
    return Script([[first, second], [third]], words(20), [tool.name for tool in tools], latency)


def long_run(turns: int) -> Script:
    """Every turn but the last reads 2 KB."""
    return Script([[READ_DOCUMENT.call(f"handbook/{page}")] for page in range(turns - 1)], words(20))


def plain_answer(deltas: int, tools: Sequence[Tool] = TEN_TOOLS) -> Script:
    return Script([], words(deltas), [tool.name for tool in tools])
