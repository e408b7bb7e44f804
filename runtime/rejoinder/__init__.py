"""Typed agent responses: declare an agent as a class, and get back exactly what it can return."""

from rejoinder_compiler.api import DeclarationError

from ._declare import import_finder as _import_finder  # noqa: F401
from ._declare.agent import BaseAgent
from ._declare.tools import tool
from ._engine.run import current_context
from ._engine.stream import RunStream
from ._types.context import Context
from ._types.errors import CheckpointError, ResumeError, ToolError
from ._types.outcomes import (
    AgentCancelled,
    AgentFailed,
    AgentOutcome,
    AgentPaused,
    AgentResponse,
    RunInterrupted,
)
from ._types.records import Decision, FailedCall, PendingCall, ToolRequest, ToolResponse
from ._types.usage import Usage
from .messages import Media
from .model import ModelSettings

__all__ = [
    "AgentCancelled",
    "AgentFailed",
    "AgentOutcome",
    "AgentPaused",
    "AgentResponse",
    "BaseAgent",
    "CheckpointError",
    "Context",
    "Decision",
    "DeclarationError",
    "FailedCall",
    "Media",
    "ModelSettings",
    "PendingCall",
    "ResumeError",
    "RunInterrupted",
    "RunStream",
    "ToolError",
    "ToolRequest",
    "ToolResponse",
    "Usage",
    "current_context",
    "tool",
]
