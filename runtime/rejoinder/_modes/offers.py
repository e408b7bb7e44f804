"""What each mode sends in place of the tools' schemas."""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

from rejoinder_compiler.api import RUN_CODE, SEARCH_TOOLS, CompiledAgent, Offer, ToolSpec

MAX_STUB_CHARS = 12_000
"""Past this, code mode sends the functions' names, and the model searches for their stubs."""

_MOST_KEPT = 64

_SEARCH = "Find tools by what they do, or by name. Those that match are offered to you from then on."
_SEARCH_FUNCTIONS = f"Find functions for `{RUN_CODE}` by what they do, or by name. Gives their signatures."
_RUN = """Run a Python script. You are given the value of its last expression, and what it prints.
Do as much as you can in one script, and give back only what you need to read.
Use `await` at the top level. `asyncio.gather` makes calls at once, but takes no `return_exceptions`.
Values are JSON data: read `order["id"]`. A call that fails raises `RuntimeError`.
To see an image or a file, give it back. Nothing is kept between scripts.
There is no file system, network, environment, clock, `sleep` or `yield`, and only a few modules,
such as json, re, math, datetime, decimal, collections and itertools."""

_made: WeakKeyDictionary[Offer, dict[object, Offer]] = WeakKeyDictionary()


def search_offer(offer: Offer, always: frozenset[str], found: Sequence[str]) -> Offer:
    """Tools are in the order in which they were found, so each list starts with the one before it."""

    def deferring() -> Offer:
        hidden = [tool for tool in offer.tools if tool.name not in always]
        names = ", ".join(tool.name for tool in hidden)
        search = [_spec(SEARCH_TOOLS, "query", f"{_SEARCH} The tools: {names}")] if hidden else []
        # A deferred tool cannot carry the cache's mark, so none comes last.
        tools = (*(replace(tool, deferred=True) for tool in hidden), *search, *_only(offer, always))
        return Offer(tools, offer.output_schema, offer.output_name)

    def plain() -> Offer:
        whole = _kept(offer, always, deferring)
        specs = {tool.name: tool for tool in offer.tools if tool.name not in always}
        tools = [tool for tool in whole.tools if not tool.deferred]
        tools += [specs[name] for name in found if name in specs]
        return Offer((*tools,), offer.output_schema, offer.output_name, with_deferred=whole)

    return _kept(offer, (always, *found), plain)


def code_offer(agent: CompiledAgent, offer: Offer, always: frozenset[str]) -> Offer:
    def make() -> Offer:
        stubs, tools = agent.script_stubs, []
        if names := [each.name for tool, each in stubs.functions.items() if tool in offer.names]:
            source = stubs.source(names)
            if len(source) <= MAX_STUB_CHARS or SEARCH_TOOLS in agent.call_targets:
                tools = [_spec(RUN_CODE, "code", f"{_RUN}\nThese are defined:\n\n{source}")]
            else:
                listed = f"Look up a function with `{SEARCH_TOOLS}` before you use it: {', '.join(names)}"
                tools = [
                    _spec(RUN_CODE, "code", f"{_RUN}\n{listed}"),
                    _spec(SEARCH_TOOLS, "query", _SEARCH_FUNCTIONS),
                ]
        return Offer((*tools, *_only(offer, always)), offer.output_schema, offer.output_name)

    return _kept(offer, (RUN_CODE, always), make)


def size_of(offer: Offer) -> int:
    """In bytes of JSON, before any provider's rules apply."""
    tools = [
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        for tool in offer.tools
    ]
    return len(json.dumps(tools, separators=(",", ":"), ensure_ascii=False).encode(errors="replace"))


def _only(offer: Offer, names: Collection[str]) -> list[ToolSpec]:
    return [tool for tool in offer.tools if tool.name in names]


def _spec(name: str, parameter: str, description: str) -> ToolSpec:
    schema = {"type": "object", "properties": {parameter: {"type": "string"}}, "required": [parameter]}
    return ToolSpec(name, description, schema | {"additionalProperties": False})


def _kept(offer: Offer, key: object, make: Callable[[], Offer]) -> Offer:
    """The same object each time, so that a provider does not encode it again. The least used go first."""
    made = _made.setdefault(offer, {})
    made[key] = kept = made.pop(key, None) or make()
    for old in [*made][:-_MOST_KEPT]:
        made.pop(old, None)
    return kept
