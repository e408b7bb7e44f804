"""The marks that the runtime's decorators leave for the compiler."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ..diagnostics import Location
from ..ir.declared import HookKind
from .scopes import Frames

TOOL_MARK = "__rejoinder_tool__"
HOOK_MARK = "__rejoinder_hook__"
MARKED_NAMES = "__rejoinder_marked__"
"""In a class's namespace: the code and offset of each `@tool` and `@hook`, by method and decorator."""


@dataclass(slots=True, eq=False, repr=False)
class ToolOptions:
    description: str | None
    name: str | None
    needs_approval: bool | Callable[..., Any]
    external: bool | Literal["owner"]
    private: bool
    timeout: float | None
    parallel: bool
    idempotent: bool
    final: bool
    when: Callable[..., Any] | None
    frames: Frames


class HookOptions(NamedTuple):
    kind: HookKind
    tree: bool
    stream: bool


class LinkOptions(NamedTuple):
    location: Location
    default: Any
    description: str = ""
    offered: bool = True
    handoff: bool = False


class StateOptions:
    def __init__(
        self, location: Location, default: Any, factory: Callable[[], Any] | None, public: bool
    ) -> None:
        self.location = location
        self.default = default
        self.factory = factory
        self.public = public
