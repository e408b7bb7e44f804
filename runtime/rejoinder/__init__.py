"""Typed agent responses: declare an agent as a class, and get back exactly what it can return."""

from rejoinder_compiler.diagnostics import DeclarationError

from . import beside as beside
from .agent import BaseAgent
from .errors import CheckpointError, ResumeError, RunInterrupted, ToolError
from .messages import Media
from .model import ModelSettings
from .outcomes import AgentCancelled, AgentFailed, AgentOutcome, AgentPaused, AgentResponse
from .records import Decision, FailedCall, PendingCall, ToolRequest, ToolResponse
from .stream import RunStream
from .tools import Context, current_context, tool
from .usage import Usage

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
