"""The marks that the runtime's decorators leave for the compiler."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ..ir.declared import HookKind
from .scopes import Frames

TOOL_MARK = "__rejoinder_tool__"
HOOK_MARK = "__rejoinder_hook__"
MARKED_NAMES = "__rejoinder_marked__"
"""In a class's namespace: the code and offset of each `@tool` and `@hook`, by the method's name."""


@dataclass(frozen=True, slots=True)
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
    default: Any
    description: str
    offered: bool
    handoff: bool


class StateOptions:
    def __init__(self, default: Any, factory: Callable[[], Any] | None, public: bool) -> None:
        self.default = default
        self.factory = factory
        self.public = public
