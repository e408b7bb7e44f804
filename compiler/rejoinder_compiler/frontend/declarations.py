"""The marks that the runtime's decorators leave for the compiler."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from .scopes import Frames

TOOL_MARK = "__rejoinder_tool__"
MARKED_NAMES = "__rejoinder_marked__"
"""In a class's namespace: the code and offset of each `@tool` in its body, by the method's name."""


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
    frames: Frames
