"""What the runtime uses to declare and run an agent. `values.api` has the same for values."""

from .compiled import Callee, CompiledAgent, compile_class, compiled
from .diagnostics import DeclarationError, Location
from .emit.models import FrozenList, Models, tagged_union
from .frontend.agents import Site
from .frontend.declarations import MARKED_NAMES, TOOL_MARK, Bases, ToolOptions
from .frontend.scopes import enclosing_frames, signature
from .frontend.signatures import WHOLE_CALL, unwrap_member
from .ir.declared import REQUIRED, Agent, Link, Parameter, Tool
from .ir.offer import Offer

__all__ = [
    "MARKED_NAMES",
    "REQUIRED",
    "TOOL_MARK",
    "WHOLE_CALL",
    "Agent",
    "Bases",
    "Callee",
    "CompiledAgent",
    "DeclarationError",
    "FrozenList",
    "Link",
    "Location",
    "Models",
    "Offer",
    "Parameter",
    "Site",
    "Tool",
    "ToolOptions",
    "compile_class",
    "compiled",
    "enclosing_frames",
    "signature",
    "tagged_union",
    "unwrap_member",
]
