"""Typed agent responses: declare an agent as a class, and get back exactly what it can return."""

from typing import TYPE_CHECKING, Any

from rejoinder_compiler.api import DeclarationError

from . import hook
from ._declare import import_finder as _import_finder  # noqa: F401
from ._declare.agent import BaseAgent
from ._declare.fields import link, state
from ._declare.tools import tool
from ._engine.stream import RunStream
from ._engine.user_code import current_context
from ._types.context import Context
from ._types.errors import Blocked, CheckpointError, ResumeError, Retry, ToolError
from ._types.outcomes import (
    AgentCancelled,
    AgentFailed,
    AgentOutcome,
    AgentPaused,
    AgentResponse,
    CallFailed,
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
    "Blocked",
    "CallFailed",
    "CheckpointError",
    "Compacting",
    "Context",
    "Decision",
    "DeclarationError",
    "FailedCall",
    "Media",
    "ModelSettings",
    "PendingCall",
    "ResumeError",
    "Retry",
    "RunInterrupted",
    "RunStream",
    "ToolError",
    "ToolRequest",
    "ToolResponse",
    "Usage",
    "Workflow",
    "current_context",
    "hook",
    "link",
    "state",
    "tool",
]

if TYPE_CHECKING:
    from ._declare.compacting import Compacting
    from ._declare.workflow import Workflow
else:

    def __getattr__(name: str) -> Any:
        # Defining these takes time, which a program that does not use them need not spend.
        if name == "Workflow":
            from ._declare.workflow import Workflow

            return Workflow
        if name == "Compacting":
            from ._declare.compacting import Compacting

            return Compacting
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
