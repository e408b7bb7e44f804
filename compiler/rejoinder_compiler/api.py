"""What the runtime uses to declare and run an agent. `values.api` has the same for values."""

from .compiled import CallTarget, CompiledAgent, compile_class, compiled
from .diagnostics import DeclarationError, Location
from .emit.arguments import text_argument
from .emit.early_classes import early_class
from .emit.models import FrozenList, Models, deeper_stack, tagged_union
from .frontend.declarations import (
    HOOK_MARK,
    MARKED_NAMES,
    TOOL_MARK,
    HookOptions,
    LinkOptions,
    StateOptions,
    ToolOptions,
)
from .frontend.hierarchy import Site
from .frontend.scopes import enclosing_frames, signature
from .frontend.signatures import WHOLE_CALL, unwrap_member
from .frontend.workflows import require_flow
from .ir.bases import Bases
from .ir.declared import REQUIRED, Agent, Hook, HookKind, Link, Parameter, Tool
from .ir.offer import RUN_CODE, SEARCH_TOOLS, Found, Offer, ToolSpec
from .ir.returned import UNIONS
from .json_schema.references import names_in, repoint
from .json_schema.walk import walk

__all__ = [
    "HOOK_MARK",
    "MARKED_NAMES",
    "REQUIRED",
    "RUN_CODE",
    "SEARCH_TOOLS",
    "TOOL_MARK",
    "UNIONS",
    "WHOLE_CALL",
    "Agent",
    "Bases",
    "CallTarget",
    "CompiledAgent",
    "DeclarationError",
    "Found",
    "FrozenList",
    "Hook",
    "HookKind",
    "HookOptions",
    "Link",
    "LinkOptions",
    "Location",
    "Models",
    "Offer",
    "Parameter",
    "Site",
    "StateOptions",
    "Tool",
    "ToolOptions",
    "ToolSpec",
    "compile_class",
    "compiled",
    "deeper_stack",
    "early_class",
    "enclosing_frames",
    "names_in",
    "repoint",
    "require_flow",
    "signature",
    "tagged_union",
    "text_argument",
    "unwrap_member",
    "walk",
]
