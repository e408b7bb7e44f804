"""What a streamed run reports as it goes. The generic events get a subclass for each agent."""

from typing import Any, Generic, Literal, TypeAlias

from pydantic import Field
from typing_extensions import TypeVar

from ._types.frozen import FrozenModel
from ._types.outcomes import Status
from ._types.records import FailedCall, ToolRequest, ToolResponse
from ._types.usage import Usage

__all__ = [
    "AgentEnd",
    "AgentStart",
    "AnyEvent",
    "OutputRejected",
    "PartialOutput",
    "StateChanged",
    "TextDelta",
    "ThinkingDelta",
    "ToolCallEnd",
    "ToolCallFailed",
    "ToolCallStart",
]

Payload = TypeVar("Payload", covariant=True, default=Any)


class _Event(FrozenModel):
    kind: str
    run_id: str
    link_path: list[str] = Field(description="The links from the top agent to this one. Empty for the top.")


class AgentStart(_Event):
    """An agent's run began, or was resumed."""

    kind: Literal["agent_start"]
    agent: str


class TextDelta(_Event):
    """A piece of the model's text."""

    kind: Literal["text_delta"]
    text: str


class ThinkingDelta(_Event):
    """A piece of the model's thinking."""

    kind: Literal["thinking_delta"]
    text: str


class PartialOutput(_Event, Generic[Payload]):
    """The top agent's structured answer so far."""

    kind: Literal["partial_output"]
    output: Payload


class ToolCallStart(_Event, Generic[Payload]):
    """A tool is about to run."""

    kind: Literal["tool_call_start"]
    call: Payload


class ToolCallEnd(_Event, Generic[Payload]):
    """A tool call succeeded."""

    kind: Literal["tool_call_end"]
    call: Payload


class ToolCallFailed(_Event):
    """A tool call did not succeed."""

    kind: Literal["tool_call_failed"]
    call: FailedCall


class StateChanged(_Event, Generic[Payload]):
    """The top agent's public state has changed."""

    kind: Literal["state_changed"]
    state: Payload


class OutputRejected(_Event):
    """An output hook refused or replaced the answer that was just streamed."""

    kind: Literal["output_rejected"]


class AgentEnd(_Event):
    """An agent's run completed, paused, failed or was cancelled."""

    kind: Literal["agent_end"]
    agent: str
    status: Status
    duration_ms: float
    usage: Usage


AnyEvent: TypeAlias = (
    "AgentStart | TextDelta | ThinkingDelta | PartialOutput[Any] | ToolCallStart[ToolRequest]"
    " | ToolCallEnd[ToolResponse[Any]] | ToolCallFailed | StateChanged[Any] | OutputRejected | AgentEnd"
)
