from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .outcomes import AgentCancelled, AgentFailed, AgentPaused


class ToolError(Exception):
    """Raise it in a tool to show its text to the model and in `failed_calls`."""


class RunInterrupted(Exception):
    """A run paused, failed or was cancelled. `outcome` holds all that happened."""

    def __init__(
        self, message: str, outcome: "AgentPaused[Any] | AgentFailed[Any] | AgentCancelled[Any]"
    ) -> None:
        super().__init__(message, outcome)
        self.outcome = outcome

    def __str__(self) -> str:
        return str(self.args[0])


class ResumeError(ValueError):
    """A run cannot go on as asked. Nothing ran, and the earlier outcome is as it was."""


class CheckpointError(ValueError):
    """A checkpoint cannot be made or restored."""
