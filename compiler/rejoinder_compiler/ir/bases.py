"""The runtime's base classes. It hands them to the compiler, which never imports it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import BaseModel


@dataclass(eq=False, repr=False)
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
    state: type[BaseModel]
    state_changed: type[BaseModel]
    output_rejected: type[BaseModel]
    common_events: tuple[type[BaseModel], ...]
    """Events that are the same for every agent."""

    @cached_property
    def of_agent(self) -> dict[str, type[BaseModel]]:
        """By what follows the agent's name in the name of its subclass."""
        return {
            "Response": self.response,
            "Paused": self.paused,
            "Failed": self.failed,
            "Cancelled": self.cancelled,
            "ToolCallStart": self.tool_call_start,
            "ToolCallEnd": self.tool_call_end,
            "PartialOutput": self.partial_output,
            "State": self.state,
            "StateChanged": self.state_changed,
        }

    @cached_property
    def of_member(self) -> dict[str, type[BaseModel]]:
        """By what follows a tool's or a link's name. A link's own base is its target's response."""
        return {
            "Call": self.record,
            "Request": self.request,
            "Pending": self.pending,
            "Link": self.response,
            "Unfinished": self.unfinished,
        }
