"""Reads `@hook` methods into the IR."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..ir import declared as ir
from .callbacks import Callback
from .declarations import HOOK_MARK, HookOptions
from .hierarchy import Hierarchy
from .signatures import unwrap_member, without_none

_PARAMETERS = {
    "input": ("input",),
    "output": ("output",),
    "model": ("request", "proceed"),
    "tool": ("call", "proceed"),
}


def read_hooks(agent: Hierarchy, given: Mapping[str, Any], tools: Sequence[ir.Tool]) -> Iterator[ir.Hook]:
    """In the order in which they are entered. `given` has the type that each kind of hook is given."""
    # An override stays a hook in its parent's place: a missed decorator must not drop a guard.
    marked: dict[str, tuple[type, tuple[HookOptions, ...]]] = {}
    for owner in filter(agent.owners.__contains__, _as_written(agent.cls)):
        for name, member in vars(owner).items():
            if marks := getattr(unwrap_member(member), "__dict__", {}).get(HOOK_MARK):
                marked[name] = marked.get(name, (owner,))[0], marks
    # What is outside on the way in comes last on the way out.
    outwards = sorted(marked, key=lambda name: agent.cls.__mro__.index(marked[name][0]))
    for is_output, ordered in ((False, marked), (True, outwards)):
        for name in ordered:
            for options in marked[name][1] if callable(getattr(agent.cls, name)) else ():
                if (options.kind == "output") == is_output:
                    is_tool = any(tool.method == name for tool in tools)
                    yield _read_hook(agent, name, options, given.get(options.kind, Any), is_tool)


def _read_hook(agent: Hierarchy, name: str, options: HookOptions, given: Any, is_tool: bool) -> ir.Hook:
    method = Callback(agent, name, "invalid-hook", f"{options.kind} hook `{agent.name}.{name}`")
    wanted = _PARAMETERS[options.kind]
    contexts = (each.name for each in method.parameters[len(wanted) :] if _is_context(agent, method, each))
    context = next(contexts, None)
    if is_tool:
        method.report("is also a tool, so the model could call it", "write two methods")
    elif hasattr(agent.bases.agent, name):
        agent.report_shadowing("hook", name, method.location, "rename the method", r"\bdef\b")
    if method.takes(*wanted, **({context: None} if context else {})):
        method.check_first_parameter(given)
    else:
        fix = f"take `(self, {', '.join(wanted)})`, and perhaps a `Context` last"
        method.report("has the wrong parameters", fix)
    if inspect.isgeneratorfunction(method.function) or inspect.isasyncgenfunction(method.function):
        method.report("yields, so its body would never run", "return in place of yielding")
    elif "proceed" in wanted and not method.is_async:
        method.report("is not async, so it cannot await `proceed`", "make it `async def`")
    takes_text = bool(method.parameters) and method.hint(method.parameters[0]) is str
    return ir.Hook(name, options.kind, options.tree, options.stream, context, takes_text, method.location)


def _is_context(agent: Hierarchy, method: Callback, parameter: inspect.Parameter) -> bool:
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        return False
    if (hint := method.hint(parameter)) is Any:  # there is none, or it is imported for checkers alone
        return parameter.default is parameter.empty or "Context" in str(parameter.annotation)
    return without_none(hint) == (agent.bases.context,)


def _as_written(cls: type) -> list[type]:
    """The class after its bases, and those from left to right."""
    return [*dict.fromkeys(each for base in cls.__bases__ for each in _as_written(base)), cls]
