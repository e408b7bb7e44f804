"""What the runtime hands the compiler: its base classes, and the mark that `@tool` leaves."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from .scopes import Frames

TOOL_MARK = "__rejoinder_tool__"
MARKED_NAMES = "__rejoinder_marked__"
"""In a class's namespace: the code and offset of each `@tool` in its body, by the method's name."""


@dataclass(frozen=True, slots=True)
class ToolOptions:
    description: str | None
    name: str | None
    needs_approval: bool | Callable[..., Any]
    external: bool
    private: bool
    timeout: float | None
    frames: Frames


@dataclass(frozen=True, slots=True)
class Bases:
    agent: type[Any]
    context: type[Any]
    response: type[BaseModel]
    paused: type[BaseModel]
    failed: type[BaseModel]
    cancelled: type[BaseModel]
    request: type[BaseModel]
    record: type[BaseModel]
    pending: type[BaseModel]
    unfinished: type[BaseModel]
    tool_call_start: type[BaseModel]
    tool_call_end: type[BaseModel]
    partial_output: type[BaseModel]
    common_events: tuple[type[BaseModel], ...]
    """Events that are the same for every agent."""
