"""The `tool_mode` option, which yields to the user's own members of its names."""

from importlib.util import find_spec
from typing import Any

from rejoinder_compiler.api import RUN_CODE, SEARCH_TOOLS, CompiledAgent, compiled

TOOL_OF_MODE = {"direct": None, "search": SEARCH_TOOLS, "code": RUN_CODE}


def tool_mode_of(agent: Any) -> str:
    mode = None if compiled(type(agent)).has_own_tool_mode else getattr(agent, "tool_mode", None)
    return mode if mode in ("search", "code") else "direct"


def check_tool_mode(agent: Any, declared: CompiledAgent, is_given: bool) -> None:
    """`is_given` if the constructor was passed it."""
    if not hasattr(type(agent), "tool_mode"):
        vars(agent).setdefault("tool_mode", "direct")
    if (mode := agent.tool_mode) == "direct":
        return
    where = f"{declared.ir.name}.tool_mode"
    if mode not in ("search", "code"):
        from difflib import get_close_matches

        # Any other value is the user's own, unless it looks like a slip.
        if is_given or get_close_matches(str(mode).lower(), TOOL_OF_MODE, cutoff=0.8):
            raise ValueError(
                f'{where} is {mode!r}: use "direct", "search" or "code". If it is your own, annotate it'
            )
    elif (name := TOOL_OF_MODE[mode]) in declared.call_targets:
        raise ValueError(f"{where} cannot be {mode!r}, since the agent has its own `{name}`: rename that")
    elif mode == "code" and not find_spec("pydantic_monty"):
        raise ImportError(f"{where} is 'code', which needs an extra: pip install 'rejoinder[code]'")
